package reconcile

import (
	"slices"
	"strconv"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// ObjectState is the desired and the observed state of one object.
type ObjectState struct {
	ID      resource.ID
	Desired *Declaration // nil if the object is not declared

	Exists      bool
	Marker      *Marker
	Description string // the live description, without the marker
	Team        string // the live team; empty if there is none
	Revision    uint64 // check-and-set token, copied to the Change
	Fields      []Field
	Health      Health
	// Capacity has the live slots of a pool. The planner adds the scaling decisions.
	Capacity Capacity
	// Tags are the live tags of a DAG, by which a hold may select it.
	Tags []string
	// Alias is the other form of a job's ID, with or without its namespace, by which a hold may name it.
	Alias resource.ID

	// LiveValue is the live value in the form of Declaration.Value. It is nil if the server hides any part.
	LiveValue []secret.Text
	// LiveIsLastApplied is true if the live values are known to be those that the marker's declaration gave as plain text.
	LiveIsLastApplied bool
	// ListLiveSpecs returns what Declaration.Spec could be if the live values were declared, with the declared secrets
	// in place of theirs. If one matches the marker, the old values in a plan came from the configuration. It may be nil.
	ListLiveSpecs func() [][]secret.Text
	// StoredData lists the live fields that a declaration may leave unmanaged, and that a delete would lose.
	StoredData []StoredData
	// CopyErr is why the live value cannot be copied to another object exactly. Only a rename source needs it.
	CopyErr error

	// PendingMarker is the marker of a write that has started and not finished.
	PendingMarker *Marker
	// ConflictReason is the reason for a conflict that the marker does not show. --take-over overrides it.
	ConflictReason string
	// Err is set if the object could not be read, or if the server cannot store or address it.
	Err error
	// WaitReason is why the object cannot be written yet, such as "not parsed yet".
	WaitReason string
	// InUseReason is why the object cannot be deleted yet. Only an orphan needs it.
	InUseReason string
	// Dependents are the live objects that refer to an orphan. It is deleted only after each was deleted or updated.
	Dependents []resource.ID
	// MissingDependencies are the declared objects that a write refers to, and that do not exist yet.
	MissingDependencies []resource.ID
	// Restriction is set if an update to the declared values is impossible or unsafe.
	Restriction *Restriction
	// Terminal is true if the last applied spec completed or failed. It is
	// resubmitted only if its fingerprint changes or --retry selects it.
	Terminal bool

	// Repair describes the write that would fix an object whose values are in sync, such as "reschedule 2 allocations".
	Repair string
	// RepairAttempts counts consecutive earlier repairs, of which LastRepairAt was the latest.
	// The planner delays the next one accordingly.
	RepairAttempts int
	LastRepairAt   time.Time
	// RecordOutdated is true if the object's record lacks state that the Reader observed.
	RecordOutdated bool

	// Unpause is true if a write would let a DAG run. Such writes follow all other creates and updates.
	Unpause bool
	// NeedsHealthCheck is true if a write takes effect asynchronously, so that Health must be read again.
	NeedsHealthCheck bool
	// Effects describe the consequences of a write beyond its fields, such as "2 allocations replaced".
	Effects  []string
	Warnings []string
	// Consequences describe what a write does to running or future work. Snapshot.Inspect sets them.
	Consequences []string

	// markerErased is true if Marker is the copy from the apply record.
	markerErased bool
	// ownerSerial is the LastApplied.OwnerSerial that makes the state's owner the current one.
	ownerSerial uint64
}

// StoredData is a field whose live value is not empty.
type StoredData struct {
	Field string
	// Unconfirmed is true if the server does not show whether the field has a value.
	Unconfirmed bool
}

// IsOrphan reports whether the state's owner owns the object and no longer declares it.
func (o *ObjectState) IsOrphan(state *desired.State) bool {
	return o.Desired == nil && o.isOwnedBy(state.FullOwner())
}

func (o *ObjectState) isOwnedBy(owner string) bool {
	return owner != "" && o.Exists && o.Marker != nil && o.Marker.Version <= markerVersion && o.Marker.Owner == owner
}

// Declaration is the part of a declared object that the planner needs.
type Declaration struct {
	File string
	// Keep is true for `drift: keep`.
	Keep       bool
	Protection Protection
	// RenamedFrom is the name of the object, of the same kind, whose live value moves to this one.
	RenamedFrom string
	// Spec is the fingerprint input: everything declared except the description and the windows.
	// It must not depend on the time, on the server, or on whether a secret is resolved.
	// Its secrets are also redacted from the object's messages.
	Spec []secret.Text
	// LegacySpec is the Spec that format 1 markers cover, which depends on formatting. It is nil if that is Spec.
	LegacySpec []secret.Text
	// Value is the canonical value of a kept object. Unlike Spec, it has the same parts whether or not they are secret,
	// and the template of a part may contain typed secrets. It is nil if that is Spec.
	Value []secret.Text
	// ManagedFields names the declared fields among those that can be StoredData.
	ManagedFields []string
	// Windows has the text of each `during` entry, for the fingerprint and the plan.
	Windows []string
	// Description is nil if it is not managed, or if the kind has none.
	Description *string
	// Team is nil if it is not managed, and empty for no team.
	Team *string
	// IsGenerated is true if Spec is damper's own output, which a new release can change for the same declaration.
	IsGenerated bool
	// Partial is true if a write leaves live values that the configuration does not declare.
	Partial bool
	// Unmarked is true if the object cannot store a marker, and is compared by value only.
	Unmarked bool
}

// NewDeclaration returns the declaration of the object at origin.
func NewDeclaration(state *desired.State, origin desired.Origin, spec ...secret.Text) *Declaration {
	declaration := &Declaration{File: state.MarkerFileName(origin), Keep: origin.Drift == desired.Keep, Spec: spec}
	if origin.Protect != nil {
		declaration.Protection = Protection(strconv.FormatBool(*origin.Protect))
	}
	return declaration
}

// selectSpec returns the fingerprint input for the format of marker.
func (d *Declaration) selectSpec(marker *Marker) []secret.Text {
	if marker.Version == legacyMarkerVersion && d.LegacySpec != nil {
		return d.LegacySpec
	}
	return d.Spec
}

// listValue returns the input of a ValueFingerprint.
func (d *Declaration) listValue() []secret.Text {
	value := slices.Clone(d.Value)
	if value == nil {
		value = slices.Clone(d.Spec)
	}
	for _, window := range d.Windows {
		value = append(value, secret.Plain(window))
	}
	return value
}

// unresolvedReferences returns the references in Spec that had no value, sorted.
func (d *Declaration) unresolvedReferences() []string {
	var references []string
	for _, text := range d.Spec {
		references = append(references, text.UnresolvedReferences()...)
	}
	slices.Sort(references)
	return slices.Compact(references)
}

// Field is one value of an object. Desired and Live are compared as text, so a Reader must format equal values identically.
type Field struct {
	Name string
	// Desired and Live are nil if absent. If either is secret, neither is printed.
	Desired, Live *secret.Text
	// Typed is true if the live value cannot be a secret, because it is not free text: a count, a flag or a declared name.
	Typed bool
	// Hidden is true if the server does not return the exact value. The field then never differs, and is resent periodically.
	Hidden bool
	// Reformatted is true if the server re-serialises the value, so that the stored text may be formatted differently from both sides.
	Reformatted bool
	// WindowValues are the values that `during` gives the field at other times.
	WindowValues []string
}

// PlainValue returns a non-secret value for a Field.
func PlainValue(text string) *secret.Text { return new(secret.Plain(text)) }

func (f Field) isUnresolved() bool { return f.Desired != nil && f.Desired.IsUnresolved() }

func (f Field) isSecret() bool {
	return f.Desired != nil && f.Desired.IsSecret() || f.Live != nil && f.Live.IsSecret()
}

func (f Field) differs() bool {
	if f.Hidden || f.isUnresolved() {
		return false
	}
	if f.Desired == nil || f.Live == nil {
		return f.Desired != f.Live
	}
	return f.Desired.Reveal() != f.Live.Reveal()
}

func (f Field) hasWindowValue() bool {
	return f.Live != nil && slices.Contains(f.WindowValues, f.Live.Reveal())
}
