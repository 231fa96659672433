package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// rerunMetaKey is added to the meta of a sysbatch job that must run again. Nomad treats its finished
// allocations as updated in place, and replaces them only if a task or the meta changes.
const rerunMetaKey = "damper_rerun"

// submitJob records the intent, creates a new version, and records the submission.
func (h *Handler) submitJob(ctx context.Context, j *job, marker *reconcile.Marker, now time.Time) error {
	draft := j.comparison.draft
	if len(j.comparison.edits) == 0 && isBatchJob(j.live) && j.stub.Status != jobStatusDead {
		return fmt.Errorf("retry job %s: the batch job is still running", j.key.id)
	}
	pendingIntent := &intent{Marker: j.formatMarker(*marker), PreviousIndex: j.modifyIndex()}
	if j.live != nil {
		pendingIntent.PreviousSubmitTime = *j.live.SubmitTime
	}
	if isBatchJob(draft.Job) {
		pendingIntent.StartedAt = now.UTC()
	}
	next := j.record
	next.Intent = pendingIntent
	next.DefaultNamespace = h.client.Namespace()
	next.SecretKeys = mergeKeys(next.SecretKeys, draft.SecretKeys) // a revert can restore the secrets under earlier keys
	if err := h.saveRecord(ctx, j, next); err != nil {
		return err
	}

	index, err := h.createVersion(ctx, j)
	if errors.Is(err, nomad.ErrDenied) && !pendingIntent.StartedAt.IsZero() {
		pendingIntent.StartedAt = time.Time{}
		_ = h.saveRecord(ctx, j, next) // if this write fails, a pass after minGCRetention requires --retry
	}
	if err != nil {
		return j.declared.Definition.Redact(err)
	}

	createIndex := index
	if j.live != nil {
		createIndex = *j.live.CreateIndex
	}
	return h.saveRecord(ctx, j, record{
		Marker:             pendingIntent.Marker,
		DefaultNamespace:   next.DefaultNamespace,
		CreateIndex:        createIndex,
		SpecDigest:         j.declared.Definition.Digest(),
		JobDigest:          j.declaredJobDigest(),
		IsBatch:            isBatchJob(draft.Job),
		SecretKeys:         next.SecretKeys,
		SubmittedIndex:     index,
		PreviousSubmitTime: pendingIntent.PreviousSubmitTime,
		InSyncIndex:        index,
		InSyncCounts:       j.comparison.declaredCounts,
	})
}

// createVersion returns the index of the new version. Nomad ignores the registration
// of an unchanged job, so a retry must force a new version in another way.
func (h *Handler) createVersion(ctx context.Context, j *job) (uint64, error) {
	desiredJob := j.comparison.draft.Job
	hasEdits := len(j.comparison.edits) > 0
	switch {
	case j.live != nil && j.isSystemJob() && isBatchJob(desiredJob) && (!hasEdits || j.comparison.updatesInPlace):
		rerun := *desiredJob
		rerun.Meta = map[string]string{rerunMetaKey: strconv.FormatUint(j.modifyIndex(), 10)}
		maps.Insert(rerun.Meta, maps.All(desiredJob.Meta))
		return h.registerJob(ctx, j, &rerun, j.modifyIndex())
	case hasEdits:
		return h.registerJob(ctx, j, desiredJob, j.modifyIndex())
	case isBatchJob(desiredJob):
		return h.retryBatchJob(ctx, j)
	}
	return h.retryRollout(ctx, j)
}

// retryRollout scales a group to its current count, which creates a version without stopping an allocation.
func (h *Handler) retryRollout(ctx context.Context, j *job) (uint64, error) {
	group := j.comparison.draft.Job.TaskGroups[0]
	index, err := h.client.ScaleJob(ctx, j.key.namespace, j.key.id, *group.Name, getGroupCount(group), j.modifyIndex())
	if err != nil {
		return 0, err
	}
	return index, h.client.RescheduleJob(ctx, j.key.namespace, j.key.id)
}

// retryBatchJob stops the finished job, so that the registration differs from it.
func (h *Handler) retryBatchJob(ctx context.Context, j *job) (uint64, error) {
	if err := h.client.StopJob(ctx, j.key.namespace, j.key.id); err != nil {
		return 0, err
	}
	stoppedJob, err := h.client.GetJob(ctx, j.key.namespace, j.key.id)
	if err != nil {
		return 0, err
	}
	return h.registerJob(ctx, j, j.comparison.draft.Job, *stoppedJob.JobModifyIndex)
}

func (h *Handler) registerJob(ctx context.Context, j *job, desiredJob *api.Job, expectedIndex uint64) (uint64, error) {
	index, err := h.client.RegisterJob(ctx, desiredJob, expectedIndex, j.declared.Definition.BuildSubmission(desiredJob))
	if errors.Is(err, nomad.ErrConflict) {
		if liveIndex, ok := h.findMatchingVersion(ctx, j); ok {
			return liveIndex, nil
		}
	}
	return index, err
}

// findMatchingVersion returns the live job's index if that job equals the draft.
// A registration that is repeated after a lost response conflicts with its own first attempt.
func (h *Handler) findMatchingVersion(ctx context.Context, j *job) (index uint64, ok bool) {
	desiredJob := j.comparison.draft.Job
	live, err := h.client.GetJob(ctx, j.key.namespace, j.key.id)
	if err != nil {
		return 0, false
	}
	plan, err := h.client.PlanJob(ctx, desiredJob)
	if err != nil {
		return 0, false
	}
	var collector editCollector
	collector.addJobDiff(plan.Diff, desiredJob, live)
	return *live.JobModifyIndex, len(collector.edits) == 0 && plan.JobModifyIndex == *live.JobModifyIndex
}
