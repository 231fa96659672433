package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	progressFormat    = 1
	heartbeatInterval = 10 * time.Second
	// claimTTL is the time without a heartbeat after which another caller may take over a claim.
	claimTTL          = 3 * heartbeatInterval
	claimPollInterval = time.Second
)

// progressRecord is the claim on a workload, and the state needed to resume it.
// It exists while `damper run` is attached, and remains if that process is killed.
type progressRecord struct {
	restartState // embedded because its JSON keys are stored at the top level

	Caller      string    `json:"caller,omitempty"`
	TryNumber   string    `json:"try,omitempty"`
	HolderID    string    `json:"follower"` // distinguishes two processes of the same caller
	HeartbeatAt time.Time `json:"seen"`

	AttemptID string `json:"attempt,omitempty"` // empty between attempts
	// Inherited is true if another caller started the attempt, so its result does not count for Caller.
	Inherited bool                 `json:"inherited,omitempty"`
	Cursors   map[string]logCursor `json:"cursors,omitempty"`
	// SecretsDigest shows whether a process that attaches has the attempt's secrets, and can therefore redact its output.
	SecretsDigest saltedDigest `json:"secrets,omitempty"`
	// DefinitionDigest identifies the definition that the attempt runs. It is empty in a record that predates this field.
	DefinitionDigest saltedDigest `json:"definition,omitempty"`

	// IsReleasing is true while the holder removes the workload's resources, which would also remove those of a new attempt.
	IsReleasing bool           `json:"releasing,omitempty"`
	Success     *storedSuccess `json:"success,omitempty"`
}

// detachedWorkload is a Workload that outlives this process, and that a later process can attach to.
type detachedWorkload struct {
	backend    backend
	request    Request
	definition secret.Text // equal for two processes only if they run the same definition
	output     *Output

	progress      progressRecord
	progressDirty bool
	saveLimiter   *rate.Limiter
}

func newDetachedWorkload(backend backend, request Request, definition string, output *Output) *detachedWorkload {
	return &detachedWorkload{backend: backend, request: request, definition: secret.New(definition), output: output, saveLimiter: rate.NewLimiter(1, 10)}
}

func (w *detachedWorkload) acquireClaim(ctx context.Context) (*restartState, error) {
	w.request.logParams(w.output)
	waitLogged := false
	for ctx.Err() == nil {
		storedRecord, err := w.backend.loadProgress(ctx)
		if err != nil {
			return nil, err
		}
		if storedRecord == nil {
			storedRecord = &progressRecord{}
		}
		status, err := w.backend.getStatus(ctx, storedRecord.AttemptID)
		if err != nil {
			return nil, err
		}
		next, isAvailable := w.resolveClaim(storedRecord, status)
		if !isAvailable {
			if !waitLogged {
				w.output.logf("still running for another caller, or stopping; waiting for it to exit")
			}
			waitLogged = true
			backoff.Sleep(ctx, claimPollInterval)
			continue
		}
		w.progress = next
		if err := w.saveProgress(context.WithoutCancel(ctx)); !errors.Is(err, errClaimLost) {
			return &w.progress.restartState, err
		}
	}
	return nil, ctx.Err()
}

// resolveClaim reports whether this process may take over the stored claim, and returns the record to replace it with.
func (w *detachedWorkload) resolveClaim(storedRecord *progressRecord, status attemptStatus) (next progressRecord, isAvailable bool) {
	// Two mapped tasks that omit --map-index, and all anonymous callers, differ only in their digests.
	// A record of an earlier release has no digests, and the retry of its task must not run the workload again.
	predatesDigests := storedRecord.SecretsDigest == "" && w.request.Caller != ""
	isSameRequest := storedRecord.Caller == w.request.Caller && (predatesDigests || storedRecord.SecretsDigest.matches(w.output.secrets...)) &&
		(storedRecord.DefinitionDigest == "" || storedRecord.DefinitionDigest.matches(w.definition))
	isSameTry := w.request.TryNumber != "" && storedRecord.TryNumber == w.request.TryNumber
	hasHolder := time.Since(storedRecord.HeartbeatAt) < claimTTL && (storedRecord.Success == nil || storedRecord.IsReleasing)
	supersedesHolder := isSameRequest && !isSameTry && !storedRecord.IsReleasing
	isStopping := status.active && status.result.stoppedExternally
	if hasHolder && !supersedesHolder || isStopping {
		return next, false
	}
	next = progressRecord{StartedAt: time.Now(), Caller: w.request.Caller, TryNumber: w.request.TryNumber, HolderID: rand.Text()}
	// An anonymous caller cannot determine whether it started an attempt that finished with no process attached.
	isRetry := isSameRequest && w.request.Caller != ""
	switch {
	case isRetry && storedRecord.Success != nil:
		next.Success = storedRecord.Success
	case status.active || isRetry && status.exists && !status.result.stoppedExternally:
		next.AttemptID = storedRecord.AttemptID
		next.Cursors = storedRecord.Cursors
		next.Inherited = storedRecord.Inherited || !isSameRequest
	default:
		w.setDigests(&next)
		return next, true
	}
	next.SecretsDigest = storedRecord.SecretsDigest
	next.DefinitionDigest = storedRecord.DefinitionDigest
	if isSameRequest {
		next.restartState = storedRecord.restartState
	}
	return next, true
}

// setDigests records that the next attempt runs with this process's secrets and definition.
func (w *detachedWorkload) setDigests(record *progressRecord) {
	record.SecretsDigest = newSaltedDigest(w.output.secrets...)
	record.DefinitionDigest = newSaltedDigest(w.definition)
}

func (w *detachedWorkload) saveProgress(ctx context.Context) error {
	w.progress.HeartbeatAt = time.Now().UTC()
	err := w.backend.swapProgress(ctx, &w.progress)
	if errors.Is(err, errClaimLost) {
		err = w.retrySwapIfHolder(ctx)
	}
	if err != nil {
		return fmt.Errorf("save the progress record: %w", err)
	}
	w.progressDirty = false
	return nil
}

// retrySwapIfHolder handles a conflict with an earlier write of this process whose response was lost.
func (w *detachedWorkload) retrySwapIfHolder(ctx context.Context) error {
	storedRecord, err := w.backend.loadProgress(ctx)
	if err != nil {
		return err
	}
	if storedRecord == nil || storedRecord.HolderID != w.progress.HolderID {
		return errClaimLost
	}
	return w.backend.swapProgress(ctx, &w.progress)
}

// saveProgressIfDue calls renewClaim if a heartbeat is due, or if the cursors changed and the rate limit allows it.
func (w *detachedWorkload) saveProgressIfDue(ctx context.Context) error {
	heartbeatDue := time.Since(w.progress.HeartbeatAt) >= heartbeatInterval
	if heartbeatDue || w.progressDirty && w.saveLimiter.Allow() {
		return w.renewClaim(ctx)
	}
	return nil
}

// renewClaim saves the progress record to verify that this process still holds the claim.
// It returns only errClaimLost: any other failure at most repeats output lines after a crash.
func (w *detachedWorkload) renewClaim(ctx context.Context) error {
	if errors.Is(w.saveProgress(ctx), errClaimLost) {
		return errClaimLost
	}
	return nil
}

func (w *detachedWorkload) waitForRestart(ctx context.Context, delay time.Duration) error {
	restartAt := time.Now().Add(delay)
	for ctx.Err() == nil && time.Now().Before(restartAt) {
		if err := w.renewClaim(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		backoff.Sleep(ctx, min(heartbeatInterval, time.Until(restartAt)))
	}
	return nil
}
