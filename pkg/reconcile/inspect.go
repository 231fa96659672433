package reconcile

import (
	"context"
	"slices"
	"sync"

	"github.com/damper-ctl/damper/pkg/desired"
)

// Inspection selects the objects of a snapshot for the reads that are too expensive to perform for every object in every pass.
type Inspection struct {
	// Writes has the creates and updates that no guard blocks, and those that only wait for ObjectState.WaitReason.
	Writes []ProposedWrite
	// HealthChecks has the selected objects if Options.CheckAllHealth is set, and is otherwise empty.
	HealthChecks []*ObjectState
	IsService    bool
}

// ProposedWrite is an object that a pass is about to create or update.
type ProposedWrite struct {
	Object *ObjectState
	Cause  Cause
}

// inspectObjects calls Snapshot.Inspect for each snapshot that has objects to inspect, concurrently.
func inspectObjects(ctx context.Context, state *desired.State, observed Observation, options Options) {
	inspections := make([]Inspection, len(observed.Snapshots))
	p := newPlanner(state, observed, options)
	for i, snapshot := range observed.Snapshots {
		if snapshot.Inspect != nil {
			inspections[i] = p.buildInspection(snapshot)
		}
	}
	var inspectors sync.WaitGroup
	for i, inspection := range inspections {
		if len(inspection.Writes)+len(inspection.HealthChecks) > 0 {
			inspectors.Go(func() { observed.Snapshots[i].Inspect(ctx, inspection) })
		}
	}
	inspectors.Wait()
}

func (p *planner) buildInspection(snapshot Snapshot) Inspection {
	inspection := Inspection{IsService: p.options.IsService}
	var candidates []*candidate
	for object := range allObjects([]Snapshot{snapshot}) {
		if object.Desired == nil || object.Err != nil || !p.isSelected(object.ID) {
			continue
		}
		if p.options.CheckAllHealth {
			inspection.HealthChecks = append(inspection.HealthChecks, object)
		}
		if mayDiffer(object) {
			candidates = append(candidates, p.proposeWrite(object))
		}
	}
	candidates = slices.DeleteFunc(candidates, func(c *candidate) bool {
		return c.MetadataOnly || c.Action != ActionCreate && c.Action != ActionUpdate
	})
	p.runGuards(writeGuards, candidates)
	for _, c := range candidates {
		if c.Action != ActionNone || c.State == StatePending && c.object.WaitReason != "" {
			inspection.Writes = append(inspection.Writes, ProposedWrite{Object: c.object, Cause: c.Cause})
		}
	}
	return inspection
}
