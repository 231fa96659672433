package desired_test

import (
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

func loadJobs(t *testing.T, jobsYAML string) (*desired.State, error) {
	t.Helper()
	return loadertest.Files{
		"state.yaml": "nomad: {namespace: home}\njobs:\n  " + jobsYAML,
		"api.hcl": `variable "ns" { default = "" }
			job "api" {
			  namespace = var.ns
			  group "web" {}
			}`,
	}.LoadState(t)
}

const (
	nightlyWindow = `from: "0 19 * * *", until: "0 7 * * *"`
	batchSpec     = "{type: batch, task_groups: [{name: g, tasks: [{name: t, driver: exec, env: {DB_PASSWORD: literal-secret}, resources: {secrets_mb: 2}}]}]}"
)

func TestJobsAreLoadedWithSpecsAndCounts(t *testing.T) {
	state, err := loadJobs(t, `api: {file: api.hcl, vars: {ns: team}, allocations: {web: 2}, during: [{`+nightlyWindow+`, allocations: {web: 5}}]}
  other/a/b: {spec: `+batchSpec+`, on_demand: true}
  search: {allocations: {index: Auto, query: 010}}`)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Remove("api.hcl"); err != nil {
		t.Fatal(err)
	}
	apiJob := state.Jobs["api"]
	nestedIDJob := state.Jobs["other/a/b"]
	countOnlyJob := state.Jobs["search"]
	if apiJob.Namespace != "team" || !strings.Contains(apiJob.Definition.HCL, `job "api"`) || nestedIDJob.Namespace != "other" || nestedIDJob.ID != "a/b" || countOnlyJob.Definition != nil {
		t.Errorf("unexpected jobs: %+v, %+v, %+v", apiJob, nestedIDJob, countOnlyJob)
	}
	if secrets := nestedIDJob.Definition.Secrets().Secrets(); len(secrets) != 1 || secrets[0] != "literal-secret" {
		t.Errorf("secrets = %q, expected only DB_PASSWORD's value", secrets)
	}
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	dayCounts := apiJob.AllocationsAt(noon)
	nightCounts := apiJob.AllocationsAt(noon.Add(10 * time.Hour))
	if dayCounts["web"].Number != 2 || nightCounts["web"].Number != 5 {
		t.Errorf("allocations = %v at 12:00 and %v at 22:00, expected 2 and 5", dayCounts, nightCounts)
	}
	if transition := state.At(noon).NextWindowTransition(); !transition.Equal(noon.Add(7 * time.Hour)) {
		t.Errorf("NextWindowTransition = %v, expected 19:00", transition)
	}
	if !maps.Equal(countOnlyJob.Allocations, map[string]desired.Count{"index": {IsAuto: true}, "query": {Number: 10}}) {
		t.Errorf("allocations = %v, expected auto and 10", countOnlyJob.Allocations)
	}
}

func TestInvalidJobsAreRejected(t *testing.T) {
	for jobsYAML, expected := range map[string]string{
		"api:":                                              "needs `file`, `spec` or `allocations`",
		"api: {file: api.hcl, spec: {}}":                    "not both",
		"api: {file: gone.hcl}":                             "state.yaml:3:15: read gone.hcl",
		"api: {spec: {}, vars: {a: 1}}":                     "`vars` need an HCL `file`",
		"api: {file: api.hcl, vars: [a]}":                   "expected a map",
		"api: {allocations: {web: }}":                       "expected a whole number from 0, or auto",
		"api: {allocations: {web: -1}}":                     "expected a whole number from 0, or auto",
		"api: {on_demand: true}":                            "needs `file` or `spec`",
		"my api: {allocations: {web: 1}}":                   "without spaces",
		"a/../b: {allocations: {web: 1}}":                   "cannot have . or ..",
		"web: {file: api.hcl}":                              "the spec has ID `api`",
		"a/api: {file: api.hcl, vars: {ns: b}}":             "the spec has namespace `b`",
		"api: {file: api.hcl, allocations: {wbe: 1}}":       "no task group `wbe`; did you mean `web`?",
		"api: {file: api.hcl}\n  home/api: {file: api.hcl}": "are the same job",
		"api: {allocations: {a: 1}, during: [{" + nightlyWindow + ", allocations: {b: 2}}]}":   "to restore after the window",
		"b: {spec: " + batchSpec + ", during: [{" + nightlyWindow + ", allocations: {g: 2}}]}": "windows are for service jobs",
	} {
		if _, err := loadJobs(t, jobsYAML); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s\n  actual: %v\nexpected: %s", jobsYAML, err, expected)
		}
	}
}
