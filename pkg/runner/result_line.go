package runner

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
)

const (
	// maxResultBytes lets a progress record store the result line within Nomad's 64 KiB for a variable.
	maxResultBytes = 32 << 10
	// tailBytes leaves room for blank lines after the result line.
	tailBytes = 2 * maxResultBytes
)

// tailBuffer retains the last tailBytes that were written to it.
type tailBuffer struct {
	data        []byte
	isTruncated bool
}

func (b *tailBuffer) append(data []byte) {
	b.data = append(b.data, data...)
	if excess := len(b.data) - tailBytes; excess > 0 {
		b.data = slices.Delete(b.data, 0, excess)
		b.isTruncated = true
	}
}

// findLastLine returns the last line that is not blank, or "" if there is none.
func (b *tailBuffer) findLastLine() (string, error) {
	text := bytes.TrimRight(b.data, " \t\r\n")
	lineStart := bytes.LastIndexByte(text, '\n') + 1
	if len(text)-lineStart > maxResultBytes || lineStart == 0 && b.isTruncated {
		return "", fmt.Errorf("the last line of stdout is longer than %d KiB", maxResultBytes>>10)
	}
	return string(text[lineStart:]), nil
}

// readLastLine returns the last line of stdout of the newest main process that has one. It reads
// the logs again, because an earlier `damper run` may have forwarded that line.
func readLastLine(ctx context.Context, streams []logStream) (string, error) {
	for _, stream := range slices.Backward(streams) {
		if stream.name != "stdout" || stream.isAuxiliary {
			continue
		}
		tail, err := readTail(ctx, stream)
		if err != nil {
			return "", err
		}
		if line, err := tail.findLastLine(); line != "" || err != nil {
			return line, err
		}
	}
	return "", nil
}

func readTail(ctx context.Context, stream logStream) (*tailBuffer, error) {
	tail := &tailBuffer{}
	for _, file := range slices.Backward(stream.files) {
		length := min(file.size, int64(tailBytes-len(tail.data)))
		tail.isTruncated = tail.isTruncated || length < file.size
		if length == 0 {
			continue
		}
		data, err := file.readRange(ctx, file.size-length, int(length))
		if err != nil {
			return nil, err
		}
		tail.data = append(data, tail.data...)
	}
	return tail, nil
}

// EnableResultLine makes a successful run end with the workload's last line of stdout, without a
// prefix. Airflow's BashOperator merges stderr into stdout, and stores the last line as the task's XCom.
func (o *Output) EnableResultLine() { o.writesResultLine = true }

// resolveResultLine returns the redacted result of findLine, or "" if it fails or no result line is written.
func (o *Output) resolveResultLine(findLine func() (string, error)) string {
	if !o.writesResultLine {
		return ""
	}
	line, err := findLine()
	if err != nil {
		o.logf("warning: the task's XCom is empty: %v", err)
	}
	return strings.ToValidUTF8(secret.Redact(line, o.secrets...), "\uFFFD")
}

func (o *Output) writeResultLine(line string) {
	if o.writesResultLine {
		_ = o.writeLines(o.stdout, "", []byte(line+"\n")) // a failed write does not change the result
	}
}
