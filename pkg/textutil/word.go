package textutil

import (
	"strings"
	"unicode"
)

// IsWord reports whether text contains only Unicode letters, Unicode numbers and characters of punctuation.
func IsWord(text, punctuation string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsNumber(r) && !strings.ContainsRune(punctuation, r)
	})
}
