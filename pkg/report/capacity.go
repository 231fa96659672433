package report

import (
	"fmt"
	"strconv"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// formatCapacity returns one line for each scaling decision about an object.
func formatCapacity(capacity reconcile.Capacity) []detailLine {
	var lines []detailLine
	for _, group := range capacity.Groups {
		demand := strconv.Itoa(group.Demand)
		if group.Error != "" {
			demand = "unknown"
		}
		details := fmt.Sprintf("min %d, max %d, demand %s in %s, %d per allocation", group.Min, group.Max, demand, group.Source, group.PerAllocation)
		lines = append(lines, formatDecision("count of "+group.Group, group.Count, group.DesiredCount, details, group.Reason))
	}
	if pool := capacity.Pool; pool != nil && pool.Source != "" {
		healthy := strconv.Itoa(pool.HealthyCount)
		if pool.Error != "" {
			healthy = "unknown"
		}
		details := fmt.Sprintf("healthy allocations %s in group %s of %s, %d per allocation", healthy, pool.Group, pool.Source, pool.PerAllocation)
		lines = append(lines, formatDecision("slots", pool.Slots, pool.DesiredSlots, details, pool.Reason))
	}
	return lines
}

func formatDecision(name string, liveValue, desiredValue int, details, reason string) detailLine {
	sign := ""
	value := strconv.Itoa(liveValue)
	if desiredValue != liveValue {
		sign = "~"
		value += " -> " + strconv.Itoa(desiredValue)
	}
	return detailLine{sign, EscapeControlChars(fmt.Sprintf("%s: %s (%s); %s", name, value, details, reason))}
}
