package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	commandStopTimeout = 30 * time.Second
	// orphanTimeout is how long processes that outlive the command may keep its output pipes open.
	orphanTimeout    = 2 * time.Second
	exitPollInterval = 20 * time.Millisecond
)

// NewCommand returns a workload that runs args as a child process.
func NewCommand(args []string, output *Output) Workload {
	return &commandWorkload{args: args, output: output}
}

type commandWorkload struct {
	args   []string
	output *Output
}

func (*commandWorkload) acquireClaim(context.Context) (*restartState, error) {
	return &restartState{StartedAt: time.Now()}, nil
}

func (*commandWorkload) releaseClaim(_ context.Context, outcome lifecycleOutcome) error {
	outcome.reportResult()
	return nil
}

func (*commandWorkload) waitForRestart(ctx context.Context, delay time.Duration) error {
	backoff.Sleep(ctx, delay)
	return nil
}

func (c *commandWorkload) runAttempt(ctx context.Context) (attemptResult, error) {
	// exec would signal only the group leader on cancellation; waitForProcessGroup stops the whole group.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), c.args[0], c.args[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	exitSignal := make(chan struct{})

	// exec's own pipes are not used, because its WaitDelay would drop output when the consumer is slow.
	readEnds := map[string]*os.File{}
	var writeEnds []*os.File
	for streamName, destination := range map[string]*io.Writer{"stdout": &cmd.Stdout, "stderr": &cmd.Stderr} {
		readEnd, writeEnd, err := os.Pipe()
		if err != nil {
			return attemptResult{}, err
		}
		defer readEnd.Close()
		*destination = writeEnd
		readEnds[streamName] = readEnd
		writeEnds = append(writeEnds, writeEnd)
	}
	registerGroup, stopWatchdog := startWatchdog()
	defer stopWatchdog()
	err := cmd.Start()
	for _, writeEnd := range writeEnds {
		_ = writeEnd.Close()
	}
	if err != nil {
		return newStartFailure(err), nil
	}
	registerGroup(cmd.Process.Pid) // before any output is forwarded, because a consumer may react by killing damper

	var forwarders sync.WaitGroup
	tails := map[string]*tailBuffer{"stdout": {}, "stderr": {}}
	for streamName, readEnd := range readEnds {
		forwarders.Go(func() {
			if err := c.forwardPipe(readEnd, streamName, tails[streamName], exitSignal); err != nil {
				cancel(err)
				_, _ = io.Copy(io.Discard, readEnd) // a full pipe would block the command's exit
			}
		})
	}
	result := waitForProcessGroup(ctx, cmd)
	close(exitSignal)
	forwarders.Wait()
	if err := context.Cause(ctx); errors.Is(err, errWriteOutput) {
		return result, err
	}
	if result.exitCode == 0 {
		result.resultLine = c.output.resolveResultLine(tails["stdout"].findLastLine)
	}
	return result, nil
}

// forwardPipe copies pipe to the output and to tail until EOF, or until exitSignal is closed and a read times out.
func (c *commandWorkload) forwardPipe(pipe *os.File, streamName string, tail *tailBuffer, exitSignal <-chan struct{}) error {
	writer := c.output.newLineWriter("", streamName)
	buffer := make([]byte, 64<<10)
	for {
		_ = pipe.SetReadDeadline(time.Now().Add(orphanTimeout)) // pipes always support deadlines
		n, readErr := pipe.Read(buffer)
		tail.append(buffer[:n])
		if _, err := writer.Write(buffer[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, os.ErrDeadlineExceeded) {
			select {
			case <-exitSignal:
			default:
				continue
			}
		}
		if readErr != nil {
			return writer.flush()
		}
	}
}

// waitForProcessGroup waits until cmd exits or ctx is done, then terminates the remaining processes of cmd's group.
func waitForProcessGroup(ctx context.Context, cmd *exec.Cmd) attemptResult {
	signalGroup := func(signal syscall.Signal) error { return syscall.Kill(-cmd.Process.Pid, signal) }
	exitSignal := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the exit status is read from ProcessState
		close(exitSignal)
	}()
	isCanceled := false
	gracePeriod := orphanTimeout
	select {
	case <-exitSignal:
	case <-ctx.Done():
		isCanceled = true
		gracePeriod = commandStopTimeout
	}
	_ = signalGroup(syscall.SIGTERM)
	deadline := time.Now().Add(gracePeriod)
	for signalGroup(0) == nil && time.Now().Before(deadline) {
		time.Sleep(exitPollInterval)
	}
	_ = signalGroup(syscall.SIGKILL)
	<-exitSignal

	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	switch {
	case isCanceled:
		return attemptResult{canceled: true}
	case status.Signaled():
		return attemptResult{exitCode: 128 + int(status.Signal()), failureReason: "signal: " + status.Signal().String()}
	default:
		return attemptResult{exitCode: status.ExitStatus(), failureReason: fmt.Sprintf("exit code %d", status.ExitStatus())}
	}
}

// newStartFailure maps an error from exec.Cmd.Start to the exit code that a shell would return.
func newStartFailure(err error) attemptResult {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
		return attemptResult{exitCode: 127, failureReason: err.Error()}
	}
	return attemptResult{exitCode: 126, failureReason: err.Error()}
}
