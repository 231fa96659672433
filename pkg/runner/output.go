package runner

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/damper-ctl/damper/pkg/secret"
)

// maxLineBytes bounds memory use: a longer line is split.
const maxLineBytes = 1 << 20

var errWriteOutput = errors.New("write the workload's output")

// Output writes a workload's log lines and damper's status messages, prefixed and with secrets redacted.
type Output struct {
	workloadName     string
	secrets          []secret.Text
	writesResultLine bool

	// One mutex guards both writers: Airflow reads them from one pipe, where large writes would interleave.
	mu     sync.Mutex
	stdout *bufio.Writer
	stderr *bufio.Writer
}

// NewOutput returns an Output whose line prefixes contain workloadName.
func NewOutput(workloadName string, stdout, stderr io.Writer) *Output {
	const bufferSize = 64 << 10
	return &Output{workloadName: workloadName, stdout: bufio.NewWriterSize(stdout, bufferSize), stderr: bufio.NewWriterSize(stderr, bufferSize)}
}

// addSecrets registers the secrets in texts for redaction.
func (o *Output) addSecrets(texts ...secret.Text) {
	for _, text := range texts {
		for _, value := range text.Secrets() {
			o.secrets = append(o.secrets, secret.New(value))
			if strings.Contains(value, "\n") { // the lines of a private key, for example, may be written separately
				for line := range strings.Lines(value) {
					o.secrets = append(o.secrets, secret.New(strings.TrimSpace(line)))
				}
			}
		}
	}
}

// logf writes a status message to stderr.
func (o *Output) logf(format string, args ...any) {
	// If stderr is closed, the next write of workload output returns the error.
	_ = o.writeStatus(fmt.Sprintf(format, args...))
}

func (o *Output) writeStatus(message string) error {
	return o.writeLines(o.stderr, "damper: "+o.workloadName+": ", []byte(message+"\n"))
}

// writeLines writes each line of text after prefix. The text must end with a newline.
func (o *Output) writeLines(destination *bufio.Writer, prefix string, text []byte) error {
	if len(o.secrets) > 0 {
		text = []byte(secret.Redact(string(text), o.secrets...))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for line := range bytes.Lines(text) {
		_, _ = destination.WriteString(prefix) // Flush returns the first write error
		_, _ = destination.Write(line)
	}
	if err := destination.Flush(); err != nil {
		return fmt.Errorf("%w: %w", errWriteOutput, err)
	}
	return nil
}

// newLineWriter returns a writer for streamName, "stdout" or "stderr". For source, see logStream.
func (o *Output) newLineWriter(source, streamName string) *lineWriter {
	writer := &lineWriter{output: o, destination: o.stdout}
	if streamName == "stderr" {
		writer.destination = o.stderr
	}
	label := streamName
	if source != "" {
		label = source + " " + streamName
	}
	writer.prefix = "[" + o.workloadName + " " + label + "] "
	return writer
}

// lineWriter forwards one stream, and buffers each line until it is complete.
type lineWriter struct {
	output      *Output
	destination *bufio.Writer
	prefix      string
	partialLine []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	w.partialLine = append(w.partialLine, data...)
	var err error
	if end := bytes.LastIndexByte(data, '\n'); end >= 0 {
		end += len(w.partialLine) - len(data) + 1
		err = w.output.writeLines(w.destination, w.prefix, w.partialLine[:end])
		w.partialLine = append(w.partialLine[:0], w.partialLine[end:]...)
	} else if len(w.partialLine) > maxLineBytes {
		err = w.flush()
	}
	return len(data), err
}

// flush terminates and writes the buffered partial line, if any.
func (w *lineWriter) flush() error {
	if len(w.partialLine) == 0 {
		return nil
	}
	_, err := w.Write([]byte("\n"))
	return err
}
