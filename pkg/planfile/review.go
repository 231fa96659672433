package planfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

const (
	maxListedDifferences = 20
	maxValueLength       = 80
	// contextLength is the number of equal characters that an excerpt has on each side of a difference.
	contextLength = 15
	ellipsis      = "..."
)

// Review returns an error that lists the writes of plan which the saved plan does not have with the same old and
// new values. Saved writes that are no longer needed are ignored, so an apply that was interrupted can be repeated.
func (f File) Review(plan reconcile.Plan) error {
	reviewedByID := make(map[string]Write, len(f.Writes))
	for _, write := range f.Writes {
		reviewedByID[write.ID] = write
	}
	var differences []string
	for _, change := range plan.Changes {
		if !needsReview(change) || change.RestoresMarker {
			continue
		}
		currentWrite := newWrite(change)
		difference := fmt.Sprintf("%s is not in the saved plan%s", currentWrite.Action, formatDiffs(currentWrite.Diffs))
		if reviewedWrite, found := reviewedByID[currentWrite.ID]; found {
			difference = describeDifference(reviewedWrite, currentWrite)
		}
		if difference != "" {
			differences = append(differences, currentWrite.ID+": "+difference)
		}
	}
	if len(differences) == 0 {
		return nil
	}
	if omittedCount := len(differences) - maxListedDifferences; omittedCount > 0 {
		differences = append(differences[:maxListedDifferences], fmt.Sprintf("and %d more", omittedCount))
	}
	return fmt.Errorf("the apply differs from the saved plan, so it is refused; review a new plan\n%s", strings.Join(differences, "\n"))
}

// describeDifference returns "" if reviewedWrite covers currentWrite.
func describeDifference(reviewedWrite, currentWrite Write) string {
	wasDelete := reviewedWrite.Action == reconcile.ActionDelete || reviewedWrite.Action == reconcile.ActionNone && reviewedWrite.Fingerprints.Declaration == ""
	if wasDelete != (currentWrite.Action == reconcile.ActionDelete) || currentWrite.Action == reconcile.ActionCreate && !reviewedWrite.mayCreate() {
		return fmt.Sprintf("%s is needed, but the saved plan has %s", currentWrite.Action, cmp.Or(string(reviewedWrite.Action), "no write"))
	}
	for _, diff := range currentWrite.Diffs {
		if reviewedWrite.covers(diff) {
			continue
		}
		index := slices.IndexFunc(reviewedWrite.Diffs, func(d reconcile.FieldDiff) bool { return d.Field == diff.Field })
		if index < 0 {
			return fmt.Sprintf("%s is not in the saved plan", formatDiff(diff))
		}
		return formatMismatch(diff, reviewedWrite.Diffs[index])
	}
	switch {
	case reviewedWrite.Fingerprints.Declaration != currentWrite.Fingerprints.Declaration:
		return "the declaration has changed since the review"
	case reconcile.KeyedFingerprintsDiffer(reviewedWrite.Fingerprints.Secrets, currentWrite.Fingerprints.Secrets):
		return "a secret has changed since the review"
	case reconcile.KeyedFingerprintsDiffer(reviewedWrite.Fingerprints.Live, currentWrite.Fingerprints.Live) && !reviewedWrite.Unchecked:
		return "a live value has changed since the review"
	case !reviewedWrite.EditedAt.IsZero() && currentWrite.EditedAt.After(reviewedWrite.EditedAt) && slices.ContainsFunc(currentWrite.Diffs, hidesOldValue):
		return "the object was edited again since the review, and the plan does not show its live value"
	case currentWrite.Destructive && !reviewedWrite.Destructive:
		return "the write has become destructive since the review"
	case currentWrite.Adopt && !reviewedWrite.Adopt && reviewedWrite.Action != reconcile.ActionNone:
		return "the object now exists with another owner, or none"
	}
	return ""
}

func hidesOldValue(diff reconcile.FieldDiff) bool {
	return diff.Old != nil && (strings.Contains(*diff.Old, reconcile.OmittedValue) || strings.Contains(*diff.Old, secret.Redacted))
}

func (w Write) mayCreate() bool {
	return w.Action == reconcile.ActionCreate || w.Action == reconcile.ActionNone
}

func (w Write) covers(diff reconcile.FieldDiff) bool {
	isSecret := diff.New != nil && *diff.New == secret.Redacted
	return w.Unchecked && isSecret || slices.ContainsFunc(w.Diffs, func(reviewedWrite reconcile.FieldDiff) bool {
		// An object that did not exist yet, such as an unparsed DAG, had no old value to review.
		hadNoOldValue := w.Action == reconcile.ActionNone && reviewedWrite.Old == nil
		return reviewedWrite.Field == diff.Field && isSameValue(reviewedWrite.New, diff.New) && (hadNoOldValue || isSameValue(reviewedWrite.Old, diff.Old))
	})
}

func isSameValue(first, second *string) bool {
	return first == second || first != nil && second != nil && *first == *second
}

func formatDiffs(diffs []reconcile.FieldDiff) string {
	if len(diffs) == 0 {
		return ""
	}
	return " (" + formatDiff(diffs[0]) + ")"
}

// formatMismatch describes two diffs of one field, and reduces long values to the part in which the diffs differ.
func formatMismatch(current, reviewed reconcile.FieldDiff) string {
	current.Old, reviewed.Old = extractDifference(current.Old, reviewed.Old)
	current.New, reviewed.New = extractDifference(current.New, reviewed.New)
	return fmt.Sprintf("%s, but the saved plan has %s", formatDiff(current), formatDiff(reviewed))
}

// extractDifference removes the common prefix and suffix of first and second, except for contextLength characters,
// if they differ and either exceeds maxValueLength.
func extractDifference(first, second *string) (firstExcerpt, secondExcerpt *string) {
	if first == nil || second == nil || *first == *second {
		return first, second
	}
	firstRunes, secondRunes := []rune(*first), []rune(*second)
	if max(len(firstRunes), len(secondRunes)) <= maxValueLength {
		return first, second
	}
	minLength := min(len(firstRunes), len(secondRunes))
	var prefixLength, suffixLength int
	for prefixLength < minLength && firstRunes[prefixLength] == secondRunes[prefixLength] {
		prefixLength++
	}
	for prefixLength+suffixLength < minLength && firstRunes[len(firstRunes)-1-suffixLength] == secondRunes[len(secondRunes)-1-suffixLength] {
		suffixLength++
	}
	extract := func(runes []rune) *string {
		start, end := max(prefixLength-contextLength, 0), min(len(runes)-suffixLength+contextLength, len(runes))
		excerpt := string(runes[start:end])
		if start > 0 {
			excerpt = ellipsis + excerpt
		}
		if end < len(runes) {
			excerpt += ellipsis
		}
		return &excerpt
	}
	return extract(firstRunes), extract(secondRunes)
}

// formatDiff omits an old value that Markdown would not print, because the review error also appears in Markdown
// output.
func formatDiff(diff reconcile.FieldDiff) string {
	if diff.OldIsUnverified {
		diff.Old = new(reconcile.OmittedValue)
	}
	return fmt.Sprintf("%s: %s -> %s", diff.Field, formatValue(diff.Old), formatValue(diff.New))
}

// formatValue returns one line, and omits the middle of a value that exceeds maxValueLength.
func formatValue(value *string) string {
	if value == nil {
		return "(none)"
	}
	text := *value
	if runes := []rune(text); len(runes) > maxValueLength {
		text = string(runes[:maxValueLength/2]) + ellipsis + string(runes[len(runes)-maxValueLength/2:])
	}
	return strings.ReplaceAll(text, "\n", `\n`)
}
