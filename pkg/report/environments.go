package report

import (
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// Outcome is the result of one environment in a Combined report.
type Outcome string

// The values of Outcome.
const (
	OutcomeInSync  Outcome = "in_sync"
	OutcomeDiffers Outcome = "differs" // a dry run has planned or pending changes
	OutcomePending Outcome = "pending" // an apply has changes that have not taken effect
	OutcomeFailed  Outcome = "failed"
	OutcomeSkipped Outcome = "skipped"
)

// Combined is the result of a command on several environments.
type Combined struct {
	Sections []Section
	// Errors and Warnings concern no single environment.
	Errors   []string
	Warnings []string
}

// Section is the result of one environment.
type Section struct {
	// Report has the name of the environment. It has no objects if the environment is invalid or was skipped.
	Report *reconcile.Report
	// SkipReason is set if the environment was not applied because of another.
	SkipReason string
}

// Outcome classifies the section as the exit code of a single environment does.
func (s Section) Outcome() Outcome {
	switch {
	case s.SkipReason != "":
		return OutcomeSkipped
	case s.Report.HasFailures():
		return OutcomeFailed
	case !s.Report.HasPendingChanges():
		return OutcomeInSync
	case s.Report.DryRun:
		return OutcomeDiffers
	}
	return OutcomePending
}

func (s Section) formatSummary() string {
	if s.SkipReason != "" {
		return "Skipped: " + s.SkipReason + "."
	}
	return FormatSummary(s.Report)
}

// WriteSectionHeading writes the line that precedes the text report of an environment.
func WriteSectionHeading(w io.Writer, section Section, useColor bool) error {
	output := newTextWriter(w, useColor)
	fmt.Fprintln(output, output.applyStyle(styleBold, "=== "+EscapeControlChars(section.Report.Environment)+" ==="))
	return output.Flush()
}

// WriteCombinedSummary writes one line for each environment, after their text reports.
func WriteCombinedSummary(w io.Writer, combined Combined, useColor bool) error {
	output := newTextWriter(w, useColor)
	nameWidth := 0
	for _, section := range combined.Sections {
		nameWidth = max(nameWidth, min(maxIDColumnWidth, utf8.RuneCountInString(section.Report.Environment)))
	}
	fmt.Fprintln(output, output.applyStyle(styleBold, "Environments:"))
	for _, section := range combined.Sections {
		fmt.Fprintf(output, "  %-*s  %s\n", nameWidth, EscapeControlChars(section.Report.Environment), EscapeControlChars(section.formatSummary()))
	}
	return output.Flush()
}

// combinedDocument is the JSON representation of a Combined report.
type combinedDocument struct {
	Format       int               `json:"format"`
	Environments []sectionDocument `json:"environments"`
	Errors       []string          `json:"errors,omitempty"`
	Warnings     []string          `json:"warnings,omitempty"`
}

// sectionDocument has every field of the Document of a single environment.
type sectionDocument struct {
	Outcome    Outcome `json:"outcome"`
	SkipReason string  `json:"skip_reason,omitempty"`
	Document
}

// WriteCombinedJSON writes one document that lists the Document of each environment.
func WriteCombinedJSON(w io.Writer, combined Combined) error {
	document := combinedDocument{Format: 1, Errors: combined.Errors, Warnings: combined.Warnings}
	for _, section := range combined.Sections {
		document.Environments = append(document.Environments, sectionDocument{
			Outcome:    section.Outcome(),
			SkipReason: section.SkipReason,
			Document:   NewDocument(section.Report),
		})
	}
	return newJSONEncoder(w).Encode(document)
}
