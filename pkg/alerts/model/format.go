package model

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/textutil"
)

// FormatTitle returns the first line of a text message.
func (e Event) FormatTitle() string {
	if e.Owner == "" {
		return textutil.StripControlChars(e.Summary)
	}
	return textutil.StripControlChars("[" + e.Owner + "] " + e.Summary)
}

// FormatBody returns the lines after the title of a text message, without the URL.
func (e Event) FormatBody() string {
	var lines []string
	if e.Run != "" {
		lines = append(lines, "Run: "+e.Run)
	}
	if len(e.FailedTasks) > 0 {
		lines = append(lines, "Failed tasks: "+strings.Join(e.FailedTasks, ", "))
	}
	lines = append(lines, "Time: "+e.Time.Format("2006-01-02 15:04:05 UTC"))
	if e.Detail != "" {
		lines = append(lines, strings.Split(e.Detail, "\n")...)
	}
	for i, line := range lines {
		lines[i] = textutil.StripControlChars(line)
	}
	return strings.Join(lines, "\n")
}

// TruncateText shortens text to maxBytes. A byte limit also satisfies a limit in code points or UTF-16 units.
func TruncateText(text string, maxBytes int) string {
	const ellipsis = "…"
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxBytes-len(ellipsis)], "") + ellipsis
}
