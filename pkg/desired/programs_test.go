package desired_test

import (
	"strings"
	"testing"
)

func TestInvalidProgramsAreRejected(t *testing.T) {
	for program, expected := range map[string]string{
		`{}`:                                  "`command` is required",
		`" "`:                                 "the command is empty",
		`{command: [a, null]}`:                "an argument has no value",
		`{command: "a\0b"}`:                   "NUL",
		`{command: a, env: {A-B: c}}`:         "`A-B` is not a valid variable name",
		`{command: a, user: "a\nb=c"}`:        "expected a username",
		`{command: a, stop_signal: TERMM}`:    "did you mean `TERM`",
		`{command: a, log_backups: 0}`:        "from 1 to 1000",
		`{command: a, host: wroker}`:          "did you mean `worker`",
		`{command: a, lifecycle: {}}`:         "needs `on_demand: true`",
		`{command: a, lifecycle: {until: 7}}`: "time of day",
	} {
		_, err := loadWorkloads(t, "hosts: {worker: 1}\nprograms:\n  p: "+program)
		if err == nil || !strings.Contains(err.Error(), expected) || !strings.Contains(err.Error(), "state.yaml:3:") {
			t.Errorf("%s: error = %v, expected %q on line 3", program, err, expected)
		}
	}
}

func TestProgramDirectoryDropsHomePrefix(t *testing.T) {
	if actual := mustLoadYAML(t, "programs: {p: {command: x, directory: ~/app}}").Programs["p"].Directory; actual != "app" {
		t.Errorf("Directory = %q, expected app", actual)
	}
}
