package textutil

import (
	"strings"
	"unicode"
)

// StripControlChars replaces control characters with spaces and trims the result,
// so that a workload's output cannot inject terminal escape sequences.
func StripControlChars(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
}
