package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

// maxResyncDelay is how long reloads may abort the paced resync before a full pass replaces it.
const maxResyncDelay = 15 * time.Minute

// runResyncs finds the drift that causes no event, until ctx is canceled. A paced read can
// be minutes old at its end, so a resync writes nothing: it queues the objects that need a pass.
func (w *worker) runResyncs(ctx context.Context) {
	for {
		w.mu.Lock()
		delay := time.Until(w.history.lastResyncAt.Add(w.service.Interval))
		w.mu.Unlock()
		if delay <= 0 && !w.runResync(ctx) {
			w.queue.Add(reconcile.AllObjects)
			delay = w.service.Interval
		}
		if !backoff.Sleep(ctx, delay) {
			return
		}
	}
}

// runResync returns false if a full pass is needed instead.
func (w *worker) runResync(ctx context.Context) bool {
	running, canBePaced := w.beginResync()
	if !canBePaced {
		return false
	}
	engine := w.revision.runtime.ResyncEngine
	pollCtx, stopPolling := context.WithCancel(ctx)
	var poller sync.WaitGroup
	poller.Go(func() { w.pollUnpacedKinds(pollCtx) })
	plan := reconcile.ComputePlan(running.state, engine.Observe(ctx, running.state, running.scope, running.options), running.options)
	stopPolling()
	poller.Wait()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.endPass(running)
	if ctx.Err() != nil {
		return true
	}
	w.history.recordResync(running.state.Now)
	outdated := w.listOutdatedKeys(running, plan)
	w.refreshReport(running, plan, outdated)
	w.service.Log.Debug("resync done", zap.Duration("took", w.history.resyncDuration), zap.Int("queued", len(outdated)))
	w.dispatchKeys(outdated)
	return true
}

func (w *worker) beginResync() (running *runningPass, canBePaced bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.history.resyncDueAt.IsZero() {
		w.history.resyncDueAt = time.Now()
	}
	w.history.scheduleUnwatchedResend()
	isFullPassRunning := w.fullPassStartedAt.After(w.history.lastFullPassAt)
	if !isFullPassRunning && (w.history.needsBulkResend() || time.Since(w.history.resyncDueAt) > maxResyncDelay) {
		return nil, false
	}
	return w.beginPass(reconcile.NewScope(reconcile.AllObjects)), true
}

// pollUnpacedKinds keeps the kinds outside Airflow on their interval while a resync takes longer.
func (w *worker) pollUnpacedKinds(ctx context.Context) {
	for backoff.Sleep(ctx, w.service.Interval) {
		for _, kind := range resource.Kinds {
			if kind.Info().Server != resource.ServerAirflow {
				w.queue.Add(kind.ID(""))
			}
		}
	}
}

// listOutdatedKeys returns the keys for which plan has a write, or disagrees with the merged report. It requires mu.
func (w *worker) listOutdatedKeys(running *runningPass, plan reconcile.Plan) reconcile.Scope {
	merged := w.history.mergedReport
	planned := &reconcile.Report{Changes: plan.Changes}
	keys := reconcile.Scope{}
	if !w.bulk.engine.DryRun {
		keys = reconcile.NewScope(plan.ListWrittenIDs()...)
	}
	for _, change := range slices.Concat(plan.Changes, merged.Changes) {
		plannedChange, _ := planned.Find(change.ID)
		mergedChange, _ := merged.Find(change.ID)
		if !running.newerScope.Contains(change.ID) && (plannedChange.State != mergedChange.State || plannedChange.Reason != mergedChange.Reason) {
			keys[change.ID] = true
		}
	}
	// Only a full pass prunes an object or its record, and clears an error or a released hold.
	needsFullPass := plan.WasRecordRestored || !maps.Equal(indexErrors(plan.Errors), indexErrors(merged.Errors)) ||
		!maps.EqualFunc(indexHoldExpiries(plan.Holds), indexHoldExpiries(running.options.Previous.Holds), time.Time.Equal)
	for key := range keys {
		change, isPlanned := planned.Find(key)
		needsFullPass = needsFullPass || !isPlanned || change.Undeclared
	}
	if needsFullPass {
		keys[reconcile.AllObjects] = true
	}
	return keys
}

// indexErrors omits the messages of read errors, which may differ between two requests to an unavailable server.
func indexErrors(passErrors []reconcile.PassError) map[reconcile.PassError]bool {
	index := map[reconcile.PassError]bool{}
	for _, passError := range passErrors {
		if passError.Kind != "" {
			passError.Message = ""
		}
		index[passError] = true
	}
	return index
}

// indexHoldExpiries discards the order of holds, which a merge of reports does not preserve.
func indexHoldExpiries(holds []reconcile.Hold) map[resource.ID]time.Time {
	expiries := map[resource.ID]time.Time{}
	for _, hold := range holds {
		expiries[hold.ID] = hold.Until
	}
	return expiries
}

// refreshReport updates the warnings, and the details of the objects that need no pass, such as the usage of a pool. It requires mu.
func (w *worker) refreshReport(running *runningPass, plan reconcile.Plan, outdated reconcile.Scope) {
	resync := &reconcile.Report{Time: plan.Time, Changes: plan.Changes, Warnings: slices.Compact(slices.Sorted(slices.Values(plan.Warnings)))}
	previous := w.history.mergedReport
	merged := *previous
	merged.Warnings = resync.Warnings
	merged.ResyncDuration = w.history.resyncDuration
	merged.Changes = slices.Clone(previous.Changes)
	for i, last := range merged.Changes {
		if change, found := resync.Find(last.ID); found && !outdated[last.ID] && !running.newerScope.Contains(last.ID) {
			merged.Changes[i] = change
		}
	}
	w.history.mergedReport = &merged
	resync.Changes = nil
	logPass(w.service.Log, previous, resync, &merged)
	w.notifyPassCompleted(resync, w.history.resyncDuration)
}
