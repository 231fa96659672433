package jobs

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/jobspec"
)

// revertedUpdate starts or scales the version that Nomad restored after the declared spec failed.
type revertedUpdate struct {
	job         *api.Job
	description string
}

// planRevertedUpdate returns nil if the live version is running with the declared counts, or must not be scaled to
// those counts.
func (j *job) planRevertedUpdate(jobObservation observation) *revertedUpdate {
	if j.comparison == nil || j.comparison.specCounts == nil {
		return nil
	}
	declaredJob := j.comparison.draft.Job
	isKept := j.declared.Drift == desired.Keep
	updatedJob := jobspec.CloneJob(j.live)
	var actions []string
	if *j.live.Stop {
		if isKept || declaredJob.Stop != nil && *declaredJob.Stop {
			return nil
		}
		startJob(updatedJob, declaredJob)
		actions = append(actions, "start")
	}
	if !j.haveCountsFailed(jobObservation) && (!isKept || j.comparison.declaredCounts != j.getLastWrittenCounts()) {
		actions = append(actions, copyCounts(updatedJob, declaredJob)...)
	}
	if len(actions) == 0 {
		return nil
	}
	return &revertedUpdate{job: updatedJob, description: "update the version that Nomad reverted to: " + strings.Join(actions, ", ")}
}

func (j *job) getLastWrittenCounts() string {
	if j.record.RevertedWrite.PreviousIndex != 0 {
		return j.record.RevertedWrite.Counts
	}
	return j.record.InSyncCounts
}

// haveCountsFailed reports whether Nomad reverted a rollout whose only change was to the counts that are declared now.
func (j *job) haveCountsFailed(jobObservation observation) bool {
	if j.comparison.declaredCounts != j.getLastWrittenCounts() {
		return false
	}
	if lastWrite := j.record.RevertedWrite; lastWrite.PreviousIndex != 0 {
		return jobObservation.wasRevertedSince(lastWrite.PreviousIndex, lastWrite.PreviousSubmitTime)
	}
	return areCountEdits(j.comparison.edits)
}

// startJob undoes a stop, which also disables the scaling policies.
func startJob(stopped, declaredJob *api.Job) {
	stopped.Stop = new(false)
	for _, group := range stopped.TaskGroups {
		declaredGroup := declaredJob.LookupTaskGroup(*group.Name)
		if group.Scaling != nil && declaredGroup != nil {
			group.Scaling.Enabled = new(hasEnabledScalingPolicy(declaredGroup))
		}
	}
}

// copyCounts sets the counts of declaredJob in the groups of target that no policy scales, and describes each change.
func copyCounts(target, declaredJob *api.Job) (actions []string) {
	for _, group := range target.TaskGroups {
		declaredGroup := declaredJob.LookupTaskGroup(*group.Name)
		if declaredGroup == nil || hasEnabledScalingPolicy(group) {
			continue
		}
		if count := clampCount(getGroupCount(declaredGroup), group.Scaling); count != getGroupCount(group) {
			actions = append(actions, fmt.Sprintf("scale %s from %d to %d", *group.Name, getGroupCount(group), count))
			group.Count = &count
		}
	}
	return actions
}

// updateRevertedJob registers j.revertedUpdate. It writes the record first, so that
// a crash cannot hide that Nomad reverted this update too.
func (h *Handler) updateRevertedJob(ctx context.Context, j *job) error {
	next := j.record
	next.RevertedWrite = revertedWrite{Counts: j.comparison.declaredCounts, PreviousIndex: j.modifyIndex(), PreviousSubmitTime: *j.live.SubmitTime}
	if err := h.saveRecord(ctx, j, next); err != nil {
		return err
	}
	_, err := h.registerLiveCopy(ctx, j, j.revertedUpdate.job)
	return j.declared.Definition.Redact(err)
}
