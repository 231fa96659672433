package autoscale_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/damper-ctl/damper/pkg/autoscale"
	"github.com/damper-ctl/damper/pkg/desired"
)

var (
	errRead  = errors.New("read failed")
	settings = desired.Autoscaling{Min: 1, Max: 10, Pool: "gpu", PerAllocation: 4, ScaleDownDelay: time.Minute}
)

// modifier changes the observation of newObservation.
type modifier func(*autoscale.Observation)

func formatAllocationID(index int) string {
	return fmt.Sprintf("a%07d-1111-2222-3333-444444444444", index)
}

// newObservation returns group "server" with count healthy allocations. Its demand has been constant for the whole delay, and no task runs.
func newObservation(count, demand int, modifiers ...modifier) autoscale.Observation {
	group := autoscale.Group{Count: count}
	for index := range count {
		group.Allocations = append(group.Allocations, autoscale.Allocation{ID: formatAllocationID(index), Index: index, Status: autoscale.AllocationHealthy})
	}
	observed := autoscale.Observation{
		Unit: autoscale.Unit{
			Job:       &desired.Job{Name: "inference", ID: "inference"},
			Groups:    map[string]*desired.Autoscaling{"server": new(settings)},
			Followers: map[string]*desired.SlotSource{},
		},
		Job:     autoscale.Job{Exists: true, Groups: map[string]autoscale.Group{"server": group}},
		Pools:   map[string]autoscale.Pool{},
		Demands: map[string]autoscale.Demand{"server": {Amount: demand, RecentCount: new(0), Tasks: &autoscale.TaskList{}}},
	}
	for _, modify := range modifiers {
		modify(&observed)
	}
	return observed
}

func withJob(modify func(*autoscale.Job)) modifier {
	return func(o *autoscale.Observation) { modify(&o.Job) }
}

func withDemand(modify func(*autoscale.Demand)) modifier {
	return func(o *autoscale.Observation) {
		demand := o.Demands["server"]
		modify(&demand)
		o.Demands["server"] = demand
	}
}

func withRecentCount(count *int) modifier {
	return withDemand(func(demand *autoscale.Demand) { demand.RecentCount = count })
}

func withTasks(tasks *autoscale.TaskList) modifier {
	return withDemand(func(demand *autoscale.Demand) { demand.Tasks = tasks })
}

func withHostnames(hostnames ...string) modifier {
	return withTasks(&autoscale.TaskList{Hostnames: hostnames})
}

func withStatuses(statuses ...autoscale.AllocationStatus) modifier {
	return func(o *autoscale.Observation) {
		for index, status := range statuses {
			o.Job.Groups["server"].Allocations[index].Status = status
		}
	}
}

// withFollower adds pool "gpu", which has 4 slots for each allocation.
func withFollower(pool autoscale.Pool) modifier {
	return func(o *autoscale.Observation) {
		o.Unit.Followers["gpu"] = &desired.SlotSource{Job: "inference", Group: "server", PerAllocation: 4}
		o.Pools["gpu"] = pool
	}
}

func withSlots(slots int) modifier { return withFollower(autoscale.Pool{Exists: true, Slots: slots}) }

var (
	withUnreadableJob    = withJob(func(job *autoscale.Job) { *job = autoscale.Job{Err: errRead} })
	withUnreadableDemand = withDemand(func(demand *autoscale.Demand) { *demand = autoscale.Demand{Err: errRead} })
	withRollout          = withJob(func(job *autoscale.Job) { job.IsRollingOut = true })
	withFailedRollout    = withJob(func(job *autoscale.Job) { job.HasFailedRollout = true })
)
