package report

import (
	"encoding/json"
	"io"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// Document is the JSON representation of a report.
type Document struct {
	// Format is the schema version. It changes only if a field is removed or changes its meaning.
	Format  int    `json:"format"`
	Summary Counts `json:"summary"`
	reconcile.Report
}

// NewDocument returns report with its summary.
func NewDocument(report *reconcile.Report) Document {
	document := Document{Format: 1, Summary: CountChanges(report), Report: *report}
	document.Changes = make([]reconcile.Change, len(report.Changes))
	for i, change := range report.Changes {
		change.Execution = reconcile.Execution{}
		document.Changes[i] = change
	}
	return document
}

// WriteJSON writes the Document of report.
func WriteJSON(w io.Writer, report *reconcile.Report) error {
	return newJSONEncoder(w).Encode(NewDocument(report))
}

func newJSONEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder
}
