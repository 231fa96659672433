package web

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

const maxGroupRows = 24

// groupStatus is an autoscaled task group after the last pass over its job.
type groupStatus struct {
	JobID resource.ID
	reconcile.GroupCapacity
	CurrentCount int
	// IsDemandKnown is false if the demand, or the job, could not be read.
	IsDemandKnown bool
	// Chart is set only for the rows of the page.
	Chart *capacityChart
}

// poolStatus is a declared pool after the last pass over it.
type poolStatus struct {
	objectUsage
	Capacity reconcile.PoolCapacity
	// IsDemandKnown is false if the pools could not be read.
	IsDemandKnown bool
	// Chart is set only for the rows of the page.
	Chart *capacityChart
}

// listCapacity returns the autoscaled groups and the pools of report, in its order.
func listCapacity(report *reconcile.Report) (groups []groupStatus, pools []poolStatus) {
	for i := range report.Changes {
		change := &report.Changes[i]
		for _, group := range change.Capacity.Groups {
			status := groupStatus{JobID: change.ID, GroupCapacity: group, CurrentCount: group.Count}
			status.IsDemandKnown = group.Error == "" && !report.HasReadError(resource.KindJob)
			if change.Applied {
				status.CurrentCount = group.DesiredCount
			}
			groups = append(groups, status)
		}
		if change.ID.Kind != resource.KindPool {
			continue
		}
		if pool := findPoolStatus(*change); pool != nil {
			pool.IsDemandKnown = !report.HasReadError(resource.KindPool)
			pools = append(pools, *pool)
		}
	}
	return groups, pools
}

// findPoolStatus returns nil unless change is that of a pool that exists.
func findPoolStatus(change reconcile.Change) *poolStatus {
	usages := getUsage(change)
	if change.ID.Kind != resource.KindPool || len(usages) == 0 {
		return nil
	}
	pool := &poolStatus{ID: change.ID, Usage: usages[0]}
	if change.Capacity.Pool != nil {
		pool.Capacity = *change.Capacity.Pool
	}
	return pool
}

// IsStarved reports whether tasks wait for the pool while it has no free slot.
func (p poolStatus) IsStarved() bool {
	return p.Capacity.WaitingSlots > 0 && p.Total >= 0 && p.Current >= p.Total
}

func countStarvedPools(pools []poolStatus) int {
	starvedCount := 0
	for _, pool := range pools {
		if pool.IsStarved() {
			starvedCount++
		}
	}
	return starvedCount
}

// Severity selects the color of the pool's row.
func (p poolStatus) Severity() severity {
	switch {
	case p.IsStarved():
		return severityError
	case p.Total > 0 && p.Current >= p.Total:
		return severityWarning
	}
	return severityInfo
}

// Severity selects the color of the group's row.
func (g groupStatus) Severity() severity {
	switch {
	case !g.IsDemandKnown || g.ExceedsMax():
		return severityError
	case g.HealthyCount < g.CurrentCount:
		return severityWarning
	}
	return severitySuccess
}

func (g groupStatus) getSeriesKey() seriesKey { return seriesKey{id: g.JobID, group: g.Group} }

func (p poolStatus) getSeriesKey() seriesKey { return seriesKey{id: p.ID} }

func (g groupStatus) getLevel() capacityLevel {
	return capacityLevel{demand: g.Demand, capacity: g.HealthyCount * g.PerAllocation, isKnown: g.IsDemandKnown}
}

func (p poolStatus) getLevel() capacityLevel {
	return capacityLevel{demand: p.Current + p.Capacity.WaitingSlots, capacity: p.Total, isKnown: p.IsDemandKnown}
}

// capacityView is the part of the page about demand and capacity.
type capacityView struct {
	Groups            []groupStatus
	OmittedGroupCount int
	Pools             []poolStatus
	HasMorePools      bool
	StarvedPoolCount  int
	// ChartMinutes is the time range of every chart.
	ChartMinutes int
}

// buildCapacityView truncates both lists, so they start with the rows that need attention.
func buildCapacityView(report *reconcile.Report, history *capacityHistory, now time.Time) capacityView {
	groups, pools := listCapacity(report)
	severityOrder := []severity{severityError, severityWarning, severitySuccess}
	slices.SortStableFunc(groups, func(a, b groupStatus) int {
		return cmp.Compare(slices.Index(severityOrder, a.Severity()), slices.Index(severityOrder, b.Severity()))
	})
	slices.SortStableFunc(pools, func(a, b poolStatus) int {
		return cmp.Or(
			cmp.Compare(boolToInt(b.IsStarved()), boolToInt(a.IsStarved())),
			cmp.Compare(b.Capacity.WaitingSlots, a.Capacity.WaitingSlots),
			cmp.Compare(b.computeUtilization(), a.computeUtilization()))
	})
	view := capacityView{Groups: takeFirst(groups, maxGroupRows), Pools: takeFirst(pools, maxPanelRows), HasMorePools: len(pools) > maxPanelRows}
	view.OmittedGroupCount = len(groups) - len(view.Groups)
	view.StarvedPoolCount = countStarvedPools(pools)
	chartDuration := history.selectChartDuration(now)
	view.ChartMinutes = int(chartDuration / time.Minute)
	for i, group := range view.Groups {
		view.Groups[i].Chart = newCapacityChart(history.listLevels(group.getSeriesKey(), now, chartDuration))
	}
	for i, pool := range view.Pools {
		view.Pools[i].Chart = newCapacityChart(history.listLevels(pool.getSeriesKey(), now, chartDuration))
	}
	return view
}

// formatScalingSteps describes each count and slot count that an applied write changed.
func formatScalingSteps(capacity reconcile.Capacity) []string {
	var steps []string
	for _, group := range capacity.Groups {
		if group.DesiredCount != group.Count {
			steps = append(steps, fmt.Sprintf("%s %d → %d", group.Group, group.Count, group.DesiredCount))
		}
	}
	if pool := capacity.Pool; pool != nil && pool.DesiredSlots != pool.Slots {
		steps = append(steps, fmt.Sprintf("slots %d → %d", pool.Slots, pool.DesiredSlots))
	}
	return steps
}
