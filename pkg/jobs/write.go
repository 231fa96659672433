package jobs

import (
	"context"
	"fmt"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Write implements reconcile.Writer.
func (h *Handler) Write(ctx context.Context, state *desired.State, changes []reconcile.Change) []error {
	errs := make([]error, len(changes))
	runConcurrently(len(changes), func(i int) { errs[i] = flattenError(h.applyChange(ctx, state, &changes[i])) })
	return errs
}

// WriteRecords implements reconcile.RecordWriter. If a write fails, the next Read detects the outdated record again.
func (h *Handler) WriteRecords(ctx context.Context, ids []resource.ID) []error {
	errs := make([]error, len(ids))
	runConcurrently(len(ids), func(i int) {
		if j := h.getLastRead(ids[i]); j != nil && j.isRecordOutdated() {
			errs[i] = flattenError(h.saveRecord(ctx, j, j.record))
		}
	})
	return errs
}

// saveRecord replaces the job's record with check-and-set, and keeps the new revision for later writes.
func (h *Handler) saveRecord(ctx context.Context, j *job, next record) error {
	j.stored.Name = j.key.id
	storedRecord, err := h.getRecordTable(j.key.namespace).Swap(ctx, j.stored, next)
	if err != nil {
		return err
	}
	j.stored = storedRecord
	j.record = next
	return nil
}

func (h *Handler) deleteRecord(ctx context.Context, j *job) error {
	return h.getRecordTable(j.key.namespace).Delete(ctx, j.stored)
}

func (h *Handler) applyChange(ctx context.Context, state *desired.State, change *reconcile.Change) error {
	j := h.getLastRead(change.ID)
	switch {
	case j == nil:
		return fmt.Errorf("write %s: the latest read did not return this job", change.ID)
	case change.Action == reconcile.ActionDelete:
		return h.pruneJob(ctx, j)
	case change.Action == reconcile.ActionScale:
		return h.applyScalingStep(ctx, j, change)
	case j.isRegisteredExternally():
		return h.updateExternalJob(ctx, state, j, change.Action)
	case change.Action == reconcile.ActionRepair && j.revertedUpdate != nil:
		return h.updateRevertedJob(ctx, j)
	case change.Action == reconcile.ActionRepair:
		// The record is written first, so that a crash cannot shorten the backoff.
		if err := h.saveRecord(ctx, j, j.record.withReschedule(state.Now)); err != nil {
			return err
		}
		return h.client.RescheduleJob(ctx, j.key.namespace, j.key.id)
	case change.MetadataOnly:
		return h.updateMarker(ctx, j, change.Marker)
	}
	if j.comparison == nil {
		if err := h.compareJob(ctx, state, j); err != nil {
			return err
		}
	}
	// Registering an identical job can still create a version, so a job that matches its spec is not registered.
	if len(j.comparison.edits) == 0 && change.Cause != reconcile.CauseRetry {
		return h.updateMarker(ctx, j, change.Marker)
	}
	return h.submitJob(ctx, j, change.Marker, state.Now)
}

func (h *Handler) updateExternalJob(ctx context.Context, state *desired.State, j *job, action reconcile.Action) error {
	if j.hasObsoleteRecord(state) {
		if err := h.deleteRecord(ctx, j); err != nil {
			return err
		}
	}
	if action == reconcile.ActionRepair {
		return nil
	}
	return h.scaleJob(ctx, state, j)
}

// updateMarker stores marker in the record and leaves the live job unchanged.
func (h *Handler) updateMarker(ctx context.Context, j *job, marker *reconcile.Marker) error {
	next := j.record
	isInSync := j.comparison != nil && j.classifyEdits(j.comparison.edits) == specMatches
	// The marker now describes the live version, which was adopted, registered by a process that crashed, or restored by Nomad.
	if j.live != nil && (!j.isRecordedInstance() || isInSync && next.SubmittedIndex != j.modifyIndex()) {
		next.CreateIndex = *j.live.CreateIndex
		next.IsBatch = isBatchJob(j.live)
		next.SubmittedIndex = j.modifyIndex()
		next.Failure = ""
		next.RevertedWrite = revertedWrite{}
		next.PreviousSubmitTime = 0
		if next.Intent != nil {
			next.PreviousSubmitTime = next.Intent.PreviousSubmitTime
		}
	}
	if j.comparison != nil {
		next.InSyncIndex = 0
		next.SecretKeys = mergeKeys(next.SecretKeys, j.comparison.draft.SecretKeys)
	}
	if isInSync {
		next.InSyncIndex = j.modifyIndex()
		next.InSyncCounts = j.comparison.declaredCounts
	}
	next.Marker = j.formatMarker(*marker)
	next.Intent = nil
	next.DefaultNamespace = h.client.Namespace()
	next.SpecDigest = j.declared.Definition.Digest()
	next.JobDigest = j.declaredJobDigest()
	return h.saveRecord(ctx, j, next)
}

// pruneJob stops the job before it deletes the record, so that a crash leaves no job running without an owner.
func (h *Handler) pruneJob(ctx context.Context, j *job) error {
	if j.needsStop() {
		if err := h.client.StopJob(ctx, j.key.namespace, j.key.id); err != nil {
			return err
		}
	}
	return h.deleteRecord(ctx, j)
}
