// Package report formats a reconcile.Report as text, Markdown or JSON.
package report

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// hasOwnEntry reports whether a plan has a separate entry for the object.
func hasOwnEntry(change reconcile.Change) bool {
	switch change.State {
	case reconcile.StateInSync:
		return change.Action != reconcile.ActionNone && change.Action != reconcile.ActionResend
	case reconcile.StateHeld:
		return len(change.Diffs) > 0 || change.Cause != "" || !change.Exists
	}
	return true
}

// writesValues reports whether the diffs of change are written, as opposed to differences that remain.
func writesValues(change reconcile.Change) bool {
	return change.Action != reconcile.ActionNone && change.State != reconcile.StateKept
}

// formatSign returns the first character of the entry of change.
func formatSign(change reconcile.Change) string {
	switch {
	case change.State == reconcile.StateFailed, change.State == reconcile.StateConflict, change.State == reconcile.StateContested:
		return "!"
	case change.Action == reconcile.ActionCreate:
		return "+"
	case change.Action == reconcile.ActionDelete:
		return "-"
	case writesValues(change) && change.Action != reconcile.ActionResend:
		return "~"
	case change.State == reconcile.StatePending:
		return "?"
	}
	return "="
}

// FormatCause returns a short description of the cause of change, or "".
func FormatCause(change reconcile.Change) string {
	var parts []string
	if change.Adopt {
		parts = append(parts, "adopt")
	}
	switch {
	case change.Cause == reconcile.CauseConfig && change.Undeclared:
		parts = append(parts, "no longer declared")
	case change.Cause == reconcile.CauseConfig && change.Exists:
		parts = append(parts, "changed in the configuration")
	case change.Cause == reconcile.CauseDrift && change.Edit != nil && change.State != reconcile.StatePaused:
		parts = append(parts, "drift, by "+change.Edit.By+" at "+reconcile.FormatTime(change.Edit.At))
	case change.Cause == reconcile.CauseDrift && change.State != reconcile.StatePaused:
		parts = append(parts, "drift")
	case change.Cause == "" && change.Edit != nil:
		parts = append(parts, "last changed by "+change.Edit.By+" at "+reconcile.FormatTime(change.Edit.At))
	case change.Cause == reconcile.CauseWindow:
		parts = append(parts, "a window opened or closed")
	case change.Cause == reconcile.CauseAutoscale:
		parts = append(parts, "scaling step")
	case change.Cause == reconcile.CauseRetry:
		parts = append(parts, "retry")
	}
	return strings.Join(parts, "; ")
}

// formatStateAndReason returns "" for a state that the action already implies.
func formatStateAndReason(change reconcile.Change) string {
	switch change.State {
	case reconcile.StateInSync, reconcile.StateOutOfSync:
		return ""
	case reconcile.StateHeld, reconcile.StatePaused, reconcile.StateUndeclared:
		return change.Reason // these reasons start with the name of the state
	}
	return string(change.State) + ": " + change.Reason
}

// formatAnnotations returns the cause and the state, which follow the ID on the first line of an entry.
func formatAnnotations(change reconcile.Change) string {
	var text string
	if cause := FormatCause(change); cause != "" {
		text = "  (" + cause + ")"
	}
	if state := formatStateAndReason(change); state != "" {
		text += "  " + state
	}
	return EscapeControlChars(text)
}

// EscapeControlChars escapes non-graphic characters, so that text from a file or
// a server cannot move a terminal's cursor or start a new line.
func EscapeControlChars(text string) string {
	if !strings.ContainsFunc(text, func(char rune) bool { return !unicode.IsGraphic(char) }) {
		return text
	}
	var escapedText strings.Builder
	for _, char := range text {
		if unicode.IsGraphic(char) {
			escapedText.WriteRune(char)
		} else {
			escapedText.WriteString(strings.Trim(strconv.QuoteRune(char), "'"))
		}
	}
	return escapedText.String()
}
