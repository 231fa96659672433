package alertstest

import (
	"strings"
	"testing"
)

// AssertContains fails the test unless text contains every substring.
func AssertContains(tb testing.TB, text string, substrings ...string) {
	tb.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			tb.Errorf("expected %q in:\n%s", substring, text)
		}
	}
}

// AssertNotContains fails the test if text contains any substring.
func AssertNotContains(tb testing.TB, text string, substrings ...string) {
	tb.Helper()
	for _, substring := range substrings {
		if strings.Contains(text, substring) {
			tb.Errorf("unexpected %q in:\n%s", substring, text)
		}
	}
}
