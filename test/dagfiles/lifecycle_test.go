//go:build live

package dagfiles

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

const lifecycleYAML = `
task_templates: {poll: {python: decisions.decide}}
dags:
  plain: {tasks: {poll: {template: poll, lifecycle: {poll_interval: 1ms, backoff: 1ms}}}}
  counted: {tasks: {poll: {template: poll, lifecycle: {backoff: 1ms, max_restarts: 2}}}}
  repeated: {tasks: {poll: {template: poll, lifecycle: {backoff: 1ms, max_restarts: 2, repeat: true}}}}
  timed: {tasks: {poll: {template: poll, lifecycle: {backoff: 1ms, runtime: 1h}}}}
  overnight: {tasks: {poll: {template: poll, lifecycle: {backoff: 1ms, until: "06:00", timezone: Europe/Berlin}}}}
  timeout: {tasks: {poll: {template: poll, lifecycle: {backoff: 1ms}, operator_args: {timeout: 0}}}}
  conf: {tasks: {poll: {template: poll, lifecycle: {backoff: 1ms, pass_conf: '{"page": {{ dag_run.conf.page + 1 }}}', fail_conf: {page: 0}}}}}
`

func formatNextConf(prefix string, failureCount, retriggerCount int) string {
	return fmt.Sprintf(` {%s"poll-failure-count": %d, "poll-referencedate": "2030-01-01T20:00:00+00:00", "poll-retrigger": %d}`, prefix, failureCount, retriggerCount)
}

// lifecycleCases are runs that start at 2030-01-01T20:00:00Z. testdata/lifecycle_cases.py reads the exported fields.
var lifecycleCases = []struct{ DAG, Conf, Now, Results, expected string }{
	{DAG: "plain", Results: `[["fail", "continue"], ["pass", "stop"]]`, expected: "success"},
	{DAG: "plain", Results: `[["fail", "stop"]]`, expected: "failed"},
	{DAG: "plain", Results: `[["pass", "retrigger"]]`, expected: "success" + formatNextConf("", 0, 1)},
	{DAG: "plain", Results: `[["fail", "retrigger"]]`, expected: "failed" + formatNextConf("", 1, 1)},
	{DAG: "plain", Results: `["AirflowException"]`, expected: "failed" + formatNextConf("", 1, 1)},
	{DAG: "plain", Results: `["AirflowSkipException"]`, expected: "skipped"},
	{DAG: "plain", Results: `[null]`, expected: "failed"},
	{DAG: "plain", Results: `[["stop", "pass"]]`, expected: "failed"},
	{DAG: "plain", Results: `[]`, expected: "upstream_failed"},
	{DAG: "counted", Conf: `{"poll-retrigger": "1"}`, Results: `[["pass", "retrigger"]]`, expected: "success" + formatNextConf("", 0, 2)},
	{DAG: "counted", Conf: `{"poll-retrigger": 2}`, Results: `[["pass", "retrigger"]]`, expected: "success"},
	{DAG: "counted", Conf: `{"poll-retrigger": 2}`, Results: `[["fail", "retrigger"]]`, expected: "failed"},
	{DAG: "repeated", Conf: `{"poll-retrigger": 9, "poll-failure-count": 2}`, Results: `[["pass", "retrigger"]]`, expected: "success" + formatNextConf("", 0, 10)},
	{DAG: "repeated", Conf: `{"poll-retrigger": 9, "poll-failure-count": 2}`, Results: `[["fail", "retrigger"]]`, expected: "failed"},
	{DAG: "timed", Now: "2030-01-01T21:00:00Z", Results: `[["pass", "continue"]]`, expected: "success"},
	{DAG: "timed", Conf: `{"poll-referencedate": "2030-01-01T19:00:00Z"}`, Results: `[["fail", "retrigger"]]`, expected: "failed"},
	{DAG: "timed", Now: "2030-01-01T21:00:00Z", Results: `["AirflowException"]`, expected: "failed"},
	{DAG: "overnight", Now: "2030-01-02T04:59:00Z", Results: `[["pass", "retrigger"]]`, expected: "success" + formatNextConf("", 0, 1)},
	{DAG: "overnight", Now: "2030-01-02T05:00:00Z", Results: `[["pass", "retrigger"]]`, expected: "success"},
	{DAG: "timeout", Results: `[["pass", "continue"]]`, expected: "success" + formatNextConf("", 0, 1)},
	{DAG: "conf", Conf: `{"page": 4}`, Results: `[["pass", "retrigger"]]`, expected: "success" + formatNextConf(`"page": 5, `, 0, 1)},
	{DAG: "conf", Conf: `{"page": 4}`, Results: `[["fail", "retrigger"]]`, expected: "failed" + formatNextConf(`"page": 0, `, 1, 1)},
}

func TestLifecycleFollowsResultWithinLimits(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t)
		damper.ExpectExit(0, "render", "-f", damper.WriteFile("state.yaml", lifecycleYAML), "--out", "dags")
		casesJSON, err := json.Marshal(lifecycleCases)
		if err != nil {
			t.Fatal(err)
		}
		script := filepath.Join(harness.FindRepoRoot(t), "test/dagfiles/testdata/lifecycle_cases.py")
		output := airflow.RunPython(script, filepath.Join(damper.Dir, "dags"), string(casesJSON))
		_, line, _ := strings.Cut(output, "\nFOUND ")
		var outcomes []string
		if err := json.NewDecoder(strings.NewReader(line)).Decode(&outcomes); err != nil {
			t.Fatalf("%v in:\n%s", err, output)
		}
		for i, testCase := range lifecycleCases {
			if outcomes[i] != testCase.expected {
				t.Errorf("%+v: outcome = %s", testCase, outcomes[i])
			}
		}
	})
}
