package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// describeCountOnlyJob fills in object for a job that is deployed elsewhere and that damper only scales.
func (h *Handler) describeCountOnlyJob(ctx context.Context, state *desired.State, j *job, object *reconcile.ObjectState) error {
	counts := j.declared.AllocationsAt(state.Now)
	switch {
	case j.live == nil:
		object.WaitReason = "count-only job does not exist; waiting for it to be deployed elsewhere"
		return nil
	case *j.live.Type != api.JobTypeService:
		return fmt.Errorf("job %s has type %s; `allocations` without a spec requires a service job", j.key.id, *j.live.Type)
	}
	if err := cmp.Or(checkGroupsExist(j.live, counts), checkAutoscaling(j.live, j.declared)); err != nil {
		return err
	}
	if err := h.fetchTaskStates(ctx, j); err != nil {
		return err
	}
	edits := j.listCountEdits(counts)
	jobDiagnosis, err := h.diagnoseJob(ctx, j, j.assessHealth().health)
	object.Fields = j.convertEdits(edits)
	object.Health = jobDiagnosis.health
	object.Capacity.IsScaling = j.isScaling(counts, jobDiagnosis)
	object.Warnings = j.listIgnoredCountWarnings()
	for _, e := range edits {
		delta := counts[e.countGroup].Number - getGroupCount(j.live.LookupTaskGroup(e.countGroup))
		effect := fmt.Sprintf("%d created", delta)
		if delta < 0 {
			effect = fmt.Sprintf("%d stopped", -delta)
		}
		object.Effects = append(object.Effects, "allocations of "+e.countGroup+": "+effect)
	}
	switch {
	case *j.live.Stop:
		object.WaitReason = "count-only job is stopped, and the configuration has no spec to start it from"
	case len(edits) > 0 && isDeploymentActive(j.findLiveDeployment()):
		object.WaitReason = "Nomad allows no scaling during a rollout: " + jobDiagnosis.health.Reason
	}
	return err
}

func (j *job) listCountEdits(counts map[string]desired.Count) (edits []edit) {
	for _, group := range j.live.TaskGroups {
		count, isDeclared := counts[*group.Name]
		if isDeclared && count.IsFixed() && count.Number != getGroupCount(group) && !hasEnabledScalingPolicy(group) {
			edits = append(edits, newCountEdit(*group.Name, getGroupCount(group), count.Number))
		}
	}
	return edits
}

// scaleJob sets the counts of a count-only job. Each scaling request starts a
// deployment, which may defer the next request to a later pass.
func (h *Handler) scaleJob(ctx context.Context, state *desired.State, j *job) (err error) {
	counts := j.declared.AllocationsAt(state.Now)
	index := j.modifyIndex()
	for _, e := range j.listCountEdits(counts) {
		index, err = h.client.ScaleJob(ctx, j.key.namespace, j.key.id, e.countGroup, counts[e.countGroup].Number, index)
		if isBlockedByDeployment(err) || errors.Is(err, nomad.ErrConflict) {
			return nil // the next Read finds the remaining edits, also after a lost response
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isBlockedByDeployment(err error) bool {
	response, ok := errors.AsType[*nomad.ResponseError](err)
	return ok && strings.Contains(response.Message, "active deployment")
}
