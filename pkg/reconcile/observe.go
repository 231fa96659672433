package reconcile

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/damper-ctl/damper/pkg/autoscale"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// Observation is everything that one pass read.
type Observation struct {
	Scope     Scope
	Snapshots []Snapshot
	// ReadErrors has an entry for each kind that could not be read.
	ReadErrors []PassError
	// WriteBlockErrors has the kinds that must not be written, because their holds or their apply record could not be read.
	WriteBlockErrors map[resource.Kind]error
	// CompleteKinds has the kinds of which every object was read.
	CompleteKinds map[resource.Kind]bool
	// RecordServers has the server that stores the apply record of each kind, if that could be read.
	RecordServers map[resource.Kind]resource.Server
	Records       map[resource.Server]ApplyRecord
	// OtherEnvironments has the records of the owner's other environments.
	OtherEnvironments map[resource.Server]map[string]ApplyRecord
	// CommitOrders has the position of the configuration's commit relative to each commit in Records.
	CommitOrders map[string]desired.CommitOrder
	// MaybeDeclared contains the undeclared objects that a file which was not loaded may declare.
	MaybeDeclared Scope
	// MovedToFile has that file for each object that was last applied from another one.
	MovedToFile map[resource.ID]string
	Holds       []Hold
	// Units has the demand and the allocations that the selected objects scale with.
	Units []autoscale.Observation

	Edits map[resource.ID]Edit
	// EditsErr is why Edits may lack a manual pause.
	EditsErr error

	holdsByStore map[HoldStore][]Hold
	// lockErrors has the servers whose apply lock could not be acquired.
	lockErrors map[resource.Server]error
}

// Observe performs every read of a pass: first the objects and the holds, and then the history of the objects that differ.
func (e *Engine) Observe(ctx context.Context, state *desired.State, scope Scope, options Options) Observation {
	e.reportProgress("reading")
	observed := e.readObjects(ctx, state, scope, options)
	if widerScope := widenScope(state, observed, options); widerScope != nil {
		observed = e.readObjects(ctx, state, widerScope, options)
	}
	e.flagForeignVariables(ctx, state, observed)
	observed.MaybeDeclared, observed.MovedToFile = findMaybeDeclared(state, observed)
	observed.CommitOrders = compareCommits(state, observed.Records)
	e.fetchChangeHistory(ctx, state, options, &observed)
	inspectObjects(ctx, state, observed, options)
	e.observeCapacity(ctx, state, options, &observed)
	return observed
}

// readObjects reads all kinds in scope, and the holds and apply records of their servers, concurrently.
func (e *Engine) readObjects(ctx context.Context, state *desired.State, scope Scope, options Options) Observation {
	// A reloaded configuration needs its position in the record of every server, also of one on which no object changed.
	handlers := slices.DeleteFunc(slices.Clone(e.Handlers), func(h Handler) bool { return !scope.containsAnyOf(h.Kind) && options.Baseline == nil })
	snapshots := make([]Snapshot, len(handlers))
	errs := make([]error, len(handlers))
	records := startRecordReads(ctx, state, handlers, options)
	var readers sync.WaitGroup
	for i, handler := range handlers {
		if !scope.containsAnyOf(handler.Kind) {
			continue
		}
		readers.Go(func() {
			if handler.Records != nil && !e.DryRun {
				// The record is read first, so that an unchanged serial proves that no apply ended after the objects were read.
				records[handler.Records.Server()]()
			}
			snapshots[i], errs[i] = handler.readSnapshot(ctx, state, scope, records)
		})
	}
	var otherEnvironments map[resource.Server]map[string]ApplyRecord
	var environmentErrs map[resource.Server]error
	if len(state.EnvironmentNames) > 1 && (scope[AllObjects] || options.Previous == nil) {
		readers.Go(func() { otherEnvironments, environmentErrs = readOtherEnvironments(ctx, state, handlers) })
	}
	holds := listHolds(ctx, handlers)
	readers.Wait()

	observed := Observation{
		Scope: scope, WriteBlockErrors: map[resource.Kind]error{}, CompleteKinds: map[resource.Kind]bool{},
		RecordServers: map[resource.Kind]resource.Server{}, Records: map[resource.Server]ApplyRecord{}, OtherEnvironments: otherEnvironments,
		holdsByStore: map[HoldStore][]Hold{},
	}
	var readable []Handler
	for i, handler := range handlers {
		switch {
		case errs[i] == nil:
			observed.Snapshots = append(observed.Snapshots, snapshots[i])
			if snapshots[i].Complete && scope.Contains(handler.Kind.ID("")) {
				observed.CompleteKinds[handler.Kind] = true
			}
			if handler.Records != nil {
				server := handler.Records.Server()
				listing := records[server]()
				listing.err = cmp.Or(listing.err, environmentErrs[server])
				observed.addRecord(handler.Kind, server, listing, snapshots[i])
			}
			readable = append(readable, handler)
		case !handler.Optional && !errors.Is(errs[i], errKindUnused):
			message := secret.Redact(errs[i].Error(), state.Secrets...)
			observed.ReadErrors = append(observed.ReadErrors, PassError{Kind: handler.Kind, Message: message})
		}
	}
	observed.addHolds(holds, readable)
	return observed
}

func (o Observation) indexObjects() map[resource.ID]*ObjectState {
	objects := map[resource.ID]*ObjectState{}
	for object := range allObjects(o.Snapshots) {
		objects[object.ID] = object
	}
	return objects
}

func allObjects(snapshots []Snapshot) iter.Seq[*ObjectState] {
	return func(yield func(*ObjectState) bool) {
		for _, snapshot := range snapshots {
			for i := range snapshot.Objects {
				if !yield(&snapshot.Objects[i]) {
					return
				}
			}
		}
	}
}

type holdListing struct {
	holds []Hold
	err   error
}

// listHolds reads each distinct hold store of the handlers once, concurrently.
func listHolds(ctx context.Context, handlers []Handler) map[HoldStore]*holdListing {
	listings := map[HoldStore]*holdListing{}
	var readers sync.WaitGroup
	for _, handler := range handlers {
		if handler.Holds == nil || listings[handler.Holds] != nil {
			continue
		}
		listing := &holdListing{}
		listings[handler.Holds] = listing
		readers.Go(func() { listing.holds, listing.err = handler.Holds.ListHolds(ctx) })
	}
	readers.Wait()
	return listings
}

// addHolds merges listings into the observation, and blocks the writes of the handlers whose listing failed.
// A hold from an earlier listing remains, because the history of held objects has not been read.
func (o *Observation) addHolds(listings map[HoldStore]*holdListing, handlers []Handler) {
	for store, listing := range listings {
		released := slices.DeleteFunc(slices.Clone(o.holdsByStore[store]), func(earlier Hold) bool {
			return slices.ContainsFunc(listing.holds, func(current Hold) bool { return current.ID == earlier.ID })
		})
		o.holdsByStore[store] = append(released, listing.holds...)
	}
	for _, handler := range handlers {
		if listing := listings[handler.Holds]; listing != nil && listing.err != nil {
			o.WriteBlockErrors[handler.Kind] = listing.err
		}
	}
	o.Holds = slices.Concat(slices.Collect(maps.Values(o.holdsByStore))...)
	slices.SortStableFunc(o.Holds, func(a, b Hold) int { return a.ID.Compare(b.ID) })
}
