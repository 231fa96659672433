package reconcile

import (
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/resource"
)

// LegacyService is the content of the format 1 `service` and `applied` records, which ordered writes by time.
type LegacyService struct {
	Digest   string
	LoadedAt time.Time
	// NewerWrites contains the objects to which another configuration made a write without a marker after LoadedAt.
	NewerWrites Scope
}

// migrateLegacyService reports whether a newer configuration was applied after a service of an earlier release
// loaded this one. If so, it registers the service as older, and adds a claim for the newer one if record has none.
func (p *planner) migrateLegacyService(server resource.Server, record *ApplyRecord) bool {
	legacy := record.LegacyService
	isSuperseded := func(object *ObjectState) bool {
		return legacy.NewerWrites[object.ID] || slices.ContainsFunc([]*Marker{object.Marker, object.PendingMarker}, func(marker *Marker) bool {
			return marker != nil && marker.Owner == p.owner && marker.RevisedAt.After(legacy.LoadedAt)
		})
	}
	update := OrderUpdate{Service: &ServiceRegistration{Config: newConfigID(p.state)}}
	if len(record.Claims) == 0 {
		if !slices.ContainsFunc(slices.Collect(allObjects(p.observed.Snapshots)), isSuperseded) {
			return false
		}
		declarations := p.digestDeclarations(server, func(object *ObjectState) bool { return !isSuperseded(object) })
		update.Claim = &Claim{Generation: record.Generation + 1, Declarations: declarations}
		record.Claims = []Claim{*update.Claim}
	}
	p.plan.OrderUpdates[server] = update
	return true
}
