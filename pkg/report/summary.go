package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Counts is the summary of a report.
type Counts struct {
	Create int `json:"create"`
	Update int `json:"update"`
	Adopt  int `json:"adopt"`
	Delete int `json:"delete"`
	Resend int `json:"resend"`
	Scale  int `json:"scale"`
	// Destructive is the number of counted writes that lose data which the configuration cannot recreate.
	Destructive int `json:"destructive"`
	// States is the number of objects in each state.
	States map[reconcile.State]int `json:"states"`

	unchanged int // objects that were in sync without a change
}

// CountChanges counts the planned writes of a dry run, or the applied writes of any other report.
func CountChanges(report *reconcile.Report) Counts {
	counts := Counts{States: map[reconcile.State]int{}}
	for _, change := range report.Changes {
		counts.States[change.State]++
		if change.State == reconcile.StateInSync && !hasOwnEntry(change) {
			counts.unchanged++
		}
		if change.Action == reconcile.ActionNone || !report.DryRun && !change.Applied {
			continue
		}
		if change.Destructive {
			counts.Destructive++
		}
		switch {
		case change.Action == reconcile.ActionCreate:
			counts.Create++
		case change.Action == reconcile.ActionDelete:
			counts.Delete++
		case change.Action == reconcile.ActionScale:
			counts.Scale++
		case change.Action == reconcile.ActionResend:
			counts.Resend++
		case change.Action == reconcile.ActionUpdateMarker && change.Adopt:
			counts.Adopt++
		default:
			counts.Update++
		}
	}
	return counts
}

// FormatSummary returns the last line of a report.
func FormatSummary(report *reconcile.Report) string {
	counts := CountChanges(report)
	var stateCounts []string
	for _, state := range reconcile.States {
		switch state {
		case reconcile.StateOutOfSync, reconcile.StateInSync:
		case reconcile.StateConflict:
			stateCounts = appendNonZeroCount(stateCounts, counts.States[state], "in conflict")
		default:
			stateCounts = appendNonZeroCount(stateCounts, counts.States[state], string(state))
		}
	}
	stateCounts = appendNonZeroCount(stateCounts, counts.unchanged, "in sync")
	return joinSentences(formatWriteCounts(report, counts), strings.Join(stateCounts, ", "), describePendingFreeze(report), describePendingResize(report),
		describeErrors(report), describeSkippedObjects(report))
}

func describeSkippedObjects(report *reconcile.Report) string {
	if report.ChangedSince == "" {
		return ""
	}
	return fmt.Sprintf("Only objects whose declarations changed since commit %.12s were compared; drift elsewhere was skipped", report.ChangedSince)
}

// joinSentences omits the empty sentences, and ends each remaining sentence with a period.
func joinSentences(sentences ...string) string {
	return strings.Join(slices.DeleteFunc(sentences, func(sentence string) bool { return sentence == "" }), ". ") + "."
}

func describePendingFreeze(report *reconcile.Report) string {
	if slices.ContainsFunc(report.Holds, func(hold reconcile.Hold) bool { return hold.Pending && hold.Pause }) {
		return "A freeze has DAGs to pause or resume"
	}
	return ""
}

func describePendingResize(report *reconcile.Report) string {
	if slices.ContainsFunc(report.Holds, func(hold reconcile.Hold) bool { return hold.Pending && hold.Slots != nil }) {
		return "A hold has pools to resize or restore"
	}
	return ""
}

// describeErrors names the kinds that could not be read, and that the counts therefore exclude.
func describeErrors(report *reconcile.Report) string {
	var unreadKinds []string
	for _, kind := range resource.Kinds {
		if report.HasReadError(kind) {
			unreadKinds = append(unreadKinds, string(kind)+"s")
		}
	}
	switch {
	case len(unreadKinds) > 0:
		return "Incomplete: could not read " + strings.Join(unreadKinds, ", ")
	case len(report.Errors) > 0:
		return "There were errors"
	}
	return ""
}

// formatWriteCounts returns "" if there is no write although the servers may differ from the configuration.
func formatWriteCounts(report *reconcile.Report, counts Counts) string {
	prefix := "Applied: "
	labels := []string{"created", "changed", "adopted", "deleted", "scaled"}
	if report.DryRun {
		prefix = "Plan: "
		labels = []string{"to create", "to change", "to adopt", "to delete", "to scale"}
	}
	var writeCounts []string
	for i, count := range []int{counts.Create, counts.Update, counts.Adopt, counts.Delete, counts.Scale} {
		writeCounts = appendNonZeroCount(writeCounts, count, labels[i])
	}
	switch {
	case counts.Destructive > 0:
		return fmt.Sprintf("%s%s (%d destructive)", prefix, strings.Join(writeCounts, ", "), counts.Destructive)
	case len(writeCounts) > 0:
		return prefix + strings.Join(writeCounts, ", ")
	case report.HasFailures(), report.HasPendingChanges():
		return ""
	}
	return "No changes"
}

func appendNonZeroCount(parts []string, count int, label string) []string {
	if count == 0 {
		return parts
	}
	return append(parts, fmt.Sprintf("%d %s", count, label))
}
