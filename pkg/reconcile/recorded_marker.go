package reconcile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// errKindUnused removes a kind from a pass without a report.
var errKindUnused = errors.New("no object of the kind is declared or recorded")

// hasRecordedMarkers reports whether the markers of kind are entries of the apply record.
func hasRecordedMarkers(kind resource.Kind) bool {
	return kind.Info().Marker == resource.MarkerInApplyRecord
}

// readSnapshot reads the objects of the handler's kind. records is the result of startRecordReads.
func (h Handler) readSnapshot(ctx context.Context, state *desired.State, scope Scope, records map[resource.Server]func() recordListing) (Snapshot, error) {
	if !hasRecordedMarkers(h.Kind) {
		return h.Reader.Read(ctx, state, scope)
	}
	ownRecord := records[h.Records.Server()]().record
	if state.CountDeclared(h.Kind) == 0 && len(ownRecord.Objects[h.Kind]) == 0 {
		return Snapshot{}, errKindUnused
	}
	// The Reader cannot recognise the owned objects, so the scope names them.
	namingScope := maps.Clone(scope)
	for name := range ownRecord.Objects[h.Kind] {
		if id := h.Kind.ID(name); scope.Contains(id) {
			namingScope[id] = true
		}
	}
	var otherRecords map[RecordKey]ApplyRecord
	var listErr error
	var lister sync.WaitGroup
	lister.Go(func() { otherRecords, listErr = h.Records.ListAll(ctx) })
	snapshot, err := h.Reader.Read(ctx, state, namingScope)
	lister.Wait()
	if err := cmp.Or(err, listErr); err != nil {
		return Snapshot{}, err
	}
	delete(otherRecords, NewRecordKey(state))
	for i := range snapshot.Objects {
		snapshot.Objects[i].attachRecordedMarker(state.FullOwner(), ownRecord, otherRecords)
	}
	return snapshot, nil
}

// recordedMarker is the marker of an object in one apply record.
type recordedMarker struct {
	marker      *Marker // nil if the record has none
	ownerSerial uint64
}

func findRecordedMarker(record ApplyRecord, id resource.ID) recordedMarker {
	entry, _ := record.Find(id)
	_, marker := SplitMarker(id, entry.Marker)
	return recordedMarker{marker: marker, ownerSerial: entry.OwnerSerial}
}

// supersedes reports whether r is the later transfer of ownership. The owners' names decide between concurrent adoptions.
func (r recordedMarker) supersedes(other recordedMarker) bool {
	if r.marker == nil || other.marker == nil {
		return r.marker != nil
	}
	return cmp.Or(cmp.Compare(r.ownerSerial, other.ownerSerial), cmp.Compare(r.marker.Owner, other.marker.Owner)) > 0
}

// attachRecordedMarker sets the marker of the object's current owner. An owner writes only its own
// record, under its own lock, so the records of earlier owners may still list the object.
func (o *ObjectState) attachRecordedMarker(owner string, ownRecord ApplyRecord, otherRecords map[RecordKey]ApplyRecord) {
	current := findRecordedMarker(ownRecord, o.ID)
	for _, record := range otherRecords {
		if other := findRecordedMarker(record, o.ID); other.supersedes(current) {
			current = other
		}
	}
	o.ownerSerial = current.ownerSerial
	isOwned := current.marker != nil && current.marker.Owner == owner
	if !isOwned {
		o.ownerSerial++
	}
	// A deleted object has no owner, as if it had stored the marker itself.
	if o.Exists || isOwned {
		o.Marker = current.marker
	}
}
