package textutil

import (
	"regexp"
	"strings"
)

var safeArgumentPattern = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// QuoteShellArgument quotes text, if necessary, as one argument of a POSIX shell command.
func QuoteShellArgument(text string) string {
	if safeArgumentPattern.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
