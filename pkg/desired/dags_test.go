package desired_test

import (
	"fmt"
	"testing"
	"time"
)

func TestFindDAGRulePrecedence(t *testing.T) {
	state := mustLoadYAML(t, `dags:
  etl_exact: {paused: false}
  "tag:on": {paused: false}
  "tag:off": {paused: true}
  "e*": {paused: false}
  "etl_*": {paused: true}
  "*_tie": {paused: false}
  night: {paused: true, during: [{from: "0 19 * * *", until: "0 7 * * *", paused: false}]}
`).At(time.Date(2027, 1, 1, 23, 0, 0, 0, time.UTC))
	for _, testCase := range []struct {
		id       string
		tags     []string
		expected string
	}{
		{"etl_exact", []string{"off"}, "etl_exact false"},
		{"etl_a", []string{"on"}, "tag:on false"},
		{"x", []string{"on", "off"}, "tag:off true"},
		{"etl_a", nil, "etl_* true"},
		{"etl_tie", nil, "etl_* true"},
		{"eh", nil, "e* false"},
		{"night", nil, "night false"},
	} {
		if rule, isPaused := state.FindDAGRule(testCase.id, testCase.tags); fmt.Sprint(rule.Name, " ", isPaused) != testCase.expected {
			t.Errorf("%s %v: %s %v, expected %s", testCase.id, testCase.tags, rule.Name, isPaused, testCase.expected)
		}
	}
	if rule, _ := state.FindDAGRule("other", nil); rule != nil {
		t.Errorf("FindDAGRule(other) = %s, expected no rule", rule.Name)
	}
	if transition := state.NextWindowTransition(); transition.Hour() != 7 {
		t.Errorf("NextWindowTransition = %s, expected 07:00", transition)
	}
}
