package airflowkind

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// MaskedSuffix makes any key sensitive on every Airflow release.
const MaskedSuffix = "_secret"

// Exposure is a credential that a write of one field would copy unmasked into Airflow's audit log.
// The methods of a nil Exposure accept every write.
type Exposure struct {
	Version   airflow.Version
	FieldName string // value or extra
	Location  string // the field, or the credential's path in it
	Remedy    string // a change after which this release masks the credential
	// IsKnown is false if the value only resembles a credential. That causes a warning instead of an error.
	IsKnown bool
}

func (e *Exposure) newError() error {
	return fmt.Errorf("%s would copy the credential in `%s` unmasked into its audit log; %s, or set `allow_plaintext: true`", e.Version, e.Location, e.Remedy)
}

// Annotate fails object if its next write sends the field. Otherwise it adds a warning, because a later write may send it.
func (e *Exposure) Annotate(object *reconcile.ObjectState) {
	switch {
	case e == nil:
	case !e.IsKnown:
		object.Warnings = append(object.Warnings,
			fmt.Sprintf("%s copies `%s` unmasked into its audit log; if that is a credential, %s; otherwise set `allow_plaintext: true`", e.Version, e.Location, e.Remedy))
	case e.isSentByNextWrite(object):
		object.Err = cmp.Or(object.Err, e.newError())
	default:
		object.Warnings = append(object.Warnings, "a write of `"+e.FieldName+"` will be refused: "+e.newError().Error())
	}
}

// isSentByNextWrite is false for an existing kept object: only the planner can determine whether its value is overwritten.
func (e *Exposure) isSentByNextWrite(object *reconcile.ObjectState) bool {
	if !object.Exists {
		return true
	}
	return !object.Desired.Keep && slices.ContainsFunc(object.Fields, func(field reconcile.Field) bool {
		switch {
		case !e.containsField(field.Name):
			return false
		case field.Hidden, field.Desired == nil, field.Live == nil:
			return true
		}
		return !field.Desired.IsUnresolved() && field.Desired.Reveal() != field.Live.Reveal()
	})
}

// CheckWrite returns an error if change must send the field. Otherwise it reports whether the write must omit the field.
func (e *Exposure) CheckWrite(change reconcile.Change) (mustOmit bool, err error) {
	if e == nil || !e.IsKnown || change.MetadataOnly {
		return false, nil
	}
	hasDiff := slices.ContainsFunc(change.Diffs, func(diff reconcile.FieldDiff) bool { return e.containsField(diff.Field) })
	if change.Action == reconcile.ActionCreate || hasDiff || slices.ContainsFunc(change.ReplacedSecrets, e.containsField) {
		return false, e.newError()
	}
	return true, nil
}

func (e *Exposure) containsField(name string) bool { return strings.HasPrefix(name, e.FieldName) }

// SelectCredential returns the credential to report: a known one if there is one.
func SelectCredential(credentials []Credential) (Credential, bool) {
	if len(credentials) == 0 {
		return Credential{}, false
	}
	return credentials[max(slices.IndexFunc(credentials, func(c Credential) bool { return c.IsKnown }), 0)], true
}
