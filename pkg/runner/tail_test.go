package runner

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func newFakeLogFile(id, content string) logFile {
	return logFile{id: id, size: int64(len(content)), readRange: func(_ context.Context, offset int64, limit int) ([]byte, error) {
		return []byte(content[offset:][:limit]), nil
	}}
}

func newStdoutTailer(stdout, stderr io.Writer, start logCursor) *logTailer {
	return newLogTailer(NewOutput("w", stdout, stderr).newLineWriter("", "stdout"), start)
}

// Files rotate in the middle of lines, and the tailer restarts from its committed cursor at random.
func TestTailerForwardsEachLineExactlyOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var pendingText, expected string
		for i := range 60 {
			line := strconv.Itoa(i) + strings.Repeat("é", random.IntN(50)) + "\n"
			pendingText += line
			expected += "[w stdout] " + line
		}
		var actual bytes.Buffer
		fileContents := []string{""}
		tailer := newStdoutTailer(&actual, &actual, logCursor{})
		for pendingText != "" || tailer.hasBacklog {
			byteCount := min(len(pendingText), random.IntN(120))
			fileContents[len(fileContents)-1] += pendingText[:byteCount]
			pendingText = pendingText[byteCount:]
			if random.IntN(3) == 0 {
				fileContents = append(fileContents, "")
			}
			if random.IntN(4) == 0 {
				tailer = newStdoutTailer(&actual, &actual, tailer.committedCursor)
			}
			stream := logStream{name: "stdout"}
			for i, content := range fileContents {
				stream.files = append(stream.files, newFakeLogFile(strconv.Itoa(i), content))
			}
			if err := tailer.forwardNewData(t.Context(), stream); err != nil {
				t.Fatal(err)
			}
		}
		if actual.String() != expected {
			t.Fatalf("output:\n%s\nexpected:\n%s", &actual, expected)
		}
	}
}

func TestTailerWarnsOnceAboutDeletedLog(t *testing.T) {
	for name, files := range map[string][]logFile{
		"file deleted":   {newFakeLogFile("5", "later\n"), newFakeLogFile("6", "newest\n")},
		"file ID reused": {newFakeLogFile("5", "later\n"), newFakeLogFile("1", "newest\n")},
	} {
		var stdout, stderr bytes.Buffer
		tailer := newStdoutTailer(&stdout, &stderr, newCursorAfter("1", 0, []byte("old\n")))
		for range 2 {
			if err := tailer.forwardNewData(t.Context(), logStream{name: "stdout", files: files}); err != nil && !errors.Is(err, errLogRotated) {
				t.Fatal(err)
			}
		}
		if stdout.String() != "[w stdout] later\n[w stdout] newest\n" || strings.Count(stderr.String(), "log rotation deleted") != 1 {
			t.Errorf("%s: stdout = %q, stderr = %q; expected both lines and one warning", name, &stdout, &stderr)
		}
	}
}
