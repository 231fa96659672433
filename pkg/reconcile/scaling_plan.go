package reconcile

import (
	"cmp"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/autoscale"
	"github.com/damper-ctl/damper/pkg/resource"
)

// planScaling adds the scaling decisions to the changes. It runs after the guards, and gives a step only to an object that
// none has blocked. A step leaves the state and the cause of the comparison alone, because that ignores scaled values.
func (p *planner) planScaling() {
	if len(p.observed.Units) == 0 {
		return
	}
	candidates := map[resource.ID]*candidate{}
	for _, c := range p.writes {
		candidates[c.ID] = c
	}
	for _, unit := range p.observed.Units {
		job := candidates[unit.Unit.JobID()]
		if job != nil && len(unit.Unit.Groups) > 0 {
			p.planCounts(job, unit)
		}
		for _, name := range unit.Unit.ListPools() {
			pool := candidates[resource.KindPool.ID(name)]
			if pool == nil {
				continue
			}
			if live := unit.Pools[name]; live.Exists && pool.Capacity.Pool != nil && unit.Unit.FollowsPool(name) {
				pool.Capacity.Pool = new(*pool.Capacity.Pool)
				pool.Capacity.Pool.OccupiedSlots = live.OccupiedSlots
				pool.Capacity.Pool.WaitingSlots = live.WaitingSlots
			}
			if unit.Unit.Followers[name] != nil {
				p.planSlots(pool, unit, p.isJobWritable(unit.Unit.JobID(), job))
			}
			if job != nil && pool.Action == ActionScale && pool.Capacity.Pool.DesiredSlots < pool.Capacity.Pool.Slots {
				job.Requeue = true // its scale-down waits for this step
			}
		}
	}
}

// isJobWritable reports whether no guard blocks a job. job is nil if the job is outside the scope of this pass.
func (p *planner) isJobWritable(id resource.ID, job *candidate) bool {
	if job != nil {
		return !job.isBlocked()
	}
	previous, _ := p.options.Previous.Find(id)
	return previous.BlockedBy == ""
}

func (p *planner) planCounts(c *candidate, unit autoscale.Observation) {
	for _, name := range slices.Sorted(maps.Keys(unit.Unit.Groups)) {
		settings := unit.Unit.Groups[name]
		live := unit.Job.Groups[name]
		decision := unit.DecideCount(name)
		if c.isBlocked() && decision.TargetCount < live.Count { // the slots do not shrink for this scale-down
			decision.Reason = describeBlockedStep(c)
		}
		c.Capacity.Groups = append(c.Capacity.Groups, GroupCapacity{
			Group: name, Source: settings.Source().String(), Demand: unit.Demands[name].Amount,
			PerAllocation: settings.PerAllocation, Min: settings.Min, Max: settings.Max,
			Count: live.Count, DesiredCount: decision.Count, HealthyCount: live.CountAllocations(autoscale.AllocationHealthy),
			Reason: p.redactCapacityText(c, decision.Reason), Error: p.addCapacityWarning(c, "the count of group "+name+" is kept", decision.Err),
		})
	}
	previous, _ := p.options.Previous.Find(c.ID)
	switch {
	case !c.Capacity.HasStep():
	case !p.options.IsService && previous.Applied && previous.Capacity.HasStep():
		c.Capacity.cancelStep("--once makes one scaling step")
	case unit.Job.Revision != c.Revision:
		c.Capacity.cancelStep("the job changed during the read")
		c.Requeue = true
	default:
		p.proposeStep(c)
	}
}

func (p *planner) planSlots(c *candidate, unit autoscale.Observation, isJobWritable bool) {
	source := unit.Unit.Followers[c.ID.Name]
	decision := unit.DecideSlots(c.ID.Name, isJobWritable)
	pool := *cmp.Or(c.Capacity.Pool, &PoolCapacity{})
	if unit.Pools[c.ID.Name].Err == nil {
		pool.Slots = unit.Pools[c.ID.Name].Slots
		pool.DesiredSlots = decision.Slots
	}
	pool.Source = unit.Unit.JobID().String()
	pool.Group = source.Group
	pool.PerAllocation = source.PerAllocation
	pool.HealthyCount = unit.Job.Groups[source.Group].CountAllocations(autoscale.AllocationHealthy)
	pool.Reason = decision.Reason
	pool.Error = p.addCapacityWarning(c, "the slots are kept", decision.Err)
	c.Capacity.Pool = &pool
	switch {
	case !c.Capacity.HasStep():
	case c.sendsValues(): // that write includes the slots
		c.Notes = slices.DeleteFunc(c.Notes, func(note string) bool { return note == noVisibleDifferenceNote })
	default:
		p.proposeStep(c)
	}
}

// proposeStep makes the step in c.Capacity the write of c, or cancels it.
func (p *planner) proposeStep(c *candidate) {
	switch {
	case c.isBlocked():
		c.Capacity.cancelStep(describeBlockedStep(c))
	case p.plan.EnvironmentConflict != "":
		c.Capacity.cancelStep("no scaling step while another environment manages a declared object")
	case c.Action != ActionNone:
		c.Capacity.cancelStep("the scaling step follows the planned write")
		c.Requeue = true
	default:
		c.Action = ActionScale
		c.Cause = CauseAutoscale
		c.NeedsHealthCheck = c.NeedsHealthCheck && c.Health.Level != HealthFailed // a step does not clear a failure
	}
}

func describeBlockedStep(c *candidate) string {
	return "no scaling step while the object is " + string(c.State)
}

// addCapacityWarning returns the redacted text of err, or "" if err is nil.
func (p *planner) addCapacityWarning(c *candidate, consequence string, err error) string {
	if err == nil {
		return ""
	}
	message := p.redactCapacityText(c, err.Error())
	c.Warnings = append(slices.Clip(c.Warnings), consequence+": "+message)
	return message
}

func (p *planner) redactCapacityText(c *candidate, text string) string {
	return newRedactor(c.object.Desired, p.secrets).redactText(text)
}
