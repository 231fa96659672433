package report

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

const maxListWidth = 100

// objectGroup is a compact list of objects, which follows the entries of a plan.
type objectGroup struct {
	heading string
	items   []string
}

// groupObjects returns the groups that are not empty.
func groupObjects(report *reconcile.Report) []objectGroup {
	var matchedDAGs, unmatchedDAGs, heldItems, resentItems, uncheckedItems, warnings []string
	for _, id := range report.UnmatchedDAGs {
		unmatchedDAGs = append(unmatchedDAGs, EscapeControlChars(id.String()))
	}
	for _, change := range report.Changes {
		id := EscapeControlChars(change.ID.String())
		if len(change.UnresolvedReferences) > 0 && change.State != reconcile.StateFailed {
			uncheckedItems = append(uncheckedItems, id+formatParenthesized(change.UnresolvedReferences))
		}
		switch {
		case hasOwnEntry(change):
		case change.State == reconcile.StateHeld:
			heldItems = append(heldItems, id)
		case change.Action == reconcile.ActionResend:
			resentItems = append(resentItems, id+formatParenthesized(change.ReplacedSecrets))
		case change.NewlyMatched && report.DryRun:
			// DAGs have no owner, so only this list shows that a glob or a tag now matches more DAGs.
			matchedDAGs = append(matchedDAGs, id)
		}
		if !hasOwnEntry(change) {
			for _, warning := range change.Warnings {
				warnings = append(warnings, id+": "+EscapeControlChars(warning))
			}
		}
	}
	resentHeading := "Sent again, because the server does not show their exact values"
	if report.DryRun {
		resentHeading = "An apply sends these again, because the server does not show their exact values"
	}
	groups := []objectGroup{
		{"DAGs that the rules newly match, already as declared", matchedDAGs},
		{"DAGs that the rules no longer match", unmatchedDAGs},
		{"Held", heldItems},
		{resentHeading, resentItems},
		{"Unchecked, because a secret is unset or empty", uncheckedItems},
		{"Warnings", warnings},
	}
	return slices.DeleteFunc(groups, func(group objectGroup) bool { return len(group.items) == 0 })
}

// formatParenthesized returns " (a b)", or "" if there are no items.
func formatParenthesized(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return " (" + EscapeControlChars(strings.Join(items, " ")) + ")"
}

// wrapItems joins items into indented lines, and starts a new line at maxListWidth.
func wrapItems(items []string) string {
	var text strings.Builder
	lineWidth := 0
	for _, item := range items {
		if lineWidth > 0 && lineWidth+len(item) > maxListWidth {
			text.WriteString("\n")
			lineWidth = 0
		}
		text.WriteString("  " + item)
		lineWidth += 2 + len(item)
	}
	return text.String() + "\n"
}
