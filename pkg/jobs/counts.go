package jobs

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// formatCounts returns text such as "api=2 web=auto". Records and fingerprints depend on this format.
func formatCounts(counts map[string]desired.Count) string {
	var parts []string
	for _, group := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, group+"="+counts[group].String())
	}
	return strings.Join(parts, " ")
}

func checkGroupsExist(spec *api.Job, counts map[string]desired.Count) error {
	var groupNames []string
	for _, group := range spec.TaskGroups {
		groupNames = append(groupNames, *group.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if !slices.Contains(groupNames, name) {
			return fmt.Errorf("job %s has no task group `%s`%s", *spec.ID, name, textutil.FormatSuggestion(name, groupNames))
		}
	}
	return nil
}

func hasEnabledScalingPolicy(group *api.TaskGroup) bool {
	return group.Scaling != nil && (group.Scaling.Enabled == nil || *group.Scaling.Enabled)
}

// setCounts sets the count to register in each group of desiredJob, and returns the
// counts that it replaced. Nomad's PreserveCounts cannot be used: plans ignore it, and
// it applies to all groups or none.
func setCounts(desiredJob, live *api.Job, counts map[string]desired.Count) (specCounts map[string]int, err error) {
	specCounts = map[string]int{}
	for _, group := range desiredJob.TaskGroups {
		count := getGroupCount(group)
		specCounts[*group.Name] = count
		declaredCount, isDeclared := counts[*group.Name]
		if group.Scaling != nil && group.Scaling.Min == nil {
			group.Scaling.Min = new(int64(count)) // otherwise Nomad defaults it to the registered count
		}
		switch {
		case (!declaredCount.IsFixed() || hasEnabledScalingPolicy(group)) && live != nil && live.LookupTaskGroup(*group.Name) != nil:
			count = clampCount(getGroupCount(live.LookupTaskGroup(*group.Name)), group.Scaling)
		case declaredCount.Autoscaling != nil:
			count = declaredCount.Autoscaling.Min
		case isDeclared && declaredCount.IsFixed():
			count = declaredCount.Number
		}
		group.Count = &count
	}
	return specCounts, checkGroupsExist(desiredJob, counts)
}

// clampCount limits count to the bounds of a scaling block, which may be nil.
func clampCount(count int, bounds *api.ScalingPolicy) int {
	if bounds == nil || bounds.Min == nil || bounds.Max == nil {
		return count
	}
	return min(max(count, int(*bounds.Min)), int(*bounds.Max))
}

// listIgnoredCountWarnings returns a warning for each declared count that a scaling policy overrides.
func (j *job) listIgnoredCountWarnings() (warnings []string) {
	if j.live == nil {
		return nil
	}
	for _, group := range j.live.TaskGroups {
		count, isDeclared := j.declared.Allocations[*group.Name]
		hasWindow := slices.ContainsFunc(j.declared.During, func(window desired.JobWindow) bool {
			_, ok := window.Allocations[*group.Name]
			return ok
		})
		if hasEnabledScalingPolicy(group) && (isDeclared && count.IsFixed() || hasWindow) {
			warnings = append(warnings, fmt.Sprintf("group %s has a scaling policy, so its live count is kept; disable the policy to set a count", *group.Name))
		}
	}
	return warnings
}
