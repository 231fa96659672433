package report

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

const (
	// maxIDColumnWidth prevents one long ID from widening every row.
	maxIDColumnWidth = 48
	// maxListedFields limits the differing fields that a one-line status names.
	maxListedFields = 4
)

// WriteStatus writes one line for each object, and then the holds.
func WriteStatus(w io.Writer, report *reconcile.Report, useColor bool) error {
	output := newTextWriter(w, useColor)
	idWidth := 0
	for _, change := range report.Changes {
		idWidth = max(idWidth, min(maxIDColumnWidth, utf8.RuneCountInString(change.ID.String())))
	}
	for _, change := range report.Changes {
		state := output.applyStyle(formatSign(change), fmt.Sprintf("%-10s", FormatStateName(change.State)))
		row := fmt.Sprintf("%-*s  %s  %s", idWidth, EscapeControlChars(change.ID.String()), state, EscapeControlChars(FormatStatusDetail(change)))
		fmt.Fprintln(output, strings.TrimRight(row, " "))
		for _, consequence := range ListConsequences(change) {
			fmt.Fprintf(output, "    %s\n", output.applyStyle("!", "! "+EscapeControlChars(consequence)))
		}
		for _, line := range formatCapacity(change.Capacity) {
			fmt.Fprintf(output, "    %s\n", output.applyStyle(line.sign, line.text))
		}
		for _, detail := range change.Health.Detail {
			fmt.Fprintf(output, "    | %s\n", EscapeControlChars(detail))
		}
	}
	if len(report.Holds) > 0 {
		fmt.Fprintln(output)
		output.writeHolds(report.Holds)
	}
	var stateCounts []string
	counts := CountChanges(report)
	for _, state := range reconcile.States {
		stateCounts = appendNonZeroCount(stateCounts, counts.States[state], FormatStateName(state))
	}
	if len(report.Changes)+len(report.Holds) > 0 {
		fmt.Fprintln(output)
	}
	if len(stateCounts)+len(report.Errors) == 0 {
		stateCounts = []string{"No objects"}
	}
	summary := joinSentences(strings.Join(stateCounts, ", "), describeErrors(report))
	fmt.Fprintf(output, "%s%s\n", formatCommitLine(report), output.applyStyle(styleBold, summary))
	return output.Flush()
}

// WriteHolds writes only the holds of report.
func WriteHolds(w io.Writer, report *reconcile.Report, useColor bool) error {
	output := newTextWriter(w, useColor)
	if len(report.Holds) == 0 {
		fmt.Fprintln(output, "No holds.")
	} else {
		output.writeHolds(report.Holds)
	}
	return output.Flush()
}

func (w textWriter) writeHolds(holds []reconcile.Hold) {
	fmt.Fprintln(w, "Holds:")
	for _, hold := range holds {
		fmt.Fprintf(w, "  %s\n", EscapeControlChars(hold.ID.String()+"  "+hold.Describe()))
	}
}

// FormatStateName returns the display name of state.
func FormatStateName(state reconcile.State) string {
	if state == reconcile.StateOutOfSync {
		return "differs"
	}
	return strings.ReplaceAll(string(state), "_", " ")
}

// FormatStatusDetail returns one line with an object's health and, if it is out of sync, the differing fields.
func FormatStatusDetail(change reconcile.Change) string {
	var parts []string
	for _, usage := range change.Health.Counts {
		parts = append(parts, fmt.Sprintf("%s %d/%d", usage.Name, usage.Current, usage.Total))
	}
	for _, part := range []string{formatDifference(change), change.Reason, change.Health.Reason} {
		if part != "" && (len(parts) == 0 || parts[len(parts)-1] != part) {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, "; ")
}

// formatDifference returns "" unless the object is out of sync.
func formatDifference(change reconcile.Change) string {
	switch {
	case change.State != reconcile.StateOutOfSync:
		return ""
	case change.Action == reconcile.ActionCreate:
		return "missing"
	case change.Action == reconcile.ActionUpdateMarker && change.Adopt:
		return "not adopted yet"
	}
	var fields []string
	for _, diff := range change.Diffs[:min(len(change.Diffs), maxListedFields)] {
		fields = append(fields, diff.Field)
	}
	return strings.Trim(FormatCause(change)+": "+strings.Join(fields, ", "), ": ")
}
