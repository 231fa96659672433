package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// Apply performs the writes of a plan, to objects and to damper's own records. observed is the
// plan's input: the secrets to redact from errors come from there, because a plan has none.
//
// If the plan has pending holds, Apply writes only those, and the report has only their errors.
func (e *Engine) Apply(ctx context.Context, state *desired.State, observed Observation, plan Plan) *Report {
	if plan.Refusal != "" {
		return plan.newRefusedReport()
	}
	e = e.withCoordinator()
	if len(plan.PendingHolds) > 0 {
		e.Coordinator.pendingHoldsMutex.Lock()
		defer e.Coordinator.pendingHoldsMutex.Unlock()
		return &Report{Owner: plan.Owner, Time: plan.Time, Errors: applyPendingHolds(ctx, state, observed, plan.PendingHolds)}
	}
	report := plan.newReport()
	plan.Changes = nil // the report has a copy, and the writes may take long enough for both to add to the peak memory
	a := &applier{
		engine: e, state: state, observed: observed, plan: plan, report: report,
		secrets:     secret.NewRedactor(state.Secrets...),
		writeBlocks: map[resource.Kind]string{},
		objectsByID: sync.OnceValue(observed.indexObjects),
	}
	maps.Copy(a.writeBlocks, plan.WriteBlocks)
	for server, err := range observed.lockErrors {
		a.blockServer(server, err)
	}
	a.storeRecordsBeforeWrites(ctx)
	a.writeRecords(ctx)
	a.writeObjects(ctx)
	a.storeRecordsAfterWrites(ctx)
	return a.report
}

func (p Plan) newRefusedReport() *Report {
	report := p.newReport()
	report.IsRefused = true
	for line := range strings.SplitSeq(p.Refusal, "\n") {
		report.Errors = append(report.Errors, PassError{Message: line})
	}
	for i := range report.Changes {
		if change := &report.Changes[i]; change.Action == ActionResend {
			change.cancelWrite(change.State, change.Reason)
		} else if change.Action != ActionNone {
			change.State = StateFailed
			change.Reason = "not written: the apply was refused"
		}
	}
	return report
}

// applyPendingHolds calls ApplyPending on each store that has one of the holds.
func applyPendingHolds(ctx context.Context, state *desired.State, observed Observation, ids []resource.ID) []PassError {
	var errs []PassError
	for store, holds := range observed.holdsByStore {
		if !slices.ContainsFunc(holds, func(h Hold) bool { return h.Pending && slices.Contains(ids, h.ID) }) {
			continue
		}
		if err := store.ApplyPending(ctx, state); err != nil {
			errs = append(errs, PassError{Message: err.Error()})
		}
	}
	return errs
}

// applier has the state of one Apply.
type applier struct {
	engine      *Engine
	state       *desired.State
	observed    Observation
	plan        Plan
	secrets     secret.Redactor
	writeBlocks map[resource.Kind]string
	objectsByID func() map[resource.ID]*ObjectState

	// warningsMutex guards report.Warnings. Each change belongs to one batch, and needs no lock.
	warningsMutex sync.Mutex
	report        *Report
}

// writeRecords updates outdated records. A failure is only a warning, because the next pass observes the same facts.
func (a *applier) writeRecords(ctx context.Context) {
	for _, handler := range a.engine.Handlers {
		writer, ok := handler.Writer.(RecordWriter)
		if !ok || a.writeBlocks[handler.Kind] != "" {
			continue
		}
		ids := a.report.SelectIDs(func(c *Change) bool { return c.ID.Kind == handler.Kind && c.RecordOutdated })
		for _, err := range writer.WriteRecords(ctx, ids) {
			if err != nil {
				a.addWarning(err.Error())
			}
		}
	}
}

func (a *applier) writeObjects(ctx context.Context) {
	batches := a.groupIntoBatches()
	for _, stage := range listWriteStages() {
		stage = slices.DeleteFunc(stage, func(key batchKey) bool { return len(batches[key]) == 0 })
		if len(stage) == 0 {
			continue
		}
		missing := a.report.FailedPrerequisites()
		var writers sync.WaitGroup
		for _, key := range stage {
			writers.Go(func() { a.writeBatch(ctx, key, batches[key], missing) })
		}
		writers.Wait()
	}
}

// groupIntoBatches also fails the writes whose preconditions are not met.
func (a *applier) groupIntoBatches() map[batchKey][]*Change {
	batches := map[batchKey][]*Change{}
	for i := range a.report.Changes {
		change := &a.report.Changes[i]
		blockReason := a.writeBlocks[change.ID.Kind]
		switch {
		case change.Action == ActionNone:
		case blockReason != "":
			a.markFailed(change, errors.New(blockReason))
		case change.sendsValues() && len(change.UnresolvedReferences) > 0:
			a.markFailed(change, fmt.Errorf("%s is unset or empty, so nothing was written", strings.Join(change.UnresolvedReferences, ", ")))
		default:
			key := newBatchKey(change)
			batches[key] = append(batches[key], change)
		}
	}
	return batches
}

func (a *applier) writeBatch(ctx context.Context, key batchKey, batch []*Change, missingPrerequisites []resource.ID) {
	if len(missingPrerequisites) > 0 && batch[0].needsPrerequisites() {
		for _, change := range batch {
			change.waitForPrerequisite(missingPrerequisites[0])
		}
		return
	}
	handler := a.engine.findHandler(key.kind)
	if key.isDelete {
		batch = a.confirmDeletes(ctx, handler.Reader, batch)
	}
	batch = a.confirmScaleDowns(ctx, batch)
	if len(batch) == 0 {
		return
	}
	changes := make([]Change, len(batch))
	for i, change := range batch {
		changes[i] = *change
	}
	a.engine.reportProgress(fmt.Sprintf("writing %ss: %d", key.kind, len(batch)))
	for i, err := range handler.Writer.Write(ctx, a.state, changes) {
		if err != nil {
			a.markFailed(batch[i], err)
		} else {
			batch[i].markApplied()
		}
	}
	if key.isUnpause && handler.Holds != nil {
		a.refreezeDAGs(ctx, handler.Holds, batch)
	}
}

// refreezeDAGs undoes the unpauses that raced with the start of a freeze.
func (a *applier) refreezeDAGs(ctx context.Context, holds HoldStore, unpauses []*Change) {
	unpauses = slices.DeleteFunc(slices.Clone(unpauses), func(c *Change) bool { return !c.Applied })
	if len(unpauses) == 0 {
		return
	}
	var dagIDs []string
	for _, change := range unpauses {
		dagIDs = append(dagIDs, change.ID.Name)
	}
	holdByDAG, err := holds.RefreezeDAGs(ctx, dagIDs)
	if err != nil {
		a.addWarning("check for a freeze that started during the unpauses: " + err.Error())
	}
	for _, change := range unpauses {
		if hold, isFrozen := holdByDAG[change.ID.Name]; isFrozen {
			change.Applied = false
			change.cancelWrite(StateHeld, hold.String())
		}
	}
}

// confirmDeletes reads the objects again, and returns those that are unchanged since the plan, and still unused.
func (a *applier) confirmDeletes(ctx context.Context, reader Reader, batch []*Change) []*Change {
	scope := Scope{}
	for _, change := range batch {
		scope[change.ID] = true
	}
	snapshot, err := reader.Read(ctx, a.state, scope)
	a.observed.getRecord(batch[0].ID.Kind).restoreErasedMarkers(snapshot)
	current := Observation{Snapshots: []Snapshot{snapshot}}.indexObjects()
	var confirmed []*Change
	for _, change := range batch {
		object := current[change.ID]
		switch {
		case err != nil:
			a.markFailed(change, fmt.Errorf("check again before the delete: %w", err))
		case object == nil || !isUnchanged(a.objectsByID()[change.ID], object):
			change.cancelWrite(StateUndeclared, "not deleted: another writer changed or removed it after the plan")
		case object.Err != nil:
			a.markFailed(change, object.Err)
		case object.InUseReason != "":
			change.waitUntilUnused(object.InUseReason)
		case len(object.Dependents) > 0:
			change.waitUntilUnused(describeDependents(object.Dependents))
		default:
			change.Revision = object.Revision
			confirmed = append(confirmed, change)
		}
	}
	return confirmed
}

// isUnchanged reports whether two reads of an object agree on everything that the decision to delete it was based on.
func isUnchanged(planned, current *ObjectState) bool {
	hasSameMarker := planned.Marker == nil && current.Marker == nil ||
		planned.Marker != nil && current.Marker != nil && planned.Marker.Format(planned.ID) == current.Marker.Format(planned.ID)
	return current.Exists && hasSameMarker && planned.markerErased == current.markerErased &&
		isSameValue(planned.LiveValue, current.LiveValue) && slices.Equal(planned.StoredData, current.StoredData)
}

func (c *Change) markApplied() {
	c.Applied = true
	c.Exists = c.Action != ActionDelete
	switch {
	case c.NeedsHealthCheck:
		c.State = StatePending
		c.Reason = "written; not healthy yet"
		c.Requeue = true
	case c.State == StateOutOfSync:
		c.State = StateInSync
	}
}

// markFailed keeps the action, so that the report shows which write failed.
func (a *applier) markFailed(change *Change, err error) {
	change.State = StateFailed
	change.Reason = newRedactor(a.objectsByID()[change.ID].Desired, a.secrets).redactText(err.Error())
	change.Requeue = false
}

func (a *applier) addWarning(message string) {
	a.warningsMutex.Lock()
	defer a.warningsMutex.Unlock()
	a.report.addWarnings(a.secrets.Redact(message))
}
