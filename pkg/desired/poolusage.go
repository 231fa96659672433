package desired

import "cmp"

// PoolUsage is the pool of a generated task, and the slots that the task occupies in it.
type PoolUsage struct {
	DAG   string
	Task  string
	Pool  string
	Slots int
}

// ListPoolUsages returns an entry for each task of the generated DAGs.
func (s *State) ListPoolUsages() []PoolUsage {
	var usages []PoolUsage
	for _, dag := range s.generatedDAGs {
		for _, step := range dag.Steps {
			usages = append(usages, PoolUsage{
				DAG:   dag.Name,
				Task:  step.ID,
				Pool:  cmp.Or(step.Pool, step.Defaults.Pool, DefaultPool),
				Slots: *cmp.Or(step.PoolSlots, step.Defaults.PoolSlots, new(1)),
			})
		}
	}
	return usages
}
