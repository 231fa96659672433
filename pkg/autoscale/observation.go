package autoscale

// Observation is one read of a Unit, and the only input of the decisions.
type Observation struct {
	Unit Unit
	Job  Job
	// Pools has an entry for each name in Unit.ListPools.
	Pools map[string]Pool
	// Demands has an entry for each name in Unit.Groups.
	Demands map[string]Demand
}

// Job is the live state of a Nomad job.
type Job struct {
	// Err is why the job could not be read. The other fields are then zero.
	Err       error
	Exists    bool
	IsStopped bool
	// Revision is Nomad's JobModifyIndex.
	Revision uint64
	// IsRollingOut is true if a new version would disrupt a rollout or restart a failed one: a canary
	// awaits promotion, the deployment is paused, or an allocation runs an earlier version.
	IsRollingOut bool
	// HasFailedRollout is true if the deployment of the live version has failed.
	HasFailedRollout bool
	Groups           map[string]Group
}

// Group is the live state of a task group.
type Group struct {
	Count int
	// RevertedCount is the count of the preceding version if its rollout failed and Nomad reverted it, and otherwise 0.
	RevertedCount int
	Allocations   []Allocation
}

// Allocation is an allocation of a task group, which may have ended.
type Allocation struct {
	ID string
	// Index is the number in the allocation's name. A lower count stops the highest indexes first.
	Index  int
	Status AllocationStatus
}

// AllocationStatus is what an allocation contributes to the capacity of its group.
type AllocationStatus int

// The allocation statuses.
const (
	// AllocationEnded has the desired status "stop", or has failed. A lower count does not affect it.
	AllocationEnded AllocationStatus = iota
	// AllocationStarting is pending, unhealthy or a canary, or has not passed its first health check.
	AllocationStarting
	// AllocationRechecking ran before the current deployment, and may have been healthy. Every change
	// of a count discards the health of all allocations, and no earlier deployment shows that of this one.
	AllocationRechecking
	AllocationHealthy
)

// CountAllocations returns the number of allocations that have status.
func (g Group) CountAllocations(status AllocationStatus) int {
	count := 0
	for _, allocation := range g.Allocations {
		if allocation.Status == status {
			count++
		}
	}
	return count
}

// Pool is the live state of an Airflow pool.
type Pool struct {
	// Err is why the pool could not be read. The other fields are then zero.
	Err    error
	Exists bool
	// Slots is -1 if the pool is unlimited.
	Slots int
	// MinSlots is the lowest slot count that the server supports.
	MinSlots      int
	OccupiedSlots int
	WaitingSlots  int
	// DemandErr is why WaitingSlots, which excludes the tasks of paused DAGs if a group follows the pool, is unreliable.
	DemandErr error
}

// Demand is the load on the pool or queue that a group follows.
type Demand struct {
	// Err is why the demand could not be read. The other fields are then zero.
	Err error
	// Amount is in slots for a pool, and in tasks for a queue.
	Amount int
	// RecentCount is the highest count that the demand needed within scale_down_delay. It is nil
	// if the process keeps no Window, and so cannot lower a count that is within the bounds.
	RecentCount *int
	// Tasks is nil until it has been read, which only a decision with NeedsTasks requires.
	Tasks *TaskList
}

// TaskList has the queued and running tasks of a pool or queue.
type TaskList struct {
	Err         error
	QueuedCount int
	// Hostnames has the hostname of each running task.
	Hostnames []string
}
