// Package autoscale derives the counts of Nomad task groups from Airflow's demand, and the slots of
// Airflow pools from Nomad's allocations. Its functions are pure: they do no I/O and read no clock.
//
// Package capacity reads an Observation of each Unit, and the planner turns the decisions into writes.
package autoscale

import (
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Unit is one Nomad job and everything that scales with it. Units are read and decided independently of each other.
type Unit struct {
	// Job may be an undeclared job that a pool follows.
	Job *desired.Job
	// Groups has the settings of the job's autoscaled task groups, by name.
	Groups map[string]*desired.Autoscaling
	// Followers has the pools whose slots follow the job's allocations, by name.
	Followers map[string]*desired.SlotSource
	// IDs has the declared objects whose capacity an Observation of the unit describes.
	IDs []resource.ID
}

// ListUnits returns the units at state.Now, sorted by job.
func ListUnits(state *desired.State) []Unit {
	unitsByJob := map[string]*Unit{}
	getUnit := func(job *desired.Job) *Unit {
		if unitsByJob[job.Name] == nil {
			unitsByJob[job.Name] = &Unit{Job: job, Groups: map[string]*desired.Autoscaling{}, Followers: map[string]*desired.SlotSource{}}
		}
		return unitsByJob[job.Name]
	}
	for _, job := range state.Jobs {
		for group, count := range job.AllocationsAt(state.Now) {
			if count.Autoscaling != nil {
				getUnit(job).Groups[group] = count.Autoscaling
			}
		}
	}
	for name, pool := range state.Pools {
		if source := pool.SlotSourceAt(state.Now); source != nil {
			getUnit(source.Target).Followers[name] = source
		}
	}
	var units []Unit
	for _, name := range slices.Sorted(maps.Keys(unitsByJob)) {
		unit := *unitsByJob[name]
		if len(unit.Groups) > 0 {
			unit.IDs = append(unit.IDs, unit.JobID())
		}
		for _, pool := range unit.ListPools() {
			if state.Pools[pool] != nil {
				unit.IDs = append(unit.IDs, resource.KindPool.ID(pool))
			}
		}
		units = append(units, unit)
	}
	return units
}

// JobID returns the ID of the unit's job.
func (u Unit) JobID() resource.ID { return resource.KindJob.ID(u.Job.Name) }

// FollowsPool reports whether the count of a group follows the demand for a pool.
func (u Unit) FollowsPool(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(u.Groups)), func(settings *desired.Autoscaling) bool { return settings.Pool == name })
}

// ListPools returns the sorted names of the pools that follow the job, and of those that its groups follow.
func (u Unit) ListPools() []string {
	names := slices.Collect(maps.Keys(u.Followers))
	for _, settings := range u.Groups {
		if settings.Pool != "" {
			names = append(names, settings.Pool)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
