package resource

import "testing"

func TestMatchGlob(t *testing.T) {
	for _, test := range []struct {
		glob, name string
		expected   bool
	}{
		{"etl_*", "etl_a/b", true},
		{"etl_*", "ETL_a", false},
		{"[!x]*", "etl", true},
		{"[!x]*", "xmas", false},
		{"[^x]*", "xmas", false},
		{"load[2]", "load[2]", true},
		{"[", "a", false},
	} {
		if actual := MatchGlob(test.glob, test.name); actual != test.expected {
			t.Errorf("MatchGlob(%q, %q) = %t", test.glob, test.name, actual)
		}
	}
}
