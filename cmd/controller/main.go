// Command controller is damper: it reconciles Airflow and Nomad with a YAML configuration.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// exitError only sets the exit code. The command has already printed its result.
type exitError int

const (
	exitFailed  exitError = 1
	exitDiffers exitError = 2
	exitPending exitError = 3
)

func (e exitError) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

func main() {
	abortOnCrash()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal terminates the process immediately
	os.Exit(handleError(newRootCommand(&app{}).ExecuteContext(ctx)))
}

// handleError prints err, unless it is an exitError, and returns the exit code.
func handleError(err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitError](err); ok {
		return int(code)
	}
	if _, hasPositions := errors.AsType[yamlnode.Errors](err); hasPositions {
		fmt.Fprintln(os.Stderr, err)
	} else {
		fmt.Fprintln(os.Stderr, "error:", err)
	}
	return int(exitFailed)
}
