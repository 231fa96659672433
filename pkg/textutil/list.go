package textutil

import (
	"fmt"
	"strings"
)

// JoinFirst joins at most maxCount items with commas, and appends the number of the omitted ones.
func JoinFirst(items []string, maxCount int) string {
	if len(items) <= maxCount {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:maxCount], ", "), len(items)-maxCount)
}

// FormatCount returns count followed by noun, with an s unless count is 1.
func FormatCount(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
