// Package textutil provides string helpers: byte order mark decoding, shell quoting,
// character class checks and suggestions for mistyped names.
package textutil

import (
	"fmt"
	"strings"

	"github.com/agext/levenshtein"
)

const maxListedCandidates = 24

// FindClosestMatch returns the candidate with the smallest edit distance to word, or ""
// if every candidate exceeds the maximum distance.
func FindClosestMatch(word string, candidates []string) string {
	closestMatch := ""
	maxDistance := min(2, (len(word)+1)/2)
	for _, candidate := range candidates {
		if abs(len(candidate)-len(word)) > maxDistance {
			continue
		}
		distance := levenshtein.Distance(strings.ToLower(word), strings.ToLower(candidate), nil)
		if distance < maxDistance || distance == maxDistance && closestMatch == "" {
			closestMatch = candidate
			maxDistance = distance
		}
	}
	return closestMatch
}

// FormatSuggestion returns the end of an error message about an unknown word: the
// closest candidate, or else all candidates if there are at most maxListedCandidates.
func FormatSuggestion(word string, candidates []string) string {
	if closestMatch := FindClosestMatch(word, candidates); closestMatch != "" {
		return fmt.Sprintf("; did you mean `%s`?", closestMatch)
	}
	if len(candidates) == 0 || len(candidates) > maxListedCandidates {
		return ""
	}
	return "; expected one of: " + strings.Join(candidates, ", ")
}

func abs(value int) int { return max(value, -value) }
