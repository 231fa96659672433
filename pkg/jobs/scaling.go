package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// checkAutoscaling returns an error if a group of spec cannot follow the demand as declaredJob declares it.
func checkAutoscaling(spec *api.Job, declaredJob *desired.Job) error {
	settingsByGroup := declaredJob.ListAutoscaling()
	for _, group := range spec.TaskGroups {
		for _, settings := range settingsByGroup[*group.Name] {
			switch {
			case spec.Type != nil && *spec.Type != api.JobTypeService:
				return fmt.Errorf("job %s has type %s; autoscaling requires a service job", *spec.ID, *spec.Type)
			case hasEnabledScalingPolicy(group):
				return fmt.Errorf("group %s has an enabled Nomad `scaling` policy, which would compete with its autoscaling under `allocations`; remove one of them", *group.Name)
			case clampCount(settings.Min, group.Scaling) != settings.Min || clampCount(settings.Max, group.Scaling) != settings.Max:
				return fmt.Errorf("group %s scales from %d to %d, but Nomad enforces the bounds %d to %d of its disabled `scaling` block; widen or remove that block",
					*group.Name, settings.Min, settings.Max, *group.Scaling.Min, *group.Scaling.Max)
			}
		}
	}
	return nil
}

// isScaling reports whether a job that is not healthy yet only waits for the allocations of a scaling step.
func (j *job) isScaling(counts map[string]desired.Count, jobDiagnosis diagnosis) bool {
	isSubmittedVersion := j.declared.Definition != nil && j.record.SubmittedIndex == j.modifyIndex()
	if jobDiagnosis.health.Level != reconcile.HealthProgressing || jobDiagnosis.isReplacingAllocations || isSubmittedVersion {
		return false
	}
	hasAutoscaledGroup := false
	for _, group := range j.countAllocations() {
		if counts[group.group].Autoscaling != nil {
			hasAutoscaledGroup = true
		} else if group.active != group.desired {
			return false
		}
	}
	return hasAutoscaledGroup
}

// applyScalingStep writes the desired counts of change to the live version, whatever its spec is.
func (h *Handler) applyScalingStep(ctx context.Context, j *job, change *reconcile.Change) error {
	counts := map[string]int{}
	for _, group := range change.Capacity.Groups {
		if group.DesiredCount != group.Count {
			counts[group.Group] = group.DesiredCount
		}
	}
	index, err := h.writeCounts(ctx, j, counts)
	if errors.Is(err, nomad.ErrConflict) && h.hasCounts(ctx, j.key, counts) {
		return nil // a request that is repeated after a lost response conflicts with its first attempt
	}
	if err != nil && j.declared.Definition != nil {
		return j.declared.Definition.Redact(err)
	}
	if err == nil && j.declared.Definition != nil && j.isLiveLastApplied() {
		next := j.record
		next.InSyncIndex = index
		if j.comparison != nil && len(j.comparison.edits) == 0 {
			// A window may have opened. With the earlier counts, the job would count as in sync after the window closes.
			next.InSyncCounts = j.comparison.declaredCounts
		}
		_ = h.saveRecord(ctx, j, next) // without it, the next Read compares the job with its spec
	}
	return err
}

// writeCounts prefers the scaling endpoint, which needs no permission to register a job. That
// endpoint sets only one group, and refuses a request during a deployment.
func (h *Handler) writeCounts(ctx context.Context, j *job, counts map[string]int) (uint64, error) {
	if groups := slices.Collect(maps.Keys(counts)); len(groups) == 1 {
		index, err := h.client.ScaleJob(ctx, j.key.namespace, j.key.id, groups[0], counts[groups[0]], j.modifyIndex())
		if !isBlockedByDeployment(err) {
			return index, err
		}
	}
	updatedJob := jobspec.CloneJob(j.live)
	for group, count := range counts {
		updatedJob.LookupTaskGroup(group).Count = &count
	}
	return h.registerLiveCopy(ctx, j, updatedJob)
}

func (h *Handler) hasCounts(ctx context.Context, key jobKey, counts map[string]int) bool {
	live, err := h.client.GetJob(ctx, key.namespace, key.id)
	if err != nil {
		return false
	}
	for name, count := range counts {
		if group := live.LookupTaskGroup(name); group == nil || getGroupCount(group) != count {
			return false
		}
	}
	return true
}

// registerLiveCopy registers a modified copy of the live version, with that version's source.
func (h *Handler) registerLiveCopy(ctx context.Context, j *job, updatedJob *api.Job) (uint64, error) {
	storedSubmission, err := h.client.GetJobSubmission(ctx, j.key.namespace, j.key.id, *j.live.Version)
	if err != nil && !errors.Is(err, nomad.ErrNotFound) {
		return 0, err
	}
	updatedJob.VersionTag = nil // a tag names one version
	return h.client.RegisterJob(ctx, updatedJob, j.modifyIndex(), jobspec.ReuseSubmission(updatedJob, storedSubmission))
}
