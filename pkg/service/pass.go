package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// runningPass is a pass or a resync that has not ended.
type runningPass struct {
	scope   reconcile.Scope
	state   *desired.State
	options reconcile.Options
	// precedesOrdering is true if the revision's first pass had not ended at the start.
	precedesOrdering bool
	// newerReport is the merged report of the passes that started later and have ended, over newerScope. It may be nil.
	newerReport *reconcile.Report
	newerScope  reconcile.Scope
}

// runPass runs one pass on the lane own. An object that the lane other was writing is queued there, behind that write.
func (w *worker) runPass(ctx context.Context, own, other *lane, scope reconcile.Scope) {
	var resendKeys reconcile.Scope
	isComplete := false
	if take := w.revision.runtime.TakeResendKeys; take != nil {
		resendKeys, isComplete = take(ctx, scope)
	}
	w.mu.Lock()
	running := w.beginPass(scope)
	running.options.Resend = w.history.takeResendKeys(resendKeys, isComplete, scope)
	if running.precedesOrdering && own == &w.bulk { // the revision's first pass
		running.options.Baseline = running.options.Previous
		running.options.Previous = nil
		running.options.NextRevertAt = nil
	}
	if scope[reconcile.AllObjects] {
		w.fullPassStartedAt = running.state.Now
	}
	w.mu.Unlock()

	pass := w.runEngine(ctx, own.engine, running)

	w.mu.Lock()
	defer w.mu.Unlock()
	if pass == nil {
		w.endPass(running)
		maps.Copy(w.history.resendKeys, running.options.Resend)
		own.queue.AddAll(slices.Collect(maps.Keys(scope)))
		return
	}
	w.recordPass(running, pass)
	w.publishPass(running, pass)
	other.queue.AddAll(pass.Skipped)
	w.requeueFailures(pass, scope)
	w.requeuePending(running.state, pass)
	if w.unordered == nil {
		w.scheduleFullPass()
	}
}

// runEngine returns nil if the worker stops while the pass is still reading, so that a reload does not wait for that.
func (w *worker) runEngine(ctx context.Context, engine reconcile.Engine, running *runningPass) *reconcile.Report {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	commit := sync.OnceValue(w.onStop(cancel))
	engine.Review = func(reconcile.Plan) error {
		if !commit() {
			return context.Canceled
		}
		return nil
	}
	pass := engine.RunOnce(ctx, running.state, running.scope, running.options)
	if !commit() {
		return nil
	}
	return pass
}

// beginPass requires mu. The caller must call endPass.
func (w *worker) beginPass(scope reconcile.Scope) *runningPass {
	now := time.Now()
	transition := w.revision.state.At(w.history.lastFullPassAt).NextWindowTransition()
	options := w.service.Options
	options.IsService = true
	options.RotationKey = w.revision.runtime.RotationKey
	options.SecretHashes = maps.Clone(w.history.secretHashes)
	options.ConfigEdited = w.revision.isReload
	options.ConfigUnstable = now.Before(w.pruneAllowedAt()) || w.revision.outdated.Load()
	options.Previous = w.history.mergedReport
	options.WindowTransition = !transition.IsZero() && !transition.After(now)
	options.NextRevertAt = w.history.computeNextReverts(now)
	running := &runningPass{scope: scope, state: w.revision.state.At(now), options: options, precedesOrdering: w.unordered != nil, newerScope: reconcile.Scope{}}
	w.runningPasses = append(w.runningPasses, running)
	return running
}

// endPass returns the running passes that started earlier. It requires mu.
func (w *worker) endPass(running *runningPass) []*runningPass {
	index := slices.Index(w.runningPasses, running)
	w.runningPasses = slices.Delete(w.runningPasses, index, index+1)
	return w.runningPasses[:index]
}

// recordPass updates the history, except for its merged report. It requires mu.
func (w *worker) recordPass(running *runningPass, pass *reconcile.Report) {
	w.history.restoreResendKeys(pass, running.options)
	w.history.recordSecretHashes(pass)
	if running.options.Previous == nil {
		w.history.forgetPositions()
		w.history.state = w.revision.state
		w.unordered = nil
	} else {
		w.history.recordReverts(pass)
		if running.precedesOrdering && w.unordered == nil {
			pass.Positions = nil // they are those of the previous revision
		}
	}
	if pass.WasRecordRestored {
		w.history.resendAll()
		w.queue.Add(reconcile.AllObjects)
	}
	if running.scope[reconcile.AllObjects] {
		w.history.lastFullPassAt = running.state.Now
		w.history.recordResync(running.state.Now)
	}
}

// publishPass merges the report, and passes it to the log and the observers. It requires mu.
func (w *worker) publishPass(running *runningPass, pass *reconcile.Report) {
	previous := w.history.mergedReport
	reported := running.retainPruneResults(pass, previous)
	filled := w.history.fillSkipped(reported)
	w.history.mergePass(running, filled)
	for _, earlier := range w.endPass(running) {
		earlier.newerReport = cmp.Or(earlier.newerReport, &reconcile.Report{}).Merge(filled, running.scope)
		earlier.newerReport.Positions = nil
		maps.Copy(earlier.newerScope, running.scope)
	}
	logPass(w.service.Log, previous, running.omitOutdated(reported), w.history.mergedReport)
	w.notifyPassCompleted(pass, time.Since(running.state.Now))
}

// retainPruneResults returns pass with the results that previous has for its orphans, unless
// pass could decide about them itself. Otherwise any event would clear the failure of a refused delete.
func (r *runningPass) retainPruneResults(pass, previous *reconcile.Report) *reconcile.Report {
	if r.scope[reconcile.AllObjects] || r.options.ConfigUnstable {
		return pass
	}
	retained := *pass
	retained.Changes = slices.Clone(pass.Changes)
	for i, change := range pass.Changes {
		last, _ := previous.Find(change.ID)
		if change.State == reconcile.StateUndeclared && last.Undeclared && last.State != reconcile.StateHeld {
			retained.Changes[i] = last
		}
	}
	return &retained
}

// omitOutdated returns pass without the objects that it only read, and that a newer pass has reported.
func (r *runningPass) omitOutdated(pass *reconcile.Report) *reconcile.Report {
	if r.newerReport == nil {
		return pass
	}
	current := *pass
	current.Changes = slices.DeleteFunc(slices.Clone(pass.Changes), func(c reconcile.Change) bool {
		return c.Action == reconcile.ActionNone && r.newerScope.Contains(c.ID)
	})
	return &current
}

func (w *worker) notifyPassCompleted(pass *reconcile.Report, duration time.Duration) {
	for _, observer := range w.service.Observers {
		observer.OnPassCompleted(pass, w.history.mergedReport, duration)
	}
}
