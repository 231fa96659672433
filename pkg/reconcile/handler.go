package reconcile

import (
	"context"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Handler connects one kind to the engine.
type Handler struct {
	Kind   resource.Kind
	Reader Reader
	// Writer is nil in a dry run.
	Writer Writer
	// Holds and Records belong to the kind's server, so handlers share them. They may be nil.
	Holds   HoldStore
	Records RecordStore
	// SearchNames returns at least the names of the live objects that contain a text. It may be nil.
	SearchNames func(ctx context.Context, text string) ([]string, error)
	// Optional is true if the kind is read only to list orphans, so that a failed read is not an error.
	Optional bool
}

// Reader reads and normalises the objects of one kind. It never writes, and may return more than the scope contains.
// For a kind with resource.MarkerInApplyRecord, the scope also names each recorded object, and the engine sets the markers.
type Reader interface {
	Read(context.Context, *desired.State, Scope) (Snapshot, error)
}

// Writer applies changes to objects of one kind, and returns an error or nil for
// each. Changes carry no values: a Writer finds the declaration in the state by ID.
type Writer interface {
	Write(context.Context, *desired.State, []Change) []error
}

// RecordWriter is implemented by a Writer whose objects have records that can be outdated.
type RecordWriter interface {
	// WriteRecords stores what the last Read observed, and returns an error or nil for each ID.
	WriteRecords(context.Context, []resource.ID) []error
}

// Snapshot is the result of a Read: every declared object, and at least those others that have or had an ownership marker.
type Snapshot struct {
	Objects []ObjectState
	// Complete is true if no object can have been missed. Pruning requires it.
	Complete bool
	// UnreachableErrors describe owned objects on unreachable hosts. They fail a run that would prune those objects.
	UnreachableErrors []string
	Warnings          []string
	// Inspect, if set, reads more about some of Objects, and adds the results to them. It is called once the writes are known.
	Inspect func(context.Context, Inspection)
}
