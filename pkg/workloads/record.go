// Package workloads reconciles the workload kind: the definitions of on-demand
// jobs and programs. It publishes them as records in Nomad or Airflow, so that
// `damper run` on a worker needs no configuration files. Package runner runs them.
package workloads

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

// ErrUnpublished means that a store has no definition of the workload for the requested owner.
var ErrUnpublished = errors.New("the workload is not published")

// definitionFormat 2 has the fields of format 1, in the opaque encoding.
const definitionFormat = 2

// definitionRecord is a published definition.
type definitionRecord struct {
	ID     resource.ID `json:"id"`
	Marker string      `json:"mark"`
	// Definition is JSON, encoded as a string.
	Definition string `json:"definition"`
}

func newDefinitionTable(recordStore store.Store) store.Table[definitionRecord] {
	return store.NewOpaqueTable[definitionRecord](recordStore, store.WorkloadTable, definitionFormat)
}

func formatRecordName(id resource.ID) string {
	return id.Kind.ID(store.EncodeSensitiveName(id.Name)).String()
}

// newDefinitionID returns the ID that the definition of a job or program has in plans, such as workload/job/report.
func newDefinitionID(id resource.ID) resource.ID { return resource.KindWorkload.ID(id.String()) }

func (r definitionRecord) parseMarker() *reconcile.Marker {
	_, marker := reconcile.SplitMarker(newDefinitionID(r.ID), r.Marker)
	return marker
}

// LookupDefinition reads the published definition of id, and resolves its references with sources. An empty owner matches any owner.
func LookupDefinition(ctx context.Context, recordStore store.Store, id resource.ID, owner string, sources reference.Sources) (*desired.Workload, error) {
	record, err := newDefinitionTable(recordStore).Get(ctx, formatRecordName(id))
	if err := cmp.Or(err, record.Err); err != nil {
		return nil, err
	}
	marker := record.Value.parseMarker()
	switch {
	case marker == nil || record.Value.ID != id:
		return nil, ErrUnpublished
	case owner != "" && marker.Owner != owner:
		return nil, fmt.Errorf("%w by %s, but by %s", ErrUnpublished, owner, cmp.Or(marker.Owner, "a configuration without an owner"))
	}
	workload, err := desired.ReadWorkload(id, record.Value.Definition, sources)
	if err != nil {
		return nil, fmt.Errorf("parse the published definition of %s: %w", id, err)
	}
	return workload, nil
}
