package reconcile

import "slices"

// Capacity is the demand and the capacity of one object as of its last read, and the scaling decision about it.
type Capacity struct {
	// Groups has the autoscaled task groups of a job, sorted by name.
	Groups []GroupCapacity `json:"groups,omitempty"`
	// Pool is set for each declared pool that exists, and for each whose slots follow allocations.
	Pool *PoolCapacity `json:"pool,omitempty"`
	// IsScaling is true if a job is not healthy only because an earlier scaling step is still taking effect.
	IsScaling bool `json:"scaling,omitempty"`
}

// HasStep reports whether a desired count or the desired slots differ from the live ones.
func (c Capacity) HasStep() bool {
	return c.Pool != nil && c.Pool.DesiredSlots != c.Pool.Slots ||
		slices.ContainsFunc(c.Groups, func(g GroupCapacity) bool { return g.DesiredCount != g.Count })
}

func (c *Capacity) cancelStep(reason string) {
	if c.Pool != nil {
		c.Pool.DesiredSlots = c.Pool.Slots
		c.Pool.Reason = reason
	}
	for i, group := range c.Groups {
		if group.DesiredCount != group.Count {
			c.Groups[i].DesiredCount = group.Count
			c.Groups[i].Reason = reason
		}
	}
}

// GroupCapacity describes a task group whose count follows Airflow's demand.
type GroupCapacity struct {
	Group string `json:"group"`
	// Source is "pool/NAME" or "queue/NAME".
	Source string `json:"source"`
	// Demand is in slots for a pool, and in tasks for a queue.
	Demand        int `json:"demand"`
	PerAllocation int `json:"per_allocation"`
	Min           int `json:"min"`
	Max           int `json:"max"`
	// Count is the count before the pass, and DesiredCount the count after it. They differ if the pass has a scaling step.
	Count        int    `json:"count"`
	DesiredCount int    `json:"desired_count"`
	HealthyCount int    `json:"healthy"`
	Reason       string `json:"reason"`
	// Error is why the demand or the allocations could not be read. Demand is then unknown, and 0.
	Error string `json:"error,omitempty"`
}

// ExceedsMax reports whether Max allocations cannot serve the demand.
func (g GroupCapacity) ExceedsMax() bool { return g.Demand > g.Max*g.PerAllocation }

func (g GroupCapacity) isScaleDown() bool { return g.DesiredCount < g.Count }

// PoolCapacity describes the slots of a pool. -1 slots are unlimited.
type PoolCapacity struct {
	// Slots is the slot count before the pass. DesiredSlots differs from it only if Source is set.
	Slots        int `json:"slots"`
	DesiredSlots int `json:"desired_slots"`
	// OccupiedSlots are those of running and queued tasks, and of deferred ones if the pool counts them.
	OccupiedSlots int `json:"occupied_slots"`
	// WaitingSlots are those of scheduled tasks. Tasks of paused DAGs are excluded only if a task group follows the pool.
	WaitingSlots int `json:"waiting_slots"`

	// Source is the ID of the job whose allocations the slots follow. The remaining fields are zero without it.
	Source        string `json:"source,omitempty"`
	Group         string `json:"group,omitempty"`
	PerAllocation int    `json:"per_allocation,omitempty"`
	HealthyCount  int    `json:"healthy,omitempty"`
	Reason        string `json:"reason,omitempty"`
	// Error is why the allocations could not be read.
	Error string `json:"error,omitempty"`
}
