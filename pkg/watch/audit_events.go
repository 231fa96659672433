package watch

import (
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

// A write may commit after its event is visible, so its key is requeued. For an HTTP request that is at the next poll.
// The CLI logs first and then checks the database schema, which takes many seconds on a busy host.
var (
	httpRequeueDelays = []time.Duration{auditPollInterval / 2}
	cliRequeueDelays  = []time.Duration{2 * time.Second, 8 * time.Second, 30 * time.Second}
)

// handleEventLocked schedules the keys that event affects. It requires AuditLogState.mu.
func (w AuditLogWatcher) handleEventLocked(event airflow.Event) {
	if event.Kind == "" {
		return
	}
	state := w.AuditLogState
	kind := resource.Kind(event.Kind)
	for _, name := range event.Names {
		if _, isExpected := state.expectedWrites[kind.ID(name)]; isExpected {
			w.Accounts.LearnFromExpectedWrite(event)
		}
	}
	isOwnAccount := w.Accounts.IsOwnEvent(event)
	requeueDelays := httpRequeueDelays
	if event.Channel == airflow.ChannelCLI {
		requeueDelays = cliRequeueDelays
	}
	maxCommitLag := slices.Max(requeueDelays)

	if len(event.Names) == 0 && kind == resource.KindVariable && (len(event.MaskedNames) == 0 || mayNameRecord(event, store.HoldTable)) {
		// The variable may be a hold of any object.
		state.holdCache.Invalidate(maxCommitLag)
		state.scheduleKeyLocked(reconcile.AllObjects, requeueDelays, false)
	}
	mayBeOwnWrite := len(state.expectedWrites) > 0 || mayNameRecord(event, store.LockTable) || mayNameRecord(event, store.ApplyTable)
	if len(event.Names) == 0 && (!isOwnAccount || !mayBeOwnWrite) {
		state.scheduleKeyLocked(kind.ID(""), requeueDelays, !isOwnAccount)
	}
	for _, name := range event.Names {
		id := kind.ID(name)
		holdName, isHold := store.ParseAirflowVariableKey(store.HoldTable, name)
		_, isRelease := store.ParseAirflowVariableKey(store.ReleaseTable, name)
		_, isExpected := state.expectedWrites[id]
		switch {
		case isHold && kind == resource.KindVariable:
			state.holdCache.Invalidate(maxCommitLag)
			key := getHoldQueueKey(holdName)
			if key.Kind == resource.KindPool && len(w.State.Pools) == 0 {
				key = reconcile.AllObjects // the hold may resize a pool, and a pass over pools alone would read no holds
			}
			state.scheduleKeyLocked(key, requeueDelays, false)
		case isRelease && kind == resource.KindVariable:
			state.scheduleKeyLocked(resource.KindDAG.ID(""), requeueDelays, false)
		case isOwnAccount && isExpected:
			delete(state.expectedWrites, id)
		case w.State.MayDeclare(id):
			// Requeue id after another replica's write, but do not resend secrets: two replicas would trigger each other indefinitely.
			state.scheduleKeyLocked(id, requeueDelays, !isOwnAccount)
		}
	}
}

func mayNameRecord(event airflow.Event, table string) bool {
	return slices.ContainsFunc(event.MaskedNames, func(name string) bool { return store.MayBeAirflowRecord(table, name) })
}

// scheduleKeyLocked schedules key immediately, and again after each delay. It requires mu.
func (s *AuditLogState) scheduleKeyLocked(key resource.ID, delays []time.Duration, needsResend bool) {
	s.scheduledKeys = append(s.scheduledKeys, scheduledKey{key: key})
	for _, delay := range delays {
		s.scheduledKeys = append(s.scheduledKeys, scheduledKey{key: key, dueAt: time.Now().Add(delay), needsResend: needsResend})
	}
}

// getHoldQueueKey returns the narrowest queue key that contains every object that the hold matches.
func getHoldQueueKey(holdName string) resource.ID {
	id, err := resource.ParseID(holdName)
	switch {
	case err != nil, resource.IsGlob(string(id.Kind)):
		return reconcile.AllObjects
	case resource.IsGlob(id.Name), id.SelectsByTag():
		return id.Kind.ID("")
	}
	return id
}
