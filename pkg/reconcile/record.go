package reconcile

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// RecordStore gives access to the apply records on one server.
type RecordStore interface {
	Server() resource.Server
	// Lock blocks until no other process applies for key, and calls onWait if one does. lockCtx is canceled if the lock is lost.
	Lock(ctx context.Context, key RecordKey, onWait func(holder string)) (lockCtx context.Context, release func(), err error)
	// GetLegacyService returns nil if no service of an earlier release has left a record.
	GetLegacyService(ctx context.Context, key RecordKey) (*LegacyService, error)
	// GetRecord returns the record of key, which is empty if none is stored.
	GetRecord(ctx context.Context, key RecordKey) (ApplyRecord, error)
	// ListRecords returns the records of all environments of owner, by environment.
	ListRecords(ctx context.Context, owner string) (map[string]ApplyRecord, error)
	// ListAll returns the records of all owners.
	ListAll(ctx context.Context) (map[RecordKey]ApplyRecord, error)
	// UpdateRecord reads the record of key, calls modify, and stores the result. The caller holds the lock.
	UpdateRecord(ctx context.Context, key RecordKey, modify func(*ApplyRecord)) error
}

// RecordKey identifies an apply record on a server. Both fields may be empty.
type RecordKey struct {
	Owner       string
	Environment string
}

// NewRecordKey returns the key of the records of state.
func NewRecordKey(state *desired.State) RecordKey {
	return RecordKey{Owner: state.Owner, Environment: state.Env}
}

// ApplyRecord orders the applies of one owner on one server, and has the last applied state of objects without a durable marker.
type ApplyRecord struct {
	// Serial increases with each write of the record, and Generation with each new configuration.
	Serial     uint64 `json:"serial,omitempty"`
	Generation uint64 `json:"generation,omitempty"`
	// Claims is sorted by generation.
	Claims []Claim `json:"claims,omitempty"`
	// Services is indexed by the --only flags of each service.
	Services      map[string]ServiceRegistration `json:"services,omitempty"`
	LegacyService *LegacyService                 `json:"-"`
	History       []HistoryEntry                 `json:"history,omitempty"`
	// Objects is indexed by kind and name.
	Objects map[resource.Kind]map[string]LastApplied `json:"objects,omitempty"`
}

// LastApplied is the entry of one object in an ApplyRecord.
type LastApplied struct {
	// File is the declaring file, as in a marker.
	File string `json:"file,omitempty"`
	// SpecFingerprint is set for an object that cannot store a marker.
	SpecFingerprint string `json:"spec,omitempty"`
	// Running is true for a DAG that was last applied as unpaused. ManualPause is a later pause by another account.
	Running     bool        `json:"running,omitempty"`
	ManualPause Edit        `json:"manual_pause,omitzero"`
	Secrets     SecretOrder `json:"secrets,omitzero"`

	// Marker and Value are set for a kept object. Marker is a copy, because a task that sets a variable erases the original.
	Marker string           `json:"marker,omitempty"`
	Value  ValueFingerprint `json:"value,omitzero"`
	// OwnerSerial increases with each transfer of ownership, for a kind whose Marker is stored only here.
	// Of the records that list the object, the one with the highest serial has its marker.
	OwnerSerial uint64 `json:"owner_serial,omitempty"`
	// Undeclared is true if an apply has completed since the kept object left the configuration.
	Undeclared bool `json:"undeclared,omitempty"`
	// MovedValue is the fingerprint of the live value that `renamed_from` moved here, until the source has been deleted.
	MovedValue ValueFingerprint `json:"moved_value,omitzero"`
	// Keep is true if an object that cannot store a marker was applied with `drift: keep`.
	Keep bool `json:"keep,omitempty"`
}

// Find returns the entry of an object.
func (r ApplyRecord) Find(id resource.ID) (LastApplied, bool) {
	entry, found := r.Objects[id.Kind][id.Name]
	return entry, found
}

// Set stores entry, or removes the object's entry if entry is nil.
func (r *ApplyRecord) Set(id resource.ID, entry *LastApplied) {
	if entry == nil {
		delete(r.Objects[id.Kind], id.Name)
		return
	}
	if r.Objects == nil {
		r.Objects = map[resource.Kind]map[string]LastApplied{}
	}
	if r.Objects[id.Kind] == nil {
		r.Objects[id.Kind] = map[string]LastApplied{}
	}
	r.Objects[id.Kind][id.Name] = *entry
}

// registerService drops the registration with the lowest generation if there are too many.
func (r *ApplyRecord) registerService(selector string, registration ServiceRegistration) {
	if r.Services == nil {
		r.Services = map[string]ServiceRegistration{}
	}
	delete(r.Services, selector)
	if len(r.Services) >= maxServiceCount {
		delete(r.Services, slices.MinFunc(slices.Sorted(maps.Keys(r.Services)), func(a, b string) int {
			return cmp.Compare(r.Services[a].Generation, r.Services[b].Generation)
		}))
	}
	r.Services[selector] = registration
}

func (e LastApplied) wasKept() bool { return e.Value != ValueFingerprint{} }

// restoreErasedMarkers gives each existing object without a marker the copy in its entry, if there is one.
func (r ApplyRecord) restoreErasedMarkers(snapshot Snapshot) {
	for i := range snapshot.Objects {
		object := &snapshot.Objects[i]
		if entry, _ := r.Find(object.ID); object.Exists && object.Marker == nil && entry.Marker != "" {
			_, object.Marker = SplitMarker(object.ID, entry.Marker)
			object.markerErased = !hasRecordedMarkers(object.ID.Kind)
		}
	}
}
