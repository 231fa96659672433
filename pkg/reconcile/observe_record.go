package reconcile

import (
	"context"
	"sync"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// recordListing is the result of reading the apply record of one server.
type recordListing struct {
	record ApplyRecord
	err    error
}

// listRecordStores returns the distinct record stores of the handlers, by server.
func listRecordStores(handlers []Handler) map[resource.Server]RecordStore {
	stores := map[resource.Server]RecordStore{}
	for _, handler := range handlers {
		if handler.Records != nil {
			stores[handler.Records.Server()] = handler.Records
		}
	}
	return stores
}

// startRecordReads reads the record of each server concurrently. Each returned function waits for one result.
func startRecordReads(ctx context.Context, state *desired.State, handlers []Handler, options Options) map[resource.Server]func() recordListing {
	results := map[resource.Server]func() recordListing{}
	for server, store := range listRecordStores(handlers) {
		var listing recordListing
		var reader sync.WaitGroup
		reader.Go(func() {
			record, err := store.GetRecord(ctx, NewRecordKey(state))
			if err == nil && options.IsService && options.Previous == nil && state.Owner != "" && len(record.Services) == 0 {
				record.LegacyService, err = store.GetLegacyService(ctx, NewRecordKey(state))
			}
			listing = recordListing{record: record, err: err}
		})
		results[server] = func() recordListing {
			reader.Wait()
			return listing
		}
	}
	return results
}

// addRecord adds the apply record of a kind. Without it the kind is not written, because a kept value could be lost.
func (o *Observation) addRecord(kind resource.Kind, server resource.Server, listing recordListing, snapshot Snapshot) {
	if listing.err != nil {
		o.WriteBlockErrors[kind] = listing.err
		return
	}
	o.RecordServers[kind] = server
	o.Records[server] = listing.record
	listing.record.restoreErasedMarkers(snapshot)
}

// getRecord returns the apply record on the server of a kind, which is empty if there is none.
func (o Observation) getRecord(kind resource.Kind) ApplyRecord {
	return o.Records[o.RecordServers[kind]]
}

func (o Observation) findLastApplied(id resource.ID) (LastApplied, bool) {
	return o.getRecord(id.Kind).Find(id)
}

// readOtherEnvironments returns, by server and environment, the records of the owner's other environments.
func readOtherEnvironments(ctx context.Context, state *desired.State, handlers []Handler) (map[resource.Server]map[string]ApplyRecord, map[resource.Server]error) {
	records := map[resource.Server]map[string]ApplyRecord{}
	errs := map[resource.Server]error{}
	for server, store := range listRecordStores(handlers) {
		records[server], errs[server] = store.ListRecords(ctx, state.Owner)
		delete(records[server], state.Env)
	}
	return records, errs
}

// compareCommits returns the position of the configuration's commit relative to each commit in the records.
func compareCommits(state *desired.State, records map[resource.Server]ApplyRecord) map[string]desired.CommitOrder {
	orders := map[string]desired.CommitOrder{}
	for _, record := range records {
		for _, claim := range record.Claims {
			if _, isCompared := orders[claim.Commit]; !isCompared && claim.Commit != "" && state.Revision.History != nil {
				orders[claim.Commit] = state.Revision.History.CompareWith(claim.Commit)
			}
		}
	}
	return orders
}

// findMaybeDeclared returns the owned or recorded objects that a file which was not loaded may still declare.
// It also returns that file for each object that was last applied from another one.
func findMaybeDeclared(state *desired.State, observed Observation) (maybeDeclared Scope, movedToFile map[resource.ID]string) {
	fileByID := map[resource.ID]string{}
	for kind := range observed.CompleteKinds {
		for name, entry := range observed.getRecord(kind).Objects[kind] {
			fileByID[kind.ID(name)] = entry.File
		}
	}
	for object := range allObjects(observed.Snapshots) {
		if object.Desired != nil {
			delete(fileByID, object.ID)
		} else if object.IsOrphan(state) {
			fileByID[object.ID] = object.Marker.File
		}
	}
	maybeDeclared = Scope{}
	movedToFile = map[resource.ID]string{}
	if state.Owner == "" {
		return maybeDeclared, movedToFile
	}
	unloadedFiles := state.NewUnloadedFileSearch()
	for id, lastFile := range fileByID {
		if file, isFound := unloadedFiles.FindFile(id, lastFile); isFound {
			maybeDeclared[id] = true
			if file != lastFile {
				movedToFile[id] = file
			}
		}
	}
	return maybeDeclared, movedToFile
}
