// Package airflowkind is the adapter that pools, variables and connections share. Each stores its
// ownership marker in its description, and may contain text that Airflow does not return as stored.
package airflowkind

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Collection has the client's methods for one kind, whose objects are of type T.
type Collection[T any] struct {
	Kind   resource.Kind
	Client *airflow.Client
	// GetMetadata returns an object's name and its description, marker included.
	GetMetadata func(T) (name, description string)
	GetTeam     func(T) airflow.Team
	CheckName   func(airflow.Version, string) error

	List               func(context.Context) ([]T, error)
	ListReadable       func(context.Context) (airflow.PartialList[T], error)
	Get                func(context.Context, string) (T, error)
	Create             func(context.Context, []T) []error
	Update             func(context.Context, []T) []error
	UpdateDescriptions func(context.Context, []T) []error
	Delete             func(context.Context, []string) []error
	// Scale writes a scaling step. It is nil for a kind that has none.
	Scale func(context.Context, []T) []error
}

// ReadResult has the objects of a scope that are declared or exist. One without a marker may have an entry in the apply record.
type ReadResult[T any] struct {
	// Snapshot's objects are sorted by name. The kind sets their declarations and fields.
	Snapshot   reconcile.Snapshot
	LiveByName map[string]T
	Version    airflow.Version
	// UnreadableErrors has the objects that exist, but that Airflow cannot return. See MarkUnreadable.
	UnreadableErrors map[string]error
}

// Read matches the declared names with the live objects and their markers. A full read
// also identifies the unreadable rows of relatedNames, which a listing cannot name.
func (c Collection[T]) Read[D any](ctx context.Context, declared map[string]D, scope reconcile.Scope, relatedNames ...string) (*ReadResult[T], error) {
	names, all := scope.Names(c.Kind)
	liveObjects, readErr := c.Client.ListOrGet(ctx, names, all, c.List, c.Get)
	if readErr != nil && !errors.Is(readErr, airflow.ErrServer) {
		return nil, readErr
	}
	version, err := c.Client.GetVersion(ctx)
	if err != nil {
		return nil, cmp.Or(readErr, err)
	}
	result := &ReadResult[T]{Snapshot: reconcile.Snapshot{Complete: all}, LiveByName: make(map[string]T, len(liveObjects)), Version: version}
	c.addLiveObjects(result, liveObjects)
	if all {
		names = slices.AppendSeq(slices.Clone(relatedNames), maps.Keys(declared))
	}
	if readErr != nil {
		if err := c.readAroundFailure(ctx, result, names, readErr); err != nil {
			return nil, err
		}
	}
	if all {
		names = slices.AppendSeq(names, maps.Keys(result.LiveByName))
		slices.Sort(names)
		names = slices.Compact(names)
	}
	result.Snapshot.Objects = make([]reconcile.ObjectState, 0, len(names))
	for _, name := range names {
		object := reconcile.ObjectState{ID: c.Kind.ID(name), Err: c.CheckName(version, name), Exists: result.UnreadableErrors[name] != nil}
		if live, exists := result.LiveByName[name]; exists {
			_, description := c.GetMetadata(live)
			object.Exists = true
			object.Team = c.GetTeam(live).Name
			object.Description, object.Marker = reconcile.SplitMarker(object.ID, description)
		}
		if _, isDeclared := declared[name]; isDeclared || object.Exists {
			result.Snapshot.Objects = append(result.Snapshot.Objects, object)
		}
	}
	return result, nil
}

func (c Collection[T]) addLiveObjects(result *ReadResult[T], liveObjects []T) {
	for _, live := range liveObjects {
		name, _ := c.GetMetadata(live)
		result.LiveByName[name] = live
	}
}

// Write sends the changes in one call for each type of write. buildObject returns the object that a create
// or an update sends, or the error that fails its change. It may set MetadataOnly in its copy of the change.
func (c Collection[T]) Write(ctx context.Context, changes []reconcile.Change, buildObject func(*reconcile.Change) (T, error)) []error {
	var creates, updates, descriptionUpdates, scalingSteps batch[T]
	var deletes batch[string]
	errs := make([]error, len(changes))
	for i, change := range changes {
		if change.Action == reconcile.ActionDelete {
			deletes.add(i, change.ID.Name)
			continue
		}
		object, err := buildObject(&change)
		switch {
		case err != nil:
			errs[i] = err
		case change.Action == reconcile.ActionCreate:
			creates.add(i, object)
		case change.Action == reconcile.ActionScale:
			scalingSteps.add(i, object)
		case change.MetadataOnly && change.Health.Level == reconcile.HealthFailed:
			errs[i] = errors.New(change.Health.Reason) // the write would replace a description that could not be read
		case change.MetadataOnly:
			descriptionUpdates.add(i, object)
		default:
			updates.add(i, object)
		}
	}
	creates.send(ctx, c.Create, errs)
	updates.send(ctx, c.Update, errs)
	descriptionUpdates.send(ctx, c.UpdateDescriptions, errs)
	scalingSteps.send(ctx, c.Scale, errs)
	deletes.send(ctx, c.Delete, errs)
	return errs
}

// batch has the items of one call, and their indexes in the list of changes.
type batch[T any] struct {
	items         []T
	changeIndexes []int
}

func (b *batch[T]) add(changeIndex int, item T) {
	b.items = append(b.items, item)
	b.changeIndexes = append(b.changeIndexes, changeIndex)
}

func (b *batch[T]) send(ctx context.Context, write func(context.Context, []T) []error, errs []error) {
	if len(b.items) == 0 {
		return
	}
	for i, err := range write(ctx, b.items) {
		errs[b.changeIndexes[i]] = err
	}
}
