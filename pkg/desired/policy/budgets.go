package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/resource"
)

// unbounded is the usage of an object whose slots or allocations have no static limit.
const unbounded = jobspec.UnknownCount

// usage is the highest number of slots or allocations that one object can reach.
type usage struct {
	declaration scope
	amount      int
}

// budget is one of the limits of a rule.
type budget struct {
	key      string
	getLimit func(*Rule) *int
	// unboundedHint explains why a usage has no limit.
	unboundedHint string
}

var (
	slotBudget = budget{
		key:           "max_slots",
		getLimit:      func(rule *Rule) *int { return rule.MaxSlots },
		unboundedHint: "its slots are -1, or follow a group whose count has no limit",
	}
	allocationBudget = budget{
		key:           "max_allocations",
		getLimit:      func(rule *Rule) *int { return rule.MaxAllocations },
		unboundedHint: "it is a system job, has dynamic groups, or has a count that is `auto`, or a count or `canary` that only Nomad can evaluate; set a number or `max` under `allocations`",
	}
)

func (c *Checker) checkBudgets(state *desired.State, poolOrigins map[*desired.Pool]desired.Origin) {
	var slotUsages, allocationUsages []usage
	for pool, origin := range poolOrigins {
		slotUsages = append(slotUsages, usage{c.newObjectScope(resource.KindPool, origin), computeMaxSlots(pool)})
	}
	for _, job := range state.Jobs {
		allocationUsages = append(allocationUsages, usage{c.newObjectScope(resource.KindJob, job.Origin), computeMaxAllocations(job)})
	}
	for _, rule := range c.rules {
		c.checkBudget(rule, slotBudget, slotUsages)
		c.checkBudget(rule, allocationBudget, allocationUsages)
	}
}

// checkBudget reports an excess at the largest object, with the total.
func (c *Checker) checkBudget(rule *Rule, budget budget, usages []usage) {
	limit := budget.getLimit(rule)
	if limit == nil {
		return
	}
	var boundedUsages []usage
	var total int64
	for _, object := range usages {
		switch {
		case !slices.Contains(object.declaration.rules, rule):
		case object.amount >= unbounded:
			c.addViolation(object.declaration.pos, rule, "%s: can exceed `%s` of %d, because %s", object.declaration.subject, budget.key, *limit, budget.unboundedHint)
		default:
			boundedUsages = append(boundedUsages, object)
			total += int64(object.amount)
		}
	}
	if total <= int64(*limit) {
		return
	}
	largest := slices.MaxFunc(boundedUsages, func(a, b usage) int {
		return cmp.Or(cmp.Compare(a.amount, b.amount), cmp.Compare(a.declaration.subject, b.declaration.subject))
	})
	c.addViolation(largest.declaration.pos, rule, "%s: can reach %d, and the path's total of %d exceeds `%s` of %d",
		largest.declaration.subject, largest.amount, total, budget.key, *limit)
}

func clampUsage(amount int64) int { return int(min(amount, unbounded)) }

func computeMaxSlots(pool *desired.Pool) int {
	slotCounts := []int{pool.Slots}
	for _, window := range pool.During {
		slotCounts = append(slotCounts, window.Slots)
	}
	for _, source := range pool.ListSlotSources() {
		slotCounts = append(slotCounts, clampUsage(int64(computeMaxCount(source.Target, source.Group))*int64(source.PerAllocation)))
	}
	if slices.Min(slotCounts) < 0 {
		return unbounded
	}
	return slices.Max(slotCounts)
}

func computeMaxAllocations(job *desired.Job) int {
	groups := slices.Collect(maps.Keys(job.Allocations))
	if job.Definition != nil {
		groups = slices.Collect(maps.Keys(job.Definition.Outline.CountsByGroup))
	}
	if len(groups) == 0 {
		return unbounded
	}
	var total int64
	for _, group := range groups {
		total += int64(computeMaxCount(job, group))
		if job.Definition != nil {
			total += int64(job.Definition.Outline.CountsByGroup[group].CanaryCount)
		}
	}
	return clampUsage(total)
}

// computeMaxCount returns the highest count of a group, from `allocations`, the windows and the spec.
func computeMaxCount(job *desired.Job, group string) int {
	specCounts := jobspec.GroupCounts{Count: unbounded}
	if job.Definition != nil {
		var isKnown bool
		specCounts, isKnown = job.Definition.Outline.CountsByGroup[group]
		if !isKnown {
			return unbounded
		}
	}
	maxCount := job.MaxCount(group)
	_, hasBaseCount := job.Allocations[group]
	isAuto := slices.ContainsFunc(job.ListCounts(group), func(count desired.Count) bool { return count.IsAuto })
	switch {
	case isAuto && specCounts.ScalingMax == 0:
		return unbounded
	case !hasBaseCount:
		maxCount = max(maxCount, specCounts.Count)
	}
	return max(maxCount, specCounts.ScalingMax)
}
