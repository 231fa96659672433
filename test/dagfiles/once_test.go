//go:build live

package dagfiles

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func TestOnceRendersAndUnpausesNewDAG(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t, airflow)
		damper.Setenv("SSH_PASSWORD", "hunter2")
		damper.WriteFile("state.yaml", `
dag_folder: `+airflow.DAGDirectory+`
hosts:
  w1: {size: 16, ports: [8080], connection: true, username: ops, password: "${env:SSH_PASSWORD}", key_file: /keys/id}
cron:
  vacuum: {schedule: "@daily", command: ./vacuum.sh, pool: w1-8080}
dags:
  report: {paused: false, tasks: {a: {bash: "true", pool: w1}}}
  draft: {tasks: {a: {bash: "true", pool: default_pool}, b: {bash: "true", pool: absent}}}
`)
		warnings := damper.ExpectExit(2, "diff", "-f", "state.yaml").Stderr
		if strings.Count(warnings, "warning") != 1 || !strings.Contains(warnings, `task b of dag/draft would never run: its pool "absent"`) {
			t.Errorf("expected one warning about the missing pool, actual stderr: %s", warnings)
		}

		onceProcess := damper.Start("-f", "state.yaml", "--once")
		harness.WaitUntil(t, "vacuum.dag.py to be written", func() bool {
			_, err := os.Stat(filepath.Join(airflow.DAGDirectory, "vacuum.dag.py"))
			return err == nil
		})
		airflow.ParseDAGs()
		if result := onceProcess.Wait(); result.Code != 0 {
			t.Fatalf("--once returned %+v, expected exit code 0", result)
		}
		for query, expected := range map[string]string{
			"select dag_id, is_paused from dag order by 1": "[[draft true] [report false] [vacuum false]]",
			"select pool, slots, include_deferred, split_part(description, ' [', 1) from slot_pool where pool like 'w1%' order by 1": "" +
				"[[w1 16 false Balancer pool for host(w1)] [w1-8080 1 true Balancer pool for host(w1) port(8080)]]",
			"select conn_id, conn_type, host, port, login, password, extra::jsonb from connection": "" +
				`[[ssh_w1 ssh w1 22 ops hunter2 {"key_file": "/keys/id", "no_host_key_check": false}]]`,
		} {
			if actual := fmt.Sprint(airflow.ExecSQL(query)); actual != expected {
				t.Errorf("%s = %s, expected %s", query, actual, expected)
			}
		}
		damper.ExpectExit(0, "diff", "-f", "state.yaml")

		// Airflow 3 still runs a scheduled time that is up to a tenth of the interval in the past.
		if airflow.QueryValue("select next_dagrun > now() - interval '145 minutes' from dag where dag_id = 'vacuum'") != "true" {
			t.Error("next_dagrun of the new cron entry is more than 145 minutes in the past")
		}
	})
}
