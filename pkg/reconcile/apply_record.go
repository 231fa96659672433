package reconcile

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/resource"
)

// storeRecordsBeforeWrites stores the claims, and the entries that recovery needs. A server on which that fails gets no writes.
func (a *applier) storeRecordsBeforeWrites(ctx context.Context) {
	for server, store := range listRecordStores(a.engine.Handlers) {
		order, hasOrderUpdate := a.plan.OrderUpdates[server]
		updates := a.selectRecordUpdates(server, func(update RecordUpdate) bool { return update.Timing == RecordBeforeWrite })
		if !hasOrderUpdate && len(updates) == 0 || a.observed.lockErrors[server] != nil {
			continue
		}
		err := a.updateRecords(ctx, store, updates, func(record *ApplyRecord) {
			if order.Claim != nil {
				record.addClaim(*order.Claim)
			}
			if order.Service != nil {
				record.registerService(strings.Join(a.plan.Only, " "), *order.Service)
			}
		})
		if err != nil {
			a.blockServer(server, err)
		}
	}
}

// blockServer fails the writes of all kinds whose record is on server. Only the report's errors have the cause,
// which would otherwise be repeated for each object. The next pass determines its position again.
func (a *applier) blockServer(server resource.Server, err error) {
	delete(a.report.Positions, server)
	message := a.secrets.Redact(err.Error())
	for _, kind := range resource.Kinds {
		if a.observed.RecordServers[kind] == server {
			a.writeBlocks[kind] = "not written: the apply lock or the apply record is unavailable"
			a.report.Errors = append(a.report.Errors, PassError{Kind: kind, Message: message})
		}
	}
}

// storeRecordsAfterWrites stores the remaining entries and the history. That also shows a waiting apply that its plan is stale.
func (a *applier) storeRecordsAfterWrites(ctx context.Context) {
	for server, store := range listRecordStores(a.engine.Handlers) {
		updates := a.selectRecordUpdates(server, func(update RecordUpdate) bool {
			return update.Timing == RecordUnconditionally || update.Timing == RecordAfterWrite && a.report.findChange(update.ID).Applied
		})
		history := a.buildHistoryEntry(server)
		if len(updates) == 0 && len(history.Changes) == 0 {
			continue
		}
		err := a.updateRecords(ctx, store, updates, func(record *ApplyRecord) {
			if len(history.Changes) > 0 {
				record.addHistory(history)
			}
		})
		if err != nil {
			a.report.Errors = append(a.report.Errors, PassError{Message: a.secrets.Redact(err.Error())})
		}
	}
}

func (a *applier) buildHistoryEntry(server resource.Server) HistoryEntry {
	entry := HistoryEntry{
		Time: a.plan.Time.UTC().Truncate(time.Millisecond), Generation: a.plan.Positions[server].Generation,
		Commit: a.state.Revision.Commit, Dirty: a.state.Revision.Dirty, Actor: a.engine.Actor,
		IsRepair: a.plan.OrderUpdates[server].Claim == nil && a.plan.IsRepeat,
	}
	for _, change := range a.report.Changes {
		if change.Applied && (change.Action != ActionResend || change.SecretRotated) && a.observed.RecordServers[change.ID.Kind] == server {
			entry.Changes = append(entry.Changes, HistoryChange{ID: change.ID.String(), Action: change.Action, Cause: change.Cause})
			entry.IsRepair = entry.IsRepair && change.Cause != CauseConfig
		}
	}
	return entry
}

func (a *applier) selectRecordUpdates(server resource.Server, isDue func(RecordUpdate) bool) []RecordUpdate {
	return slices.DeleteFunc(slices.Clone(a.plan.RecordUpdates), func(update RecordUpdate) bool {
		return a.observed.RecordServers[update.ID.Kind] != server || a.writeBlocks[update.ID.Kind] != "" || !isDue(update)
	})
}

// updateRecords applies updates and modifyOwn to the state's own record, after the updates for other environments.
func (a *applier) updateRecords(ctx context.Context, store RecordStore, updates []RecordUpdate, modifyOwn func(*ApplyRecord)) error {
	var environments []string
	for _, update := range updates {
		if update.Environment != a.state.Env && !slices.Contains(environments, update.Environment) {
			environments = append(environments, update.Environment)
		}
	}
	applyUpdates := func(record *ApplyRecord, environment string) {
		for _, update := range updates {
			if update.Environment == environment {
				record.Set(update.ID, update.Entry)
			}
		}
		record.Serial++
	}
	for _, environment := range environments {
		key := RecordKey{Owner: a.state.Owner, Environment: environment}
		if err := store.UpdateRecord(ctx, key, func(record *ApplyRecord) { applyUpdates(record, environment) }); err != nil {
			return err
		}
	}
	position := a.plan.Positions[store.Server()]
	err := a.engine.Coordinator.getServer(store.Server()).updateOwnRecord(ctx, store, NewRecordKey(a.state), func(record *ApplyRecord) {
		modifyOwn(record)
		applyUpdates(record, a.state.Env)
		position.Serial = record.Serial
	})
	if err == nil {
		a.report.Positions[store.Server()] = position
	}
	return err
}
