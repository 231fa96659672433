package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

// comparison describes what registering a declared job would change.
type comparison struct {
	declaredCounts string         // formatted, at the time of the comparison
	specCounts     map[string]int // by group, before `allocations` and windows apply
	draft          jobspec.Draft  // with the counts to register
	edits          []edit
	effects        []string
	warnings       []string
	// updatesInPlace is true if the plan would update an allocation without replacing it.
	updatesInPlace bool
}

// compareJob sets j.comparison from Nomad's plan. It reuses the previous
// comparison if that comparison found no difference and neither side has changed.
func (h *Handler) compareJob(ctx context.Context, state *desired.State, j *job) error {
	counts := j.declared.AllocationsAt(state.Now)
	result := &comparison{declaredCounts: formatCounts(counts)}
	previousJob := h.getLastRead(j.resourceID)
	if previousJob != nil && previousJob.declared == j.declared && previousJob.live == j.live {
		cachedComparison := previousJob.comparison
		if cachedComparison != nil && cachedComparison.declaredCounts == result.declaredCounts && len(cachedComparison.edits) == 0 {
			j.comparison = cachedComparison
			return nil
		}
	}
	err := h.planJob(ctx, j, result, counts)
	_, isRejected := errors.AsType[*nomad.ResponseError](err)
	switch {
	case isRejected && j.specSecrets().IsUnresolved():
		// Nomad may have rejected a secret's placeholder. The planner reports the job as unchecked.
		result.warnings = []string{"not compared, because a secret is unresolved: " + nomad.FormatSingleLine(err.Error())}
	case err != nil:
		return err
	}
	j.comparison = result
	return nil
}

// planJob parses and plans the declared job with counts, and fills in result.
func (h *Handler) planJob(ctx context.Context, j *job, result *comparison, counts map[string]desired.Count) (err error) {
	spec := j.declared.Definition
	result.draft, err = spec.BuildDraft(ctx, h.client, j.key.namespace, j.key.id)
	if err != nil {
		return err
	}
	desiredJob := result.draft.Job
	if err := h.client.CheckRegion(ctx, desiredJob); err != nil {
		return err
	}
	result.specCounts, err = setCounts(desiredJob, j.live, counts)
	if err != nil {
		return err
	}
	if err := checkAutoscaling(desiredJob, j.declared); err != nil {
		return err
	}
	plan, err := h.client.PlanJob(ctx, desiredJob)
	if err != nil {
		return spec.Redact(err)
	}
	collector := editCollector{
		secrets:      spec.Secrets(),
		secretKeys:   slices.Concat(result.draft.SecretKeys, j.record.SecretKeys),
		placeholders: result.draft.PlaceholderValues,
	}
	if j.live == nil {
		collector.addCreation(desiredJob)
	} else {
		collector.addJobDiff(plan.Diff, desiredJob, j.live)
	}
	result.edits = collector.edits
	if len(result.edits) == 0 {
		return nil
	}
	for _, updates := range cmp.Or(plan.Annotations, &api.PlanAnnotations{}).DesiredTGUpdates {
		result.updatesInPlace = result.updatesInPlace || updates.InPlaceUpdate > 0
	}
	switch {
	case isParentJob(desiredJob) && j.live == nil:
	case isParentJob(desiredJob):
		result.effects = []string{"applies only to child jobs launched later"}
	case collector.skippedCount == 0: // with placeholders, the plan would replace every allocation
		if err := h.client.ExcludeExistingPlacements(ctx, desiredJob, plan); err != nil {
			return err
		}
		result.effects = describeAllocationUpdates(plan, desiredJob)
	}
	if isBatchJob(desiredJob) && j.record.Marker != "" {
		result.effects = append(result.effects, "the batch job runs again")
	}
	for _, warning := range append(nomad.FormatPlacementFailures(plan.FailedTGAllocs), plan.Warnings) {
		if warning != "" {
			result.warnings = append(result.warnings, nomad.FormatSingleLine(secret.Redact(warning, collector.secrets)))
		}
	}
	return nil
}

// convertEdits converts edits to the planner's fields.
func (j *job) convertEdits(edits []edit) []reconcile.Field {
	toOptional := func(text secret.Text) *secret.Text {
		if text.IsZero() {
			return nil
		}
		return &text
	}
	fields := make([]reconcile.Field, len(edits))
	for i, e := range edits {
		fields[i] = reconcile.Field{Name: e.path, Live: toOptional(e.oldValue), Desired: toOptional(e.newValue)}
		if e.countGroup != "" {
			fields[i].Typed = true
			fields[i].WindowValues = j.listWindowCounts(e.countGroup, e.oldValue.String())
		}
	}
	return fields
}

// listWindowCounts returns a group's counts inside and outside its windows, or nil if no window sets one.
func (j *job) listWindowCounts(group, liveCount string) []string {
	if len(j.declared.ListAutoscaling()[group]) > 0 {
		return []string{liveCount} // autoscaling may have left any count
	}
	var counts []string
	for _, window := range j.declared.During {
		if count, ok := window.Allocations[group]; ok {
			counts = append(counts, count.String())
		}
	}
	if len(counts) == 0 {
		return nil
	}
	if count, ok := j.declared.Allocations[group]; ok {
		return append(counts, count.String())
	}
	return append(counts, strconv.Itoa(j.comparison.specCounts[group]))
}

// describeAllocationUpdates returns one line for each group whose allocations plan changes.
func describeAllocationUpdates(plan *api.JobPlanResponse, desiredJob *api.Job) []string {
	var lines []string
	updatesByGroup := cmp.Or(plan.Annotations, &api.PlanAnnotations{}).DesiredTGUpdates
	for _, group := range slices.Sorted(maps.Keys(updatesByGroup)) {
		var parts []string
		addCount := func(count uint64, action string) {
			if count > 0 {
				parts = append(parts, fmt.Sprintf("%d %s", count, action))
			}
		}
		updates := updatesByGroup[group]
		replacedCount := updates.DestructiveUpdate
		// Nomad plans only the first step of a rollout. The allocations that this step ignores are replaced later.
		if !isBatchJob(desiredJob) {
			replacedCount += updates.Ignore
		}
		addCount(updates.Place, "created")
		addCount(updates.Canary, "created as canary")
		addCount(updates.InPlaceUpdate, "updated in place")
		addCount(replacedCount, "replaced")
		addCount(updates.Migrate, "moved")
		addCount(updates.Stop, "stopped")
		addCount(updates.Preemptions, "of other jobs preempted")
		if len(parts) > 0 {
			lines = append(lines, "allocations of "+group+": "+strings.Join(parts, ", "))
		}
	}
	return lines
}
