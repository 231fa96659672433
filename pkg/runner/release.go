package runner

import (
	"context"
	"errors"
	"time"
)

// abandonedAfter is the time without a heartbeat after which no retry is expected for an instance.
const abandonedAfter = 24 * time.Hour

// storedSuccess is the result of a finished lifecycle whose caller may not have received it.
type storedSuccess struct {
	ResultLine []byte `json:"line,omitempty"` // base64 bounds the size, unlike JSON's escapes
}

func (w *detachedWorkload) releaseClaim(ctx context.Context, outcome lifecycleOutcome) error {
	if w.progress.Inherited {
		outcome.reportResult()
		return nil // another caller's attempt may still run, and needs its record
	}
	// The success is stored first, so that a retry does not repeat the workload if this process is killed during the cleanup.
	if outcome.isComplete && w.request.Caller != "" {
		w.progress.Success = &storedSuccess{ResultLine: []byte(outcome.resultLine)}
	}
	w.progress.IsReleasing = true
	if err := w.renewClaim(ctx); err != nil {
		return err
	}
	cleanupErr := errors.Join(w.backend.cleanUpAttempt(ctx), w.removeAbandonedInstances(ctx))
	isReported := outcome.reportResult()
	if w.progress.Success != nil && !isReported {
		w.progress.IsReleasing = false
		return errors.Join(cleanupErr, w.saveProgress(ctx))
	}
	return errors.Join(cleanupErr, w.backend.swapProgress(ctx, nil))
}

// removeAbandonedInstances removes the workload's finished instances whose `damper run` was killed and never retried.
func (w *detachedWorkload) removeAbandonedInstances(ctx context.Context) error {
	if w.request.Params == nil {
		return nil
	}
	instances, err := w.backend.listAbandonedInstances(ctx)
	for _, instance := range instances {
		// errClaimLost means that a retry, or another cleanup, has taken the instance.
		if removeErr := w.removeInstance(ctx, instance); !errors.Is(removeErr, errClaimLost) {
			err = errors.Join(err, removeErr)
		}
		if claimErr := w.saveProgressIfDue(ctx); claimErr != nil {
			return claimErr
		}
	}
	return err
}

func (w *detachedWorkload) removeInstance(ctx context.Context, instance backend) error {
	record, err := instance.loadProgress(ctx)
	if err != nil || record == nil || time.Since(record.HeartbeatAt) < claimTTL {
		return err
	}
	status, err := instance.getStatus(ctx, record.AttemptID)
	if err != nil || status.active {
		return err
	}
	claim := progressRecord{HolderID: w.progress.HolderID, HeartbeatAt: time.Now().UTC(), IsReleasing: true}
	if err := instance.swapProgress(ctx, &claim); err != nil {
		return err
	}
	return errors.Join(instance.cleanUpAttempt(ctx), instance.swapProgress(ctx, nil))
}
