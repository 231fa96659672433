package reconcile

import (
	"maps"
	"sync"

	"github.com/damper-ctl/damper/pkg/resource"
)

// Coordinator lets the engines of one process run passes concurrently over the same configuration.
// The passes share the apply locks, and never write the same object.
type Coordinator struct {
	// pendingHoldsMutex is held while a pass applies pending holds.
	pendingHoldsMutex ioMutex

	mu           sync.Mutex
	servers      map[resource.Server]*sharedServer
	reservations map[*reservation]bool
}

// NewCoordinator returns a Coordinator without passes.
func NewCoordinator() *Coordinator {
	return &Coordinator{pendingHoldsMutex: newIOMutex(), servers: map[resource.Server]*sharedServer{}, reservations: map[*reservation]bool{}}
}

// reservation is the set of objects that one running pass writes. Coordinator.mu guards its fields.
type reservation struct {
	coordinator *Coordinator
	reserved    Scope
	// unavailable has the objects that another pass has reserved at any time since this one started,
	// so that its reads of them may be stale.
	unavailable Scope
}

// beginPass must precede the first read of a pass. The caller must call endPass.
func (c *Coordinator) beginPass() *reservation {
	c.mu.Lock()
	defer c.mu.Unlock()
	own := &reservation{coordinator: c, reserved: Scope{}, unavailable: Scope{}}
	for other := range c.reservations {
		maps.Copy(own.unavailable, other.reserved)
	}
	c.reservations[own] = true
	return own
}

// reserveObjects reserves the available objects of ids, and returns the others.
func (r *reservation) reserveObjects(ids []resource.ID) (conflicts Scope) {
	r.coordinator.mu.Lock()
	defer r.coordinator.mu.Unlock()
	conflicts = Scope{}
	for _, id := range ids {
		if r.unavailable[id] {
			conflicts[id] = true
			continue
		}
		r.reserved[id] = true
		for other := range r.coordinator.reservations {
			if other != r {
				other.unavailable[id] = true
			}
		}
	}
	return conflicts
}

func (r *reservation) endPass() {
	r.coordinator.mu.Lock()
	defer r.coordinator.mu.Unlock()
	delete(r.coordinator.reservations, r)
}

func (c *Coordinator) getServer(server resource.Server) *sharedServer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.servers[server] == nil {
		c.servers[server] = &sharedServer{leaseMutex: newIOMutex(), recordMutex: newIOMutex()}
	}
	return c.servers[server]
}

// ListWrittenIDs returns the objects that the plan writes, or whose records it writes. An ID may occur twice.
func (p Plan) ListWrittenIDs() []resource.ID {
	var ids []resource.ID
	for _, change := range p.Changes {
		if change.Action != ActionNone || change.RecordOutdated {
			ids = append(ids, change.ID)
		}
	}
	for _, update := range p.RecordUpdates {
		ids = append(ids, update.ID)
	}
	return ids
}
