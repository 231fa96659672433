package runner

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/secret"
)

func TestLineWriterRedactsSecrets(t *testing.T) {
	for name, test := range map[string]struct {
		values   []secret.Text
		writes   []string
		expected string
	}{
		"secret split across writes": {
			values:   []secret.Text{secret.New("hunter2"), secret.Plain("is")},
			writes:   []string{"it is hun", "ter2\n"},
			expected: "[w stdout] it is (secret)\n",
		},
		"multiline secret": {
			values:   []secret.Text{secret.New("first-half\nsecond-half\n")},
			writes:   []string{"KEY=first-half\n", "second-half\n"},
			expected: "[w stdout] KEY=(secret)\n[w stdout] (secret)\n",
		},
	} {
		var actual bytes.Buffer
		output := NewOutput("w", &actual, io.Discard)
		output.addSecrets(test.values...)
		writer := output.newLineWriter("", "stdout")
		for _, text := range test.writes {
			fmt.Fprint(writer, text)
		}
		if actual.String() != test.expected {
			t.Errorf("%s: output = %q, expected %q", name, &actual, test.expected)
		}
	}
}

func TestLineWriterBoundsBufferWithoutLosingData(t *testing.T) {
	const writeCount, writeSize = 100, 64 << 10
	var stdout bytes.Buffer
	writer := NewOutput("w", &stdout, io.Discard).newLineWriter("", "stdout")
	for range writeCount {
		_, _ = writer.Write(bytes.Repeat([]byte("x"), writeSize))
		if len(writer.partialLine) > maxLineBytes {
			t.Fatalf("%d bytes are buffered, expected at most %d", len(writer.partialLine), maxLineBytes)
		}
	}
	_ = writer.flush()
	if actual := strings.Count(stdout.String(), "x"); actual != writeCount*writeSize {
		t.Errorf("%d bytes were forwarded, expected %d", actual, writeCount*writeSize)
	}
}
