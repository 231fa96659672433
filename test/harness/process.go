package harness

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Result is the output and exit code of a process.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 after a signal
}

// Output returns Stdout followed by Stderr.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// Process is a program that a test started.
type Process struct {
	tb             testing.TB
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
	done           chan struct{}
}

// Start runs any program in the background. When the test ends the program is killed, and if the
// test failed its output is logged.
func Start(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{tb: tb, cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	cmd.WaitDelay = time.Second // an orphaned child process can keep the pipes open
	killOnParentExit(cmd)
	requireNoError(tb, "start "+cmd.Path, cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // ProcessState has the exit code
	}()
	tb.Cleanup(func() {
		p.Kill()
		if strings.Contains(p.stderr.String(), "WARNING: DATA RACE") {
			tb.Error("the race detector found a race")
		}
		if tb.Failed() {
			tb.Logf("%s (%s)\n%s", cmd, cmd.ProcessState, truncateToTail(p.Output()))
		}
	})
	return p
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output returns the current output: stdout, then stderr.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Exited reports whether the process has exited.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// WaitForOutput waits until the output contains text. It fails immediately if the process exits first.
func (p *Process) WaitForOutput(text string) {
	p.tb.Helper()
	WaitUntil(p.tb, fmt.Sprintf("the output %q", text), func() bool {
		p.tb.Helper()
		hasExited := p.Exited()
		found := strings.Contains(p.Output(), text)
		if hasExited && !found {
			p.tb.Fatalf("the process exited without printing %q", text)
		}
		return found
	})
}

// Signal sends a signal, unless the process has exited. Any goroutine may call it.
func (p *Process) Signal(signal os.Signal) {
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.tb.Errorf("signal %s: %v", p.cmd.Path, err)
	}
}

// Kill sends SIGKILL and waits for the process to exit. Any goroutine may call it.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Stop sends SIGTERM and waits for the process to exit.
func (p *Process) Stop() Result {
	p.tb.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait waits for the process to exit.
func (p *Process) Wait() Result {
	p.tb.Helper()
	select {
	case <-p.done:
	case <-time.After(DefaultTimeout):
		p.tb.Fatalf("timed out after %s waiting for %s to exit", DefaultTimeout, p.cmd)
	}
	return Result{Stdout: p.stdout.String(), Stderr: p.stderr.String(), Code: p.cmd.ProcessState.ExitCode()}
}

// FindFreeAddress returns a loopback host:port on which nothing listens.
func FindFreeAddress(tb testing.TB) string {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(tb, "find a free port", err)
	defer listener.Close()
	return listener.Addr().String()
}

func truncateToTail(text string) string { return text[max(0, len(text)-8<<10):] }

// syncBuffer is a buffer that is safe for concurrent use.
type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
