package review_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/history"
	"github.com/damper-ctl/damper/pkg/nomad/nomadtest"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

// listHistory returns a line for each change of each entry.
func (f *fixture) listHistory(selector string) []string {
	f.t.Helper()
	var result history.History
	output := f.damper.ExpectExit(0, "history", selector, "-o", "json", "-f", "state").Stdout
	if err := json.Unmarshal([]byte(output), &result); err != nil {
		f.t.Fatalf("decode %s: %v", output, err)
	}
	var lines []string
	for _, entry := range result.Entries {
		for _, change := range entry.Changes {
			lines = append(lines, fmt.Sprintf("%s by %s: %s %s", entry.Type, entry.Actor, change.Action, change.ID))
		}
	}
	return lines
}

func TestHistoryMergesAppliesAndEdits(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("DAMPER_ACTOR", "pipeline-1")
		f.applyConfig("pools: {etl: 4}", "variables: {region: first-value}")
		f.airflow.editVariable("region", "edited-value")
		f.damper.Setenv("DAMPER_ACTOR", "pipeline-2")
		f.applyConfig("pools: {etl: 4}", "variables: {region: second-value}")
		f.runCommand(0, "--once")

		expected := []string{
			"apply by pipeline-1: create variable/region",
			"edit by admin: write variable/region",
			"apply by pipeline-2: update variable/region",
		}
		if diff := cmp.Diff(expected, f.listHistory("variable/region")); diff != "" {
			f.t.Errorf("history (-expected +actual):\n%s", diff)
		}
		f.proxy.Reset()
		output := f.runCommand(0, "history") + f.runCommand(0, "history -o json")
		f.assertContains(output, "apply by pipeline-1, owner platform", "create pool/etl")
		f.assertNotContains(output, "-value", "damper.apply", "damper.lock", "edit by damper")
		if writes := f.proxy.Requests(faultproxy.Writes); len(writes) > 0 {
			f.t.Errorf("history wrote %v", writes)
		}
	})
}

func TestHistoryListsAppliesWithoutAuditLog(t *testing.T) {
	f := newFixture(t, startFakeServer(t, 3))
	f.proxy.Always(faultproxy.Path("/eventLogs"), faultproxy.Status(http.StatusForbidden, "{}"))
	f.applyConfig("pools: {etl: 4}")
	f.assertContains(f.damper.ExpectExit(0, "history").Output(), "create pool/etl", "warning: edits are not listed")
}

func TestHistoryRejectsInvalidArguments(t *testing.T) {
	f := newFixture(t, startFakeServer(t, 3))
	f.writeConfig("pools: {etl: 4}")
	f.assertContains(f.runCommand(1, "history --since yesterday"), `--since "yesterday"`)
	f.assertContains(f.runCommand(1, "history pools/etl/x -o markdown"), "expected one of: text, json")
	f.assertContains(f.runCommand(0, "history --since 30d"), "No applies or edits in the last 30d.")
}

// Airflow masks a loaded password wherever it occurs. Here the passwords are "damper" and "reg".
func TestHistoryResolvesMaskedNames(t *testing.T) {
	fake := airflowtest.New(t, 3)
	fake.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/eventLogs") {
			next.ServeHTTP(w, r)
			return
		}
		response := httptest.NewRecorder()
		next.ServeHTTP(response, r)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(response.Code)
		fmt.Fprint(w, strings.NewReplacer("damper.", "***.", "region", "***ion").Replace(response.Body.String()))
	})
	f := newFixture(t, airflowServer{url: fake.URL})
	f.damper.Setenv("DAMPER_ACTOR", "pipeline")
	f.applyConfig("pools: {etl: 4}", "variables: {region: eu}")
	fake.As("admin").SetVariable(airflowtest.Variable{Key: "region", Value: "us"})
	f.runCommand(0, "hold pool/etl --reason maintenance")

	const poolApply, variableApply = "apply by pipeline: create pool/etl", "apply by pipeline: create variable/region"
	const variableEdit, holdEdit = "edit by admin: write variable/***ion", "edit by damper: write variable/damper.hold.pool/etl"
	for selector, expected := range map[string][]string{
		"*/*":             {poolApply, variableApply, variableEdit, holdEdit},
		"variable/region": {variableApply, variableEdit},
		"variable/other":  nil,
	} {
		if diff := cmp.Diff(expected, f.listHistory(selector), cmpopts.SortSlices(strings.Compare)); diff != "" {
			t.Errorf("history of %s (-expected +actual):\n%s", selector, diff)
		}
	}
}

func TestHistoryWarnsIfAuditLogHidesEvents(t *testing.T) {
	fake := airflowtest.NewWithProfile(t, airflowtest.GetProfile(t, "3.4.1"))
	f := newFixture(t, airflowServer{url: fake.URL})
	f.applyConfig("pools: {etl: 4}")
	f.assertNotContains(f.runCommand(0, "history"), "warning")
	fake.SetRole("damper", airflowtest.Op)
	f.assertContains(f.runCommand(0, "history"), "create pool/etl", "warning: edits may be missing")
}

const idleJob = `{spec: {task_groups: [{name: g, count: 0, tasks: [{name: t, driver: raw_exec, config: {command: /bin/true}}]}]}}`

func TestHistorySelectsJobWithOrWithoutDefaultNamespace(t *testing.T) {
	f := &fixture{t: t, damper: harness.New(t)}
	f.damper.Setenv("NOMAD_ADDR", nomadtest.NewServer(t).URL)
	f.damper.Setenv("DAMPER_ACTOR", "pipeline")
	f.applyConfig("jobs: {api: " + idleJob + ", default/web: " + idleJob + "}")
	for selector, expected := range map[string][]string{
		"job/api":         {"apply by pipeline: create job/api"},
		"job/default/api": {"apply by pipeline: create job/api"},
		"job/web":         {"apply by pipeline: create job/default/web"},
		"job/search/api":  nil,
	} {
		if diff := cmp.Diff(expected, f.listHistory(selector)); diff != "" {
			t.Errorf("history of %s (-expected +actual):\n%s", selector, diff)
		}
	}
}
