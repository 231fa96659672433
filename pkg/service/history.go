package service

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// An object with contestedRevertCount reverts within contestedWindow is contested.
// It is then reverted at most once in contestedRevertInterval.
const (
	contestedRevertCount    = 5
	contestedWindow         = 10 * time.Minute
	contestedRevertInterval = 2 * time.Minute
)

// unwatchedResendInterval is the time between two resends of all hidden values while edits to them cannot be detected.
const unwatchedResendInterval = time.Hour

// reconcileHistory is the state that is kept across reloads. One worker at a time uses it, under its mutex.
type reconcileHistory struct {
	// mergedReport and state, the configuration that it describes, are nil until the first pass has ended.
	mergedReport *reconcile.Report
	state        *desired.State

	// lastFullPassAt is the start of the last full pass that has ended, and lastResyncAt that of the last full pass or resync.
	lastFullPassAt, lastResyncAt time.Time
	resyncDuration               time.Duration
	// resyncDueAt is when the resync that has not ended yet was first due, or the zero time.
	resyncDueAt time.Time

	// queuedKeys are the keys that the previous worker did not process.
	queuedKeys reconcile.Scope

	revertTimes map[resource.ID][]time.Time
	// resendKeys are the keys whose hidden values must be sent again: initially all.
	resendKeys      reconcile.Scope
	lastResendAllAt time.Time
	// missesEdits is true if an edit of a hidden value would not be detected.
	missesEdits bool
	// secretHashes has the hash of each object's secrets as of the last pass that converged it.
	secretHashes map[resource.ID]string
}

func newReconcileHistory() *reconcileHistory {
	history := &reconcileHistory{secretHashes: map[resource.ID]string{}, revertTimes: map[resource.ID][]time.Time{}, resendKeys: reconcile.Scope{}}
	history.resendAll()
	return history
}

// mergePass adds the report of a pass to mergedReport, and drops the objects that the pass deleted.
func (h *reconcileHistory) mergePass(running *runningPass, pass *reconcile.Report) {
	merged := cmp.Or(h.mergedReport, &reconcile.Report{}).Merge(pass, running.scope)
	if running.newerReport != nil {
		environmentConflict := merged.EnvironmentConflict
		merged = merged.Merge(running.newerReport, running.newerScope)
		merged.EnvironmentConflict = environmentConflict
	}
	merged.Changes = slices.DeleteFunc(merged.Changes, func(c reconcile.Change) bool { return c.Applied && c.Action == reconcile.ActionDelete })
	merged.ResyncDuration = h.resyncDuration
	h.mergedReport = merged
}

// fillSkipped returns pass with the last known state of the objects that it skipped, so that a merge does not drop them.
func (h *reconcileHistory) fillSkipped(pass *reconcile.Report) *reconcile.Report {
	filled := *pass
	filled.Changes = slices.Clip(pass.Changes)
	for _, id := range pass.Skipped {
		if change, found := h.mergedReport.Find(id); found {
			filled.Changes = append(filled.Changes, change)
		}
	}
	slices.SortFunc(filled.Changes, func(a, b reconcile.Change) int { return a.ID.Compare(b.ID) })
	return &filled
}

func (h *reconcileHistory) recordResync(startedAt time.Time) {
	h.lastResyncAt = startedAt
	h.resyncDuration = time.Since(startedAt)
	h.resyncDueAt = time.Time{}
}

// takeResendKeys adds newKeys to the pending set, then removes and returns the keys that scope contains.
// isComplete is true if newKeys has every object whose hidden values may have been edited.
func (h *reconcileHistory) takeResendKeys(newKeys reconcile.Scope, isComplete bool, scope reconcile.Scope) reconcile.Scope {
	h.missesEdits = !isComplete
	h.scheduleUnwatchedResend()
	maps.Copy(h.resendKeys, newKeys)
	taken := reconcile.Scope{}
	for key := range h.resendKeys {
		if scope.Contains(key) {
			taken[key] = true
			delete(h.resendKeys, key)
		}
	}
	return taken
}

// restoreResendKeys returns to the pending set the keys that the pass could not resend.
func (h *reconcileHistory) restoreResendKeys(pass *reconcile.Report, options reconcile.Options) {
	for _, change := range pass.Changes {
		wasRequested := change.SecretRotated || options.Resend.Contains(change.ID)
		if wasRequested && !change.Applied && change.State != reconcile.StateInSync {
			h.resendKeys[change.ID] = true
		}
	}
	for _, id := range pass.Skipped {
		if options.Resend.Contains(id) {
			h.resendKeys[id] = true
		}
	}
	// The database may be restored from a backup during an outage, so a failed read always causes a resend.
	for _, passError := range pass.Errors {
		if passError.Kind != "" {
			h.resendKeys[passError.Kind.ID("")] = true
		}
	}
}

// recordSecretHashes omits a rotation that was not applied, so that the next pass detects it again.
func (h *reconcileHistory) recordSecretHashes(pass *reconcile.Report) {
	for _, change := range pass.Changes {
		isConverged := change.Applied || change.State == reconcile.StateInSync || change.State == reconcile.StateKept
		if change.SecretHash != "" && (isConverged || !change.SecretRotated) {
			h.secretHashes[change.ID] = change.SecretHash
		}
	}
}

// forgetPositions drops the generations of the previous configuration.
func (h *reconcileHistory) forgetPositions() {
	if h.mergedReport != nil {
		cleared := *h.mergedReport
		cleared.Positions = nil
		h.mergedReport = &cleared
	}
}

// resendAll makes the next full pass send all hidden values, as the first pass does.
func (h *reconcileHistory) resendAll() {
	h.resendKeys[reconcile.AllObjects] = true
	h.lastResendAllAt = time.Now()
	clear(h.secretHashes)
}

func (h *reconcileHistory) scheduleUnwatchedResend() {
	if time.Since(h.lastResendAllAt) >= unwatchedResendInterval {
		h.resendUnwatchedKinds()
	}
}

// resendUnwatchedKinds makes the next full pass send the hidden values whose edits are not detected.
func (h *reconcileHistory) resendUnwatchedKinds() {
	h.lastResendAllAt = time.Now()
	if h.missesEdits {
		h.resendKeys[reconcile.AllObjects] = true
	}
	for _, kind := range resource.ServerAirflow.Kinds() {
		if !kind.Info().IsAuditLogged && h.state != nil && h.state.CountDeclared(kind) > 0 {
			h.resendKeys[kind.ID("")] = true
		}
	}
}

// needsBulkResend reports whether the hidden values of a whole kind are due. A kind that cannot be read is left to its retries.
func (h *reconcileHistory) needsBulkResend() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(h.resendKeys)), func(key resource.ID) bool {
		return key == reconcile.AllObjects || key.Name == "" && !h.mergedReport.HasReadError(key.Kind)
	})
}

func (h *reconcileHistory) recordReverts(pass *reconcile.Report) {
	for _, change := range pass.Changes {
		if change.Applied && change.Cause == reconcile.CauseDrift {
			h.revertTimes[change.ID] = append(h.revertTimes[change.ID], pass.Time)
		}
	}
}

// computeNextReverts returns the earliest time of the next revert of each contested object, and drops expired reverts.
func (h *reconcileHistory) computeNextReverts(now time.Time) map[resource.ID]time.Time {
	nextRevertAt := map[resource.ID]time.Time{}
	for id, times := range h.revertTimes {
		recent := slices.DeleteFunc(times, func(t time.Time) bool { return now.Sub(t) > contestedWindow })
		if len(recent) == 0 {
			delete(h.revertTimes, id)
			continue
		}
		h.revertTimes[id] = recent
		if len(recent) >= contestedRevertCount {
			nextRevertAt[id] = recent[len(recent)-1].Add(contestedRevertInterval)
		}
	}
	return nextRevertAt
}
