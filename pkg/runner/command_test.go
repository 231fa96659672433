package runner

import (
	"errors"
	"io"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
)

func TestCommandExitCodes(t *testing.T) {
	for expected, args := range map[int][]string{
		0:   {"/bin/sh", "-c", "exit 0"},
		7:   {"/bin/sh", "-c", "exit 7"},
		137: {"/bin/sh", "-c", "kill -9 $$"},
		127: {"/no/such/program"},
	} {
		output := NewOutput("w", io.Discard, io.Discard)
		if actual, err := Run(t.Context(), NewCommand(args, output), desired.Lifecycle{}, output); actual != expected || err != nil {
			t.Errorf("Run(%q) = %d, %v; expected %d", args, actual, err, expected)
		}
	}
}

type closedWriter struct{}

func (closedWriter) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestCommandStopsWhenStdoutIsClosed(t *testing.T) {
	output := NewOutput("w", closedWriter{}, io.Discard)
	if _, err := Run(t.Context(), NewCommand([]string{"yes"}, output), desired.Lifecycle{}, output); !errors.Is(err, errWriteOutput) {
		t.Errorf("error = %v, expected errWriteOutput", err)
	}
}
