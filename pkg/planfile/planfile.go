// Package planfile saves a reviewed plan, and checks that an apply makes no other write.
package planfile

import (
	"fmt"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// File is the saved plan of one environment. Like the JSON output it contains no secret, and contains the hash of a secret only if a
// fingerprint key is set.
type File struct {
	Format int `json:"format"`
	Binding
	// Commit is informational: the commit that merges a pull request differs from the reviewed commit.
	Commit string  `json:"commit,omitempty"`
	Writes []Write `json:"writes"`
}

// Binding identifies the owner, environment and servers for which a plan is valid.
type Binding struct {
	Owner       string `json:"owner"`
	Environment string `json:"environment"`
	// Airflow and Nomad are empty for a server that the configuration does not use.
	Airflow string `json:"airflow"`
	Nomad   string `json:"nomad"`
}

// Write is one reviewed write.
type Write struct {
	ID string `json:"id"`
	// Action is empty for a write that was waiting for a precondition, such as the parse of a DAG.
	Action      reconcile.Action      `json:"action,omitempty"`
	Adopt       bool                  `json:"adopt,omitempty"`
	Destructive bool                  `json:"destructive,omitempty"`
	Diffs       []reconcile.FieldDiff `json:"diffs,omitempty"`
	// Unchecked is true if a reference had no value, so that the plan could not compare the secret.
	Unchecked    bool                         `json:"unchecked,omitempty"`
	Fingerprints reconcile.ReviewFingerprints `json:"fingerprints,omitzero"`
	// EditedAt is the time of the last edit in the audit log. It identifies a live value that Diffs does not show.
	EditedAt time.Time `json:"edited_at,omitzero"`
}

// needsReview reports whether change has a write other than a scaling step, which follows the demand at the time of the apply.
func needsReview(change reconcile.Change) bool {
	return change.Action != reconcile.ActionNone && change.Action != reconcile.ActionScale
}

// New returns the plan of a dry run.
func New(binding Binding, commit string, report *reconcile.Report) File {
	file := File{Format: singleFormat, Binding: binding, Commit: commit, Writes: []Write{}}
	for _, change := range report.Changes {
		if needsReview(change) || change.State == reconcile.StatePending && change.BlockedBy != "" {
			file.Writes = append(file.Writes, newWrite(change))
		}
	}
	return file
}

func newWrite(change reconcile.Change) Write {
	write := Write{
		ID: change.ID.String(), Action: change.Action, Adopt: change.Adopt, Destructive: change.Destructive,
		Diffs: change.Diffs, Unchecked: len(change.UnresolvedReferences) > 0, Fingerprints: change.Fingerprints,
	}
	if change.Edit != nil {
		write.EditedAt = change.Edit.At
	}
	return write
}

// checkBinding returns an error if the plan was computed for another owner, environment or server.
func (f File) checkBinding(current Binding) error {
	for _, setting := range []struct{ name, reviewed, current string }{
		{"owner", f.Owner, current.Owner},
		{"environment", f.Environment, current.Environment},
		{"Airflow", f.Airflow, current.Airflow},
		{"Nomad", f.Nomad, current.Nomad},
	} {
		if setting.reviewed != setting.current {
			return fmt.Errorf("nothing is written: the saved plan is for %s %q, but this run has %q", setting.name, setting.reviewed, setting.current)
		}
	}
	return nil
}
