package reconcile

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// applyLocks is the set of apply locks that one pass holds.
type applyLocks struct {
	// ctx is canceled if a lock is lost.
	ctx      context.Context
	releases []func()
	errs     map[resource.Server]error
	// waited is true if another process held one of the locks first.
	waited bool
}

// acquireLocks takes the locks in a fixed order, so that two processes cannot deadlock. A failure affects only its server.
func (e *Engine) acquireLocks(ctx context.Context, state *desired.State, servers []resource.Server) *applyLocks {
	locks := &applyLocks{ctx: ctx, errs: map[resource.Server]error{}}
	stores := listRecordStores(e.Handlers)
	for _, server := range slices.Sorted(slices.Values(servers)) {
		lockCtx, release, err := e.Coordinator.getServer(server).lock(locks.ctx, stores[server], NewRecordKey(state), func(holder string) {
			locks.waited = true
			e.reportProgress("waiting for the apply of " + holder)
		})
		if err != nil {
			locks.errs[server] = err
			continue
		}
		locks.ctx = lockCtx
		locks.releases = append(locks.releases, release)
	}
	return locks
}

func (l *applyLocks) release() {
	var releases sync.WaitGroup
	for _, release := range l.releases {
		releases.Go(release)
	}
	releases.Wait()
	l.releases = nil
}

// listServersToWrite returns the servers whose objects or records the plan changes.
func (p Plan) listServersToWrite(observed Observation) []resource.Server {
	if p.Refusal != "" {
		return nil
	}
	if len(p.PendingHolds) > 0 { // the end of a freeze writes the record, even if the pass does not read DAGs
		return slices.Collect(maps.Keys(observed.Records))
	}
	servers := slices.Collect(maps.Keys(p.OrderUpdates))
	for _, id := range p.ListWrittenIDs() {
		if server, found := observed.RecordServers[id.Kind]; found && p.WriteBlocks[id.Kind] == "" && !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers
}

// isObservationStale reports whether another apply may have written between the reads and the locks. Each one ends with a write of the record.
func (e *Engine) isObservationStale(state *desired.State, observed Observation, servers []resource.Server, locks *applyLocks) bool {
	stores := listRecordStores(e.Handlers)
	return locks.waited || slices.ContainsFunc(servers, func(server resource.Server) bool {
		if locks.errs[server] != nil {
			return false
		}
		return e.Coordinator.getServer(server).hasForeignUpdate(locks.ctx, stores[server], NewRecordKey(state), observed.Records[server].Serial)
	})
}
