package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	// statusTimeout is the maximum duration of consecutive getStatus failures. It exceeds the duration of a server
	// restart.
	statusTimeout = 5 * time.Minute
	// outputTimeout is how long unreadable logs are retried after the workload has exited.
	outputTimeout = 30 * time.Second
	// pollsPerBackoffStep slows the growth of the poll interval, so that the exit of a short workload is detected early.
	pollsPerBackoffStep = 3
)

var pollBackoff = backoff.Policy{Initial: 100 * time.Millisecond, Max: time.Second}

func (w *detachedWorkload) runAttempt(ctx context.Context) (attemptResult, error) {
	if success := w.progress.Success; success != nil {
		w.output.logf("the attempt that an earlier `damper run` started has succeeded")
		w.progress.Success = nil
		return attemptResult{resultLine: string(success.ResultLine)}, nil
	}
	for {
		monitor := attemptMonitor{workload: w, tailers: map[string]*logTailer{}}
		if w.progress.AttemptID != "" {
			w.output.logf("attached to the attempt that an earlier `damper run` started")
			monitor.suppressesOutput = !w.progress.SecretsDigest.matches(w.output.secrets...)
			if monitor.suppressesOutput {
				w.output.logf("the attempt may have other secrets than this process, which cannot redact them; its output is not forwarded")
			}
		} else if ctx.Err() != nil {
			return canceledBeforeStart, nil //nolint:nilerr // cancellation is reported in the result
		} else if err := w.startAttempt(context.WithoutCancel(ctx)); err != nil {
			return attemptResult{}, err
		}
		result, err := monitor.waitForExit(ctx)
		if err != nil {
			return result, err
		}
		isInherited := w.progress.Inherited
		if result.exitCode == 0 && !isInherited {
			result.resultLine = w.output.resolveResultLine(func() (string, error) { return readLastLine(context.WithoutCancel(ctx), monitor.streams) })
		}
		w.progress.AttemptID = ""
		w.progress.Cursors = nil
		w.progress.Inherited = false
		switch {
		case !isInherited || result.stoppedExternally:
			return result, nil
		case ctx.Err() != nil:
			return canceledBeforeStart, nil //nolint:nilerr // cancellation is reported in the result
		}
		w.output.logf("the finished attempt had another caller, definition or secret; starting a new attempt")
	}
}

// startAttempt saves the attempt ID before it starts the workload, so that a crash cannot leave an unrecorded attempt.
func (w *detachedWorkload) startAttempt(ctx context.Context) error {
	w.progress.AttemptID = rand.Text()
	w.setDigests(&w.progress)
	if err := w.saveProgress(ctx); err != nil {
		return err
	}
	if err := w.backend.startAttempt(ctx, w.progress.AttemptID); err != nil {
		// If no attempt was started, release the claim so that the next caller need not wait for claimTTL.
		if status, statusErr := w.backend.getStatus(ctx, w.progress.AttemptID); statusErr == nil && !status.exists {
			_ = w.releaseClaim(ctx, noOutcome)
		}
		return err
	}
	w.output.logf("started")
	return nil
}

// attemptMonitor polls the status and the logs of one attempt.
type attemptMonitor struct {
	workload *detachedWorkload
	tailers  map[string]*logTailer // by the key of progressRecord.Cursors
	streams  []logStream           // as last listed
	// suppressesOutput is true if the attempt's logs and task events may contain secrets that this process does not have.
	suppressesOutput bool

	statusAtStop  *attemptStatus // nil until the monitor decides to stop the workload
	stopRequested bool
	lastMessage   string
	lastStatusAt  time.Time // time of the last successful getStatus
	// idleSince is when the exit or, if later, new output was observed. It is zero while the attempt is active.
	idleSince time.Time
}

// waitForExit forwards output until the attempt has exited. When ctx is done, it stops the workload and keeps waiting.
func (m *attemptMonitor) waitForExit(ctx context.Context) (attemptResult, error) {
	requestCtx := context.WithoutCancel(ctx)
	m.lastStatusAt = time.Now()
	for idlePollCount := 0; ; idlePollCount++ {
		status, err := m.pollStatus(requestCtx, ctx.Err() != nil)
		if err != nil {
			return attemptResult{}, err
		}
		var hasAdvanced, isDone bool
		if status != nil {
			hasAdvanced, isDone, err = m.drainOutput(requestCtx, *status)
			if err != nil {
				return attemptResult{}, err
			}
		}
		if isDone {
			return m.resolveResult(*status), nil
		}
		if err := m.workload.saveProgressIfDue(requestCtx); err != nil {
			return attemptResult{}, err
		}
		if hasAdvanced || !m.idleSince.IsZero() {
			idlePollCount = 0
		}
		interval := pollBackoff.Delay(1 + idlePollCount/pollsPerBackoffStep)
		switch {
		case m.hasBacklog():
		case ctx.Err() != nil:
			backoff.Sleep(requestCtx, interval)
		default:
			backoff.Sleep(ctx, interval)
		}
	}
}

// pollStatus reads the status, and stops the workload if isCanceled is true or one of its processes has failed.
// It returns nil without an error if the server is unavailable and statusTimeout has not elapsed.
func (m *attemptMonitor) pollStatus(ctx context.Context, isCanceled bool) (*attemptStatus, error) {
	status, err := m.workload.backend.getStatus(ctx, m.workload.progress.AttemptID)
	if errors.Is(err, errManagedElsewhere) {
		return &attemptStatus{result: newExternalStop("replaced by another client")}, nil
	}
	if m.suppressesOutput && !status.result.stoppedExternally && status.result.exitCode != 0 {
		status.result.failureReason = fmt.Sprintf("exit code %d", status.result.exitCode)
	}
	isStoppable := err == nil && status.active && !status.result.stoppedExternally && !m.stopRequested
	if isStoppable && (isCanceled || status.result.exitCode != 0) {
		if err := m.workload.renewClaim(ctx); err != nil {
			return nil, err
		}
		m.statusAtStop = cmp.Or(m.statusAtStop, new(status))
		err = m.workload.backend.stopAttempt(ctx)
		m.stopRequested = err == nil
	}
	switch {
	case err == nil:
		m.lastStatusAt = time.Now()
		m.logOnce(status.pendingReason)
		return &status, nil
	case errors.Is(err, nomad.ErrDenied) || time.Since(m.lastStatusAt) > statusTimeout:
		return nil, fmt.Errorf("the workload may still be running: %w", err)
	}
	m.logOnce("warning: " + err.Error() + "; retrying")
	return nil, nil
}

// resolveResult returns the result of an attempt that exited with finalStatus. Only
// finalStatus shows reliably whether the attempt started, because Nomad reports a start with a delay.
func (m *attemptMonitor) resolveResult(finalStatus attemptStatus) attemptResult {
	switch {
	case m.statusAtStop == nil:
		return finalStatus.result
	case m.statusAtStop.result.exitCode != 0:
		return m.statusAtStop.result
	case finalStatus.result == attemptResult{}: // the workload finished before the stop reached it
		return finalStatus.result
	case !m.statusAtStop.started && !finalStatus.started:
		return canceledBeforeStart
	}
	return attemptResult{canceled: true}
}

// drainOutput forwards new output. It reports whether any cursor advanced,
// and whether the attempt has exited and no more output is expected.
func (m *attemptMonitor) drainOutput(ctx context.Context, status attemptStatus) (hasAdvanced, isDone bool, err error) {
	polledAt := time.Now()
	hasAdvanced, err = m.forwardStreams(ctx)
	if status.active {
		m.idleSince = time.Time{}
	} else if hasAdvanced || m.idleSince.IsZero() {
		m.idleSince = polledAt
	}
	idleDuration := polledAt.Sub(m.idleSince)
	switch {
	case errors.Is(err, errWriteOutput) && m.statusAtStop == nil:
		return false, false, fmt.Errorf("the workload may still be running: %w", err)
	case errors.Is(err, errLogRotated):
		return true, false, nil
	case err != nil:
		m.logOnce("warning: output is missing: " + err.Error())
		isDone = !status.active && (idleDuration > outputTimeout || errors.Is(err, errWriteOutput) || errors.Is(err, nomad.ErrDenied))
	default:
		isDone = !status.active && !hasAdvanced && idleDuration >= status.maxLogDelay
	}
	if isDone {
		for _, tailer := range m.tailers {
			_ = tailer.writer.flush() // a failed write does not change the result
		}
	}
	return hasAdvanced, isDone, nil
}

// forwardStreams forwards the new data of each stream, and reports whether any cursor advanced.
func (m *attemptMonitor) forwardStreams(ctx context.Context) (hasAdvanced bool, err error) {
	if m.suppressesOutput {
		return false, nil
	}
	for _, tailer := range m.tailers {
		tailer.hasBacklog = false
	}
	progress := &m.workload.progress
	streams, err := m.workload.backend.listStreams(ctx)
	if err == nil {
		m.streams = streams
	}
	for _, stream := range streams {
		key := stream.source + " " + stream.name
		tailer := m.tailers[key]
		if tailer == nil {
			tailer = newLogTailer(m.workload.output.newLineWriter(stream.source, stream.name), progress.Cursors[key])
			m.tailers[key] = tailer
		}
		previousCursor := tailer.readCursor
		err = cmp.Or(tailer.forwardNewData(ctx, stream), err)
		hasAdvanced = hasAdvanced || tailer.readCursor != previousCursor
		if tailer.committedCursor != progress.Cursors[key] {
			if progress.Cursors == nil {
				progress.Cursors = map[string]logCursor{}
			}
			progress.Cursors[key] = tailer.committedCursor
			m.workload.progressDirty = true
		}
	}
	return hasAdvanced, err
}

func (m *attemptMonitor) hasBacklog() bool {
	for _, tailer := range m.tailers {
		if tailer.hasBacklog {
			return true
		}
	}
	return false
}

// logOnce prints message unless it is empty or equals the previous message.
func (m *attemptMonitor) logOnce(message string) {
	if message != "" && message != m.lastMessage {
		m.lastMessage = message
		m.workload.output.logf("%s", message)
	}
}
