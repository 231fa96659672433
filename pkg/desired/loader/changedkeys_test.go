package loader_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
)

func TestListChangedKeys(t *testing.T) {
	const config = `dag_folder: /dags
pools: {etl: {slots: 1, during: [{from: "0 1 * * *", until: "0 2 * * *", timezone: Europe/Berlin, slots: 5}]}}
connections: {db: {type: postgres, password: first}}
hosts: {worker: {size: 4}}
dags:
  "tag:a": {paused: true}
  daily: {schedule: "@daily", start_date: 2026-01-01, tasks: {one: {bash: "echo 1"}, two: {run: job/load, after: [one]}}}
  manual: {tags: [old]}
jobs:
  api: {allocations: {web: 2}}
  load: {on_demand: true, spec: {type: batch, task_groups: [{name: g, tasks: [{name: t, driver: raw_exec, config: {command: /opt/load}}]}]}}
programs: {tail: {command: sleep 60}}
`
	loadState := func(text string) *desired.State {
		state, err := loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader(text)}).BuildState(loader.Selection{})
		if err != nil {
			t.Fatal(err)
		}
		return state
	}
	for _, test := range []struct{ old, new, expected string }{
		{"dag_folder", "# a comment\n\ndag_folder", "[]"},
		{"slots: 5", "slots: 6", "[pool/etl]"},
		{"Berlin", "London", "[pool/etl]"},
		{"password: first", "password: second", "[connection/db]"},
		{"{db:", "{renamed:", "[connection/db connection/renamed]"},
		{"paused: true", "paused: false", "[dag/]"},
		{"echo 1", "echo 2", "[dag/daily dagfile/daily]"},
		{"[old]", "[new]", "[dag/manual dagfile/damper_settings]"},
		{"web: 2", "web: 3", "[job/api]"},
		{"/opt/load", "/opt/other", "[dagfile/ job/load workload/]"},
		{"sleep 60", "sleep 61", "[program/tail]"},
		{"size: 4", "size: 5", "[/]"},
		{"/dags", "/other", "[/]"},
	} {
		var keys []string
		for _, key := range loadState(strings.Replace(config, test.old, test.new, 1)).ListChangedKeys(loadState(config)) {
			keys = append(keys, key.String())
		}
		slices.Sort(keys)
		if actual := fmt.Sprint(slices.Compact(keys)); actual != test.expected {
			t.Errorf("%q to %q: keys = %s, expected %s", test.old, test.new, actual, test.expected)
		}
	}
}
