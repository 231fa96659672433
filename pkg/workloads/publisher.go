package workloads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// maxDefinitionBytes reserves part of Nomad's 64 KiB variable limit for the ownership marker and for the record's encoding.
const maxDefinitionBytes = 48 << 10

// Publisher is the reconcile.Reader and reconcile.Writer of published definitions.
type Publisher struct {
	// Stores maps a workload's kind, job or program, to its store. A kind without a store is not published.
	Stores map[resource.Kind]store.Store
	// Namespace is written into jobs that specify no namespace, because a worker's default namespace may differ.
	Namespace string
}

// Read implements reconcile.Reader.
func (p *Publisher) Read(ctx context.Context, state *desired.State, _ reconcile.Scope) (reconcile.Snapshot, error) {
	snapshot := reconcile.Snapshot{Complete: true}
	liveRecords := map[string]store.Record[definitionRecord]{}
	listErrs := map[resource.Kind]error{}
	listings := p.startListings(ctx)
	for kind, recordStore := range p.Stores {
		records, err := listings[recordStore]()
		if err != nil {
			listErrs[kind] = err
			snapshot.Complete = false
			if state.Prune {
				snapshot.Warnings = append(snapshot.Warnings, err.Error())
			}
		}
		for _, record := range records {
			if strings.HasPrefix(record.Name, string(kind)) {
				liveRecords[record.Name] = record
			}
		}
	}
	for _, workload := range state.Workloads() {
		if p.Stores[workload.ID.Kind] == nil {
			snapshot.Warnings = append(snapshot.Warnings, fmt.Sprintf("no Airflow or Nomad server is configured to store the definition of %s, so `damper run` needs -f", workload.ID))
			continue
		}
		recordName := formatRecordName(workload.ID)
		object := p.buildObjectState(state, workload, liveRecords[recordName])
		object.Err = cmp.Or(listErrs[workload.ID.Kind], object.Err)
		snapshot.Objects = append(snapshot.Objects, object)
		delete(liveRecords, recordName)
	}
	for recordName, record := range liveRecords {
		if record.Err == nil && recordName == formatRecordName(record.Value.ID) {
			snapshot.Objects = append(snapshot.Objects, reconcile.ObjectState{ID: newDefinitionID(record.Value.ID), Exists: true, Marker: record.Value.parseMarker()})
		}
	}
	return snapshot, nil
}

// pendingListing waits for the result of a listing that is in progress.
type pendingListing func() ([]store.Record[definitionRecord], error)

// startListings lists each distinct store once, concurrently. An Airflow listing
// that starts at the beginning of the pass shares the variables reader's request.
func (p *Publisher) startListings(ctx context.Context) map[store.Store]pendingListing {
	listings := map[store.Store]pendingListing{}
	for _, recordStore := range p.Stores {
		if listings[recordStore] == nil {
			listings[recordStore] = startListing(ctx, recordStore)
		}
	}
	return listings
}

func startListing(ctx context.Context, recordStore store.Store) pendingListing {
	var records []store.Record[definitionRecord]
	var err error
	var reader sync.WaitGroup
	reader.Go(func() { records, err = newDefinitionTable(recordStore).List(ctx, "") })
	return func() ([]store.Record[definitionRecord], error) {
		reader.Wait()
		return records, err
	}
}

func (p *Publisher) buildDefinition(workload desired.Workload) (*yamlnode.Node, error) {
	if workload.Job != nil {
		job := *workload.Job
		job.Namespace = cmp.Or(job.Namespace, p.Namespace)
		workload.Job = &job
	}
	definition, err := workload.EncodeDefinition()
	if err == nil && len(definition.JSON().Reveal()) > maxDefinitionBytes {
		return nil, fmt.Errorf("the definition of %s exceeds 48 KiB, so `damper run` needs -f", workload.ID)
	}
	return definition, err
}

func (p *Publisher) buildObjectState(state *desired.State, workload *desired.Workload, record store.Record[definitionRecord]) reconcile.ObjectState {
	object := reconcile.ObjectState{
		ID:      newDefinitionID(workload.ID),
		Desired: reconcile.NewDeclaration(state, workload.Origin),
		Exists:  record.Exists(),
		Marker:  record.Value.parseMarker(),
	}
	definition, err := p.buildDefinition(*workload)
	if errors.Is(record.Err, store.ErrNewerFormat) {
		err = record.Err
	}
	if err != nil {
		object.Err = err
		return object
	}
	object.Desired.Spec = []secret.Text{definition.JSON()}
	object.ListLiveSpecs = func() [][]secret.Text { return [][]secret.Text{{secret.Plain(record.Value.Definition)}} }
	desiredValues := map[string]*secret.Text{}
	flattenNode(definition, "", desiredValues)
	liveValues := map[string]*secret.Text{}
	if stored, ok := yamlnode.ParseJSON(secret.Plain(record.Value.Definition)); ok {
		flattenNode(stored, "", liveValues)
	}
	paths := maps.Clone(desiredValues)
	maps.Copy(paths, liveValues)
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if liveValues[path] != nil && secret.IsSensitiveName(path) {
			liveValues[path] = new(liveValues[path].AsSecret()) // a manual edit may have stored a secret in the live definition
		}
		object.Fields = append(object.Fields, reconcile.Field{Name: path, Desired: desiredValues[path], Live: liveValues[path]})
	}
	return object
}

// flattenNode adds each leaf of node to values, keyed by its path.
func flattenNode(node *yamlnode.Node, path string, values map[string]*secret.Text) {
	if len(node.Items)+len(node.Fields) == 0 {
		key := strings.TrimPrefix(path, ".")
		values[key] = new(node.JSON())
		if node.Kind == yamlnode.String {
			values[key] = &node.Text
		}
	}
	for i, item := range node.Items {
		flattenNode(item, path+"["+strconv.Itoa(i)+"]", values)
	}
	for _, field := range node.Fields {
		flattenNode(field.Value, path+"."+field.Key, values)
	}
}

// Write implements reconcile.Writer.
func (p *Publisher) Write(ctx context.Context, state *desired.State, changes []reconcile.Change) []error {
	workloadsByID := map[resource.ID]*desired.Workload{}
	for _, workload := range state.Workloads() {
		workloadsByID[newDefinitionID(workload.ID)] = workload
	}
	errs := make([]error, len(changes))
	for i, change := range changes {
		errs[i] = p.applyChange(ctx, change, workloadsByID[change.ID])
	}
	return errs
}

func (p *Publisher) applyChange(ctx context.Context, change reconcile.Change, workload *desired.Workload) error {
	id, err := resource.ParseID(change.ID.Name)
	if err != nil {
		return err
	}
	table := newDefinitionTable(p.Stores[id.Kind])
	stored, err := table.Get(ctx, formatRecordName(id))
	if err != nil {
		return err
	}
	if change.Action == reconcile.ActionDelete {
		return table.Delete(ctx, stored)
	}
	next := definitionRecord{ID: id, Marker: change.Marker.Format(change.ID), Definition: stored.Value.Definition}
	if !change.MetadataOnly {
		definition, err := p.buildDefinition(*workload)
		if err != nil {
			return err
		}
		next.Definition = definition.JSON().Reveal()
	}
	_, err = table.Swap(ctx, stored, next)
	return err
}
