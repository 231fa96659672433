package autoscale

import (
	"fmt"
	"strings"
)

// shortIDLength is the length of NOMAD_SHORT_ALLOC_ID, which is a prefix of the allocation's ID.
const shortIDLength = 8

// computeTaskLimit returns the lowest count of group that stops no allocation on which a task runs or may be starting.
func (o Observation) computeTaskLimit(group string, tasks TaskList) limit {
	liveCount := o.Job.Groups[group].Count
	if tasks.Err != nil {
		return limit{liveCount, "the running tasks could not be read"}
	}
	var highest limit
	for _, hostname := range tasks.Hostnames {
		allocation, allocationGroup, found := o.Job.findAllocation(hostname)
		switch {
		case !found:
			return limit{liveCount, fmt.Sprintf("a task runs on host %q, whose name contains no allocation ID of the job", hostname)}
		case allocationGroup == group && allocation.Status != AllocationEnded && allocation.Index >= highest.count:
			highest = limit{allocation.Index + 1, "a task runs on allocation " + allocation.shortID()}
		}
	}
	if tasks.QueuedCount > 0 && highest.count < liveCount {
		return limit{liveCount, "a queued task may be starting on any allocation"}
	}
	return highest
}

// findAllocation returns the allocation whose ID or short ID hostname contains.
func (j Job) findAllocation(hostname string) (allocation Allocation, group string, found bool) {
	hostname = strings.ToLower(hostname)
	for name, live := range j.Groups {
		for _, candidate := range live.Allocations {
			if strings.Contains(hostname, candidate.shortID()) {
				return candidate, name, true
			}
		}
	}
	return Allocation{}, "", false
}

func (a Allocation) shortID() string { return a.ID[:min(len(a.ID), shortIDLength)] }
