package runner

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
)

// runCall is the input of one `damper run` process.
type runCall struct {
	request              Request
	definition, password string
}

func (c runCall) newWorkload(backend *fakeBackend, destination io.Writer) (*detachedWorkload, *Output) {
	output := NewOutput("w", destination, destination)
	output.addSecrets(secret.New(c.password))
	output.EnableResultLine()
	return newDetachedWorkload(backend, c.request, c.definition, output), output
}

func (c runCall) run(ctx context.Context, backend *fakeBackend, destination io.Writer) (int, error) {
	workload, output := c.newWorkload(backend, destination)
	return Run(ctx, workload, desired.Lifecycle{}, output)
}

var (
	firstTry  = runCall{Request{Caller: "task", TryNumber: "1"}, "v1", "hunter-one"}
	secondTry = runCall{Request{Caller: "task", TryNumber: "2"}, "v1", "hunter-one"}
)

func TestRetryAttachesOnlyToTheSameRequest(t *testing.T) {
	for name, test := range map[string]struct {
		retry              runCall
		expectedStartCount int
	}{
		"same request":       {secondTry, 1},
		"another definition": {runCall{secondTry.request, "v2", "hunter-one"}, 2},
		"another secret":     {runCall{secondTry.request, "v1", "hunter-two"}, 2},
		"another map index":  {runCall{Request{Caller: "task[1]"}, "v1", "hunter-one"}, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			backend := &fakeBackend{exitCodes: []int{0}, stdout: "the password is hunter-one\n"}
			killedWorkload, _ := firstTry.newWorkload(backend, io.Discard)
			if _, err := killedWorkload.acquireClaim(t.Context()); err != nil {
				t.Fatal(err)
			}
			if err := killedWorkload.startAttempt(t.Context()); err != nil {
				t.Fatal(err)
			}
			backend.onStart = func() { backend.stdout = "the password is " + test.retry.password + "\n" }
			var output strings.Builder
			exitCode, err := test.retry.run(t.Context(), backend, &output)
			if exitCode != 0 || err != nil || len(backend.startTimes) != test.expectedStartCount || backend.stopped {
				t.Errorf("%s: Run = %d, %v, start count = %d; expected %d starts and no stop", name, exitCode, err, len(backend.startTimes), test.expectedStartCount)
			}
			if strings.Contains(output.String(), "hunter") {
				t.Errorf("%s: the output has the first attempt's secret:\n%s", name, &output)
			}
		})
	}
}

func TestConcurrentCallOfTheSameTryWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workload, _ := firstTry.newWorkload(&fakeBackend{}, io.Discard)
		record, _ := workload.resolveClaim(&progressRecord{}, attemptStatus{})
		record.HeartbeatAt = time.Now()
		if _, isAvailable := workload.resolveClaim(&record, attemptStatus{exists: true, active: true}); isAvailable {
			t.Error("a second process of try 1 took the claim of a live one")
		}
	})
}

// triggerWriter calls onFinalMessage, and returns its error, once the output contains the final message.
type triggerWriter struct{ onFinalMessage func() error }

func (w triggerWriter) Write(data []byte) (int, error) {
	if strings.Contains(string(data), "succeeded") {
		return 0, w.onFinalMessage()
	}
	return len(data), nil
}

func TestRetryReturnsSuccessThatTheCallerDidNotReceive(t *testing.T) {
	for name, interrupt := range map[string]func(*fakeBackend, context.CancelFunc) io.Writer{
		"the output is closed": func(*fakeBackend, context.CancelFunc) io.Writer {
			return triggerWriter{func() error { return io.ErrClosedPipe }}
		},
		"a signal arrives during the cleanup": func(backend *fakeBackend, cancel context.CancelFunc) io.Writer {
			backend.onCleanUp = cancel
			return io.Discard
		},
		"the workload exits before the stop reaches it": func(backend *fakeBackend, cancel context.CancelFunc) io.Writer {
			backend.ignoresStop = true
			time.AfterFunc(59*time.Second, cancel)
			return io.Discard
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			backend := &fakeBackend{exitCodes: []int{0}, stdout: "41\n42\n\n"}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if _, err := firstTry.run(ctx, backend, interrupt(backend, cancel)); err != nil && !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
			// The retry takes the result; the clear after it runs the workload again.
			for _, expectedStartCount := range []int{1, 2} {
				var output strings.Builder
				_, err := secondTry.run(t.Context(), backend, &output)
				if err != nil || len(backend.startTimes) != expectedStartCount || backend.storedProgress != nil || !strings.HasSuffix(output.String(), "succeeded\n42\n") {
					t.Errorf("%s: error = %v, start count = %d, record = %v; expected %d starts, no record and the result 42:\n%s",
						name, err, len(backend.startTimes), backend.storedProgress, expectedStartCount, &output)
				}
			}
		})
	}
}

func TestAbandonedInstanceIsRemovedUnlessItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lastSeenAt := time.Now().Add(-2 * abandonedAfter)
		newInstance := func(placementDelay time.Duration) *fakeBackend {
			record := &progressRecord{AttemptID: "a", HeartbeatAt: lastSeenAt}
			return &fakeBackend{exitCodes: []int{0}, startTimes: []time.Time{lastSeenAt}, placementDelay: placementDelay, storedProgress: record}
		}
		finishedInstance := newInstance(0)
		activeInstance := newInstance(3 * abandonedAfter)
		call := runCall{request: Request{Params: map[string]string{"day": "monday"}}}
		if _, err := call.run(t.Context(), &fakeBackend{exitCodes: []int{0}, abandonedInstances: []backend{finishedInstance, activeInstance}}, io.Discard); err != nil {
			t.Fatal(err)
		}
		if finishedInstance.storedProgress != nil || activeInstance.storedProgress == nil {
			t.Errorf("record of the finished instance = %v, of the active one = %v; expected only the latter", finishedInstance.storedProgress, activeInstance.storedProgress)
		}
	})
}

func TestReadLastLine(t *testing.T) {
	longLine := strings.Repeat("x", maxResultBytes)
	for name, test := range map[string]struct {
		streams     []logStream
		expected    string
		expectError bool
	}{
		"no output":          {nil, "", false},
		"split by rotation":  {[]logStream{newMemoryStream("stdout", "1\n4", "2\r\n", "")}, "42", false},
		"stderr is ignored":  {[]logStream{newMemoryStream("stdout", "42"), newMemoryStream("stderr", "warning\n")}, "42", false},
		"sidecar is ignored": {[]logStream{newMemoryStream("stdout", "42"), {name: "stdout", isAuxiliary: true, files: newMemoryStream("", "bye").files}}, "42", false},
		"longest line":       {[]logStream{newMemoryStream("stdout", longLine+longLine+"\n"+longLine+"\n")}, longLine, false},
		"line too long":      {[]logStream{newMemoryStream("stdout", longLine, "x")}, "", true},
	} {
		if actual, err := readLastLine(t.Context(), test.streams); actual != test.expected || (err != nil) != test.expectError {
			t.Errorf("%s: readLastLine = %.20q, %v; expected %.20q", name, actual, err, test.expected)
		}
	}
}
