package web

import (
	"fmt"
	"html/template"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
)

// maxListedFields limits the changed fields that the description of one write names.
const maxListedFields = 3

var templateFuncs = template.FuncMap{
	"escapeControlChars": report.EscapeControlChars, // also escapes bidirectional overrides, which would reverse the surrounding text
	"findPoolStatus":     findPoolStatus,
	"formatAge":          formatAge,
	"formatCommit":       report.FormatCommit,
	"formatDetail":       formatDetail,
	"formatState":        report.FormatStateName,
	"formatTime":         reconcile.FormatTime,
	"formatWrite":        formatWrite,
	"getSeverity":        getSeverity,
	"getUsage":           getUsage,
	"join":               strings.Join,
	"listConsequences":   report.ListConsequences,
	"splitCodeSpans":     splitCodeSpans,
}

// formatDetail omits the usage counts, which the page renders separately.
func formatDetail(change reconcile.Change) string {
	change.Health.Counts = nil
	return report.FormatStatusDetail(change)
}

// formatWrite describes an applied write and its cause.
func formatWrite(change reconcile.Change) string {
	var parts []string
	switch {
	case change.Action == reconcile.ActionCreate:
		parts = append(parts, "created")
	case change.Action == reconcile.ActionDelete:
		parts = append(parts, "deleted")
	case change.Action == reconcile.ActionResend:
		parts = append(parts, "write-only values resent")
	case change.Action == reconcile.ActionScale:
		parts = formatScalingSteps(change.Capacity)
	case len(change.Diffs) == 0:
		parts = append(parts, change.Notes...)
	default:
		for _, diff := range takeFirst(change.Diffs, maxListedFields) {
			part := diff.Field
			if diff.Old != nil && diff.New != nil {
				part += " " + *diff.Old + " → " + *diff.New
			}
			parts = append(parts, part)
		}
	}
	cause := report.FormatCause(change)
	if change.Edit != nil {
		cause = "reverts an edit by " + change.Edit.By
	}
	return strings.Trim(strings.Join(parts, ", ")+"; "+cause, "; ")
}

// textSpan is plain text followed by optional inline code.
type textSpan struct {
	Text string
	Code string
}

// splitCodeSpans splits message at each pair of backticks, so that the template can render <code> elements.
func splitCodeSpans(message string) []textSpan {
	var spans []textSpan
	remainder := report.EscapeControlChars(message)
	for remainder != "" {
		parts := strings.SplitN(remainder, "`", 3)
		if len(parts) < 3 {
			return append(spans, textSpan{Text: remainder})
		}
		spans = append(spans, textSpan{Text: parts[0], Code: parts[1]})
		remainder = parts[2]
	}
	return spans
}

func formatAge(timestamp time.Time) string {
	switch age := time.Since(timestamp); {
	case age < time.Minute:
		return fmt.Sprintf("%d s ago", age/time.Second)
	case age < time.Hour:
		return fmt.Sprintf("%d min ago", age/time.Minute)
	case age < 24*time.Hour:
		return fmt.Sprintf("%d h ago", age/time.Hour)
	}
	return reconcile.FormatTime(timestamp)
}

// severity is the CSS class that selects the color of an element.
type severity string

const (
	severitySuccess severity = "success"
	severityInfo    severity = "info"
	severityWarning severity = "warning"
	severityError   severity = "error"
)

func getSeverity(state reconcile.State) severity {
	switch state {
	case reconcile.StateFailed, reconcile.StateConflict, reconcile.StateContested:
		return severityError
	case reconcile.StateOutOfSync, reconcile.StatePending, reconcile.StateSuperseded:
		return severityWarning
	case reconcile.StateInSync:
		return severitySuccess
	}
	return severityInfo
}
