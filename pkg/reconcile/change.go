package reconcile

import (
	"github.com/damper-ctl/damper/pkg/resource"
)

// Change is the planner's decision about one object: the write, if any, and the object's state. It contains no secret.
type Change struct {
	ID     resource.ID `json:"id"`
	State  State       `json:"state"`
	Reason string      `json:"reason,omitempty"`
	Action Action      `json:"action,omitempty"`
	Cause  Cause       `json:"cause,omitempty"`
	// Adopt is true if the write takes ownership of an existing object.
	Adopt   bool `json:"adopt,omitempty"`
	Applied bool `json:"applied,omitempty"`
	Exists  bool `json:"exists"`
	// Undeclared is true if the object has left the configuration.
	Undeclared bool `json:"undeclared,omitempty"`
	// NewlyMatched is true for a DAG that no rule matched in the last apply.
	NewlyMatched bool `json:"newly_matched,omitempty"`

	// Destructive is true if the write removes data that the configuration cannot recreate. DataLoss describes that data.
	Destructive bool     `json:"destructive,omitempty"`
	DataLoss    []string `json:"data_loss,omitempty"`
	// ReplacedSecrets names the fields in which the write sends a secret over an existing value.
	ReplacedSecrets []string `json:"replaced_secrets,omitempty"`
	// Consequences describe what the write does to running or future work, such as the runs that a pause strands.
	Consequences []string `json:"consequences,omitempty"`

	File  string      `json:"file,omitempty"`
	Diffs []FieldDiff `json:"diffs,omitempty"`
	// UnresolvedReferences lists the references that had no value.
	UnresolvedReferences []string `json:"unchecked,omitempty"`
	Edit                 *Edit    `json:"edit,omitempty"`
	Notes                []string `json:"notes,omitempty"`
	Warnings             []string `json:"warnings,omitempty"`
	Health               Health   `json:"health,omitzero"`
	Capacity             Capacity `json:"capacity,omitzero"`

	Execution `json:"execution,omitzero"`
}

// Execution is the part of a Change that Apply and the service need, and that output formats omit.
type Execution struct {
	// Marker is the marker to write. It is nil if the object cannot store one.
	Marker *Marker `json:"marker,omitempty"`
	// Description is the description to write, with the marker at its end.
	Description string `json:"description,omitempty"`
	// Team is the team to write. It is nil if the live one stays, and empty to clear that.
	Team *string `json:"team,omitempty"`
	// MetadataOnly is true if only the description, the team and the marker are written.
	MetadataOnly bool `json:"metadata_only,omitempty"`
	// Replace is true if --force permits the replacement that the object's Restriction describes.
	Replace bool `json:"replace,omitempty"`
	// CopyFrom is the name of the object whose live value a create sends instead of the declared one.
	CopyFrom string `json:"copy_from,omitempty"`
	// OmitFields names the managed fields that an update leaves as they are, because another writer rotated their secrets.
	OmitFields []string `json:"omit_fields,omitempty"`
	// SecretHash is the HMAC of the declared secrets. SecretRotated is true if it is new to the service.
	SecretHash    string `json:"-"`
	SecretRotated bool   `json:"secret_rotated,omitempty"`
	// DeclarationDigest is the object's part of Claim.Declarations. It is set only in a service.
	DeclarationDigest string `json:"-"`
	// Unpause, Revision, NeedsHealthCheck and RecordOutdated are copied from the ObjectState.
	Unpause          bool   `json:"unpause,omitempty"`
	Revision         uint64 `json:"revision,omitempty"`
	NeedsHealthCheck bool   `json:"needs_health_check,omitempty"`
	RecordOutdated   bool   `json:"record_outdated,omitempty"`
	// Requeue is true if the object is pending on a condition that should end without a write.
	Requeue bool `json:"requeue,omitempty"`
	// ReadFailed is true if the object failed before it could be compared, so a retry may succeed.
	ReadFailed bool `json:"read_failed,omitempty"`
	// RestoresMarker is true if the write only puts back a marker that a task erased.
	RestoresMarker bool               `json:"restores_marker,omitempty"`
	Fingerprints   ReviewFingerprints `json:"fingerprints,omitzero"`
	// BlockedBy is the name of the guard that decided the state, if one did.
	BlockedBy string `json:"blocked_by,omitempty"`
}

// Action is the type of a write. Unless MetadataOnly is set, every action except repair, scale and delete sends all declared values.
type Action string

// The actions.
const (
	ActionNone         Action = ""
	ActionCreate       Action = "create"
	ActionUpdate       Action = "update"
	ActionUpdateMarker Action = "mark"   // only the ownership marker differs
	ActionResend       Action = "resend" // no known difference, but some values cannot be read back
	ActionRepair       Action = "repair" // see ObjectState.Repair
	ActionScale        Action = "scale"  // writes only the desired counts or slots of Change.Capacity
	ActionDelete       Action = "delete"
)

// Cause is why an object differs. It is empty if that cannot be determined.
type Cause string

// The causes.
const (
	CauseConfig Cause = "files"
	CauseDrift  Cause = "drift"
	CauseWindow Cause = "window"
	CauseRetry  Cause = "retry"
	// CauseAutoscale is the cause of every ActionScale.
	CauseAutoscale Cause = "autoscale"
)

// State is the reconciliation state of an object.
type State string

// The states.
const (
	StateInSync     State = "in_sync"
	StateOutOfSync  State = "due" // a write is planned
	StatePending    State = "pending"
	StateFailed     State = "failed"
	StateConflict   State = "conflict"
	StateKept       State = "kept"
	StateHeld       State = "held"
	StatePaused     State = "paused" // by an operator or the scheduler, although declared as running
	StateContested  State = "contested"
	StateSuperseded State = "superseded"
	StateUndeclared State = "undeclared" // owned, no longer declared, and not pruned
)

// States lists the states in descending order of severity.
var States = []State{
	StateFailed, StateConflict, StateContested, StateOutOfSync, StatePending, StateSuperseded,
	StatePaused, StateHeld, StateKept, StateUndeclared, StateInSync,
}

// FieldDiff is one field that differs. Old and New are nil if the value is absent.
type FieldDiff struct {
	Field string  `json:"field"`
	Old   *string `json:"old,omitempty"`
	New   *string `json:"new,omitempty"`
	// OldIsUnverified is true if the configuration did not write Old, which is included only because it appears harmless.
	OldIsUnverified bool `json:"old_unverified,omitempty"`
}

// RevertsDrift reports whether the change reverts, or would revert, an edit made on the server.
func (c *Change) RevertsDrift() bool {
	return c.Cause == CauseDrift || c.Cause == "" && (c.Action == ActionCreate || c.Action == ActionUpdate)
}

func (c *Change) sendsValues() bool {
	return c.Action != ActionNone && c.Action != ActionRepair && c.Action != ActionScale && c.Action != ActionDelete && !c.MetadataOnly
}

// wasConverged reports whether the object was in sync after this change, or differed only by drift.
func (c *Change) wasConverged() bool { return c.State == StateInSync || c.Cause == CauseDrift }

func (c *Change) unpausesDAG() bool { return c.Unpause && c.Action == ActionUpdate }

// isFailedPrerequisite reports whether an object that DAGs may depend on could not be created.
func (c *Change) isFailedPrerequisite() bool {
	return c.State == StateFailed && !c.Exists && c.ID.Kind.Info().IsPrerequisite
}

func (c *Change) cancelWrite(state State, reason string) {
	c.Action = ActionNone
	c.Adopt = false
	c.ReplacedSecrets = nil
	c.State = state
	c.Reason = reason
}
