package service

import (
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/schedule"
)

const (
	// firstHealthCheckDelay is the delay between an asynchronous write and the first poll of its health.
	firstHealthCheckDelay = 150 * time.Millisecond
	// pendingPollInterval is the delay between polls of a pending object, such as a job during a rollout.
	pendingPollInterval = 3 * time.Second
)

// requeueFailures enqueues failed reads and writes with backoff, and resets the backoff of the other keys in scope.
func (w *worker) requeueFailures(pass *reconcile.Report, scope reconcile.Scope) {
	failed := reconcile.NewScope(pass.SelectIDs(func(c *reconcile.Change) bool {
		return c.ReadFailed || c.State == reconcile.StateFailed && c.Action != reconcile.ActionNone && !c.Applied
	})...)
	for _, passError := range pass.Errors {
		if passError.Kind != "" {
			failed[passError.Kind.ID("")] = true
		}
	}
	for key := range scope {
		if !failed[key] {
			w.queue.Forget(key)
		}
	}
	for key := range failed {
		w.queue.AddRateLimited(key)
	}
}

// requeuePending enqueues the objects whose state will change without an event.
func (w *worker) requeuePending(state *desired.State, pass *reconcile.Report) {
	if slices.ContainsFunc(w.history.mergedReport.Holds, func(h reconcile.Hold) bool { return h.Pause && h.Until.After(state.Now) }) {
		w.queue.AddAfter(resource.KindDAG.ID(""), pendingPollInterval) // a DAG that is deployed during a freeze causes no event
	}
	nextRevertAt := w.history.computeNextReverts(state.Now)
	for _, change := range pass.Changes {
		switch {
		case change.Requeue && change.Applied:
			w.queue.AddAfter(change.ID, firstHealthCheckDelay)
		case change.Requeue && (change.Exists || change.ID.Kind != resource.KindDAG): // a watcher detects new DAGs with fewer requests
			w.queue.AddAfter(change.ID, pendingPollInterval)
		case change.State == reconcile.StateContested:
			w.queue.AddAfter(change.ID, time.Until(nextRevertAt[change.ID]))
		case change.State == reconcile.StatePaused && !change.Edit.Scheduler && state.ManualPause() != desired.Forever:
			w.queue.AddAfter(change.ID, time.Until(change.Edit.At.Add(time.Duration(state.ManualPause()))))
		}
	}
}

// scheduleFullPass runs after every pass, because the queue keeps only the earliest due time of a key.
func (w *worker) scheduleFullPass() {
	next := w.revision.state.At(w.fullPassStartedAt).NextWindowTransition()
	if w.revision.runtime.ResyncEngine == nil {
		next = schedule.Earliest(next, w.fullPassStartedAt.Add(w.service.Interval))
	}
	hasOrphans := slices.ContainsFunc(w.history.mergedReport.Changes, func(c reconcile.Change) bool { return c.Undeclared })
	hasDeferredWork := w.revision.state.Prune && hasOrphans || w.history.mergedReport.HasPendingChanges()
	if hasDeferredWork && w.fullPassStartedAt.Before(w.pruneAllowedAt()) {
		next = schedule.Earliest(next, w.pruneAllowedAt())
	}
	for _, hold := range w.history.mergedReport.Holds {
		if hold.Until.After(w.fullPassStartedAt) {
			next = schedule.Earliest(next, hold.Until)
		}
	}
	if !next.IsZero() {
		w.queue.AddAfter(reconcile.AllObjects, time.Until(next))
	}
}
