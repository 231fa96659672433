package reconcile

import (
	"maps"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/resource"
)

// Report is the result of a pass: a plan, or the outcome of applying it. It is sorted, and contains no secret.
type Report struct {
	Owner  string    `json:"owner,omitempty"`
	Time   time.Time `json:"time"`
	DryRun bool      `json:"dry_run"`
	Source
	// Changes has an entry for each object, also for those in sync.
	Changes  []Change    `json:"objects"`
	Holds    []Hold      `json:"holds,omitempty"`
	Errors   []PassError `json:"errors,omitempty"`
	Warnings []string    `json:"warnings,omitempty"`
	// UnmatchedDAGs are the DAGs that a rule matched in the last apply, and that none matches now.
	UnmatchedDAGs []resource.ID `json:"unmatched_dags,omitempty"`
	// EnvironmentConflict is a copy of Plan.EnvironmentConflict, for later passes over single objects.
	EnvironmentConflict string `json:"-"`
	// IsRefused is true if nothing was written because of Plan.Refusal, which is among the errors.
	IsRefused bool `json:"-"`
	// WasRecordRestored is true if the serial of an apply record has decreased since the previous pass, as after a restore from a backup.
	WasRecordRestored bool `json:"-"`
	// Skipped is a copy of Plan.Skipped.
	Skipped []resource.ID `json:"-"`
	// ResyncDuration is how long a service's last read of all objects took. Only its merged report has it.
	ResyncDuration time.Duration `json:"-"`
	// Positions has the position of the configuration in the apply record of each server.
	Positions map[resource.Server]RecordPosition `json:"-"`
}

// Source identifies the configuration and the servers that a report is about. Package target sets it.
type Source struct {
	Environment string `json:"environment,omitempty"`
	// Servers has the addresses, without credentials.
	Servers []string `json:"servers,omitempty"`
	Commit  string   `json:"commit,omitempty"`
	// Dirty is true if a loaded file differs from Commit.
	Dirty bool `json:"dirty,omitempty"`
	// ChangedSince is the commit of --changed-since. Objects that are declared as they are there were not read.
	ChangedSince string `json:"changed_since,omitempty"`
	// HasPolicy is true if a path policy applies, so that it matters which file declares an object.
	HasPolicy bool `json:"-"`
}

// PassError is an error that concerns more than one object.
type PassError struct {
	Kind    resource.Kind `json:"kind,omitempty"` // set if the kind could not be read
	Message string        `json:"message"`
}

// HasFailures reports whether the pass has an error, or a failed or conflicting object.
func (r *Report) HasFailures() bool {
	return len(r.Errors) > 0 || slices.ContainsFunc(r.Changes, func(c Change) bool { return c.State == StateFailed || c.State == StateConflict })
}

// HasPendingChanges reports whether part of the configuration has not taken effect yet. Kept and held drift does not count,
// and neither does a scaling step in a dry run.
func (r *Report) HasPendingChanges() bool {
	hasPendingHold := slices.ContainsFunc(r.Holds, func(h Hold) bool { return h.Pending && (h.Pause || h.Slots != nil) })
	return hasPendingHold || slices.ContainsFunc(r.Changes, func(c Change) bool {
		isScaling := r.DryRun && c.Capacity.IsScaling && c.BlockedBy == ""
		return c.State == StateOutOfSync || c.State == StatePending && !isScaling || c.State == StateHeld && c.Cause == CauseConfig
	})
}

// HasReadError reports whether kind could not be read.
func (r *Report) HasReadError(kind resource.Kind) bool {
	return slices.ContainsFunc(r.Errors, func(e PassError) bool { return e.Kind == kind })
}

// Find returns the change of an object. r may be nil.
func (r *Report) Find(id resource.ID) (Change, bool) {
	if change := r.findChange(id); change != nil {
		return *change, true
	}
	return Change{}, false
}

func (r *Report) findChange(id resource.ID) *Change {
	if r == nil {
		return nil
	}
	index, found := slices.BinarySearchFunc(r.Changes, id, func(c Change, id resource.ID) int { return c.ID.Compare(id) })
	if !found {
		return nil
	}
	return &r.Changes[index]
}

// SelectIDs returns the IDs of the changes that satisfy match.
func (r *Report) SelectIDs(match func(*Change) bool) []resource.ID {
	var ids []resource.ID
	for i := range r.Changes {
		if match(&r.Changes[i]) {
			ids = append(ids, r.Changes[i].ID)
		}
	}
	return ids
}

// FailedPrerequisites returns the prerequisites that could not be created. While there are any, nothing is unpaused or deleted.
func (r *Report) FailedPrerequisites() []resource.ID {
	return r.SelectIDs((*Change).isFailedPrerequisite)
}

// Merge returns r updated with a later pass over scope. The objects of a kind that could not be read keep their last state.
func (r *Report) Merge(later *Report, scope Scope) *Report {
	merged := *later
	merged.Errors = slices.Clone(later.Errors)
	merged.Positions = map[resource.Server]RecordPosition{}
	maps.Copy(merged.Positions, r.Positions)
	maps.Copy(merged.Positions, later.Positions)
	// The service merges after every small pass, so growing this slice incrementally would dominate its allocations.
	merged.Changes = append(make([]Change, 0, max(len(r.Changes), len(later.Changes))), later.Changes...)
	for _, change := range r.Changes {
		// A pass may report an object outside its scope: the source of a rename.
		isReplaced := scope.Contains(change.ID) || later.findChange(change.ID) != nil
		if !isReplaced || later.HasReadError(change.ID.Kind) {
			merged.Changes = append(merged.Changes, change)
		}
	}
	slices.SortFunc(merged.Changes, compareChanges)
	if scope[AllObjects] {
		return &merged
	}
	for _, passError := range r.Errors {
		if !scope.containsAnyOf(passError.Kind) {
			merged.Errors = append(merged.Errors, passError)
		}
	}
	merged.Holds = slices.Clone(later.Holds)
	refreshedHolds := map[resource.ID]bool{}
	for _, hold := range later.Holds {
		refreshedHolds[hold.ID] = true
	}
	for _, hold := range r.Holds {
		if !refreshedHolds[hold.ID] && !scope.containsAnyOf(hold.ID.Kind) {
			merged.Holds = append(merged.Holds, hold)
		}
	}
	merged.addWarnings(r.Warnings...)
	return &merged
}

// addWarnings keeps Warnings sorted and free of duplicates.
func (r *Report) addWarnings(warnings ...string) {
	r.Warnings = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Warnings, warnings))))
}

func compareChanges(a, b Change) int { return a.ID.Compare(b.ID) }

func filterChanges(changes []Change, match func(*Change) bool) []Change {
	var matching []Change
	for i := range changes {
		if match(&changes[i]) {
			matching = append(matching, changes[i])
		}
	}
	return matching
}
