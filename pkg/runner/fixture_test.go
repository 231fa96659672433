package runner

import (
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
)

// fakeBackend runs attempts that wait for placementDelay, run for a minute, and exit with the next of exitCodes.
type fakeBackend struct {
	exitCodes          []int
	placementDelay     time.Duration
	unavailableUntil   time.Time
	stdout             string
	ignoresStop        bool
	onStart            func()
	onCleanUp          func()
	abandonedInstances []backend

	startTimes     []time.Time
	stopped        bool
	storedProgress *progressRecord
	hasConflict    bool // storedProgress was written since it was last loaded
}

func (b *fakeBackend) startAttempt(context.Context, string) error {
	b.startTimes = append(b.startTimes, time.Now())
	b.stopped = false
	if b.onStart != nil {
		b.onStart()
	}
	return nil
}

func (b *fakeBackend) getStatus(_ context.Context, attemptID string) (attemptStatus, error) {
	if attemptID == "" {
		return attemptStatus{}, nil
	}
	uptime := time.Since(b.startTimes[len(b.startTimes)-1]) - b.placementDelay
	status := attemptStatus{exists: true, started: uptime >= 0}
	switch {
	case time.Now().Before(b.unavailableUntil):
		return attemptStatus{}, errors.New("no response")
	case b.stopped:
		status.result = newExternalStop("stopped")
	case uptime < time.Minute:
		status.active = true
	default:
		status.result.exitCode = b.exitCodes[min(len(b.startTimes), len(b.exitCodes))-1]
	}
	return status, nil
}

func (b *fakeBackend) listStreams(context.Context) ([]logStream, error) {
	return []logStream{newMemoryStream("stdout", b.stdout)}, nil
}

// newMemoryStream returns a stream with one file for each of contents.
func newMemoryStream(name string, contents ...string) logStream {
	stream := logStream{name: name}
	for i, content := range contents {
		readRange := func(_ context.Context, offset int64, limit int) ([]byte, error) {
			return []byte(content[offset:][:limit]), nil
		}
		stream.files = append(stream.files, logFile{id: strconv.Itoa(i), size: int64(len(content)), readRange: readRange})
	}
	return stream
}

func (b *fakeBackend) stopAttempt(context.Context) error {
	b.stopped = !b.ignoresStop
	return nil
}

func (b *fakeBackend) cleanUpAttempt(context.Context) error {
	if b.onCleanUp != nil {
		b.onCleanUp()
	}
	return nil
}

func (b *fakeBackend) listAbandonedInstances(context.Context) ([]backend, error) {
	return b.abandonedInstances, nil
}

func (b *fakeBackend) loadProgress(context.Context) (*progressRecord, error) {
	b.hasConflict = false
	return b.storedProgress, nil
}

func (b *fakeBackend) swapProgress(_ context.Context, next *progressRecord) error {
	if b.hasConflict {
		return errClaimLost
	}
	b.storedProgress = next
	return nil
}

// runWorkload calls Run on backend as the caller "today".
func runWorkload(ctx context.Context, backend *fakeBackend, policy desired.Lifecycle) (int, error) {
	output := NewOutput("w", io.Discard, io.Discard)
	return Run(ctx, newDetachedWorkload(backend, Request{Caller: "today"}, "definition", output), policy, output)
}
