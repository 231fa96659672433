//go:build bench

package bench_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

// insertFailedRunSQL stores a failed DAG run, as the scheduler would.
const insertFailedRunSQL = `insert into dag_run (dag_id, run_id, state, run_type, run_after, start_date, end_date, updated_at, log_template_id)
	select $1, 'failing', 'failed', 'manual', now(), now(), now(), now(), max(id) from log_template`

func TestAlerts(t *testing.T) {
	printTableHeader("From a run's end to its alert", "DAGs", "Median", "Slowest", "Requests a second, idle")
	for _, dagCount := range []int{20, 1000} {
		t.Run(fmt.Sprint(dagCount), func(t *testing.T) {
			var alertedDAGs sync.Map
			receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				var alert struct {
					DAGID string `json:"dag_id"`
				}
				if json.NewDecoder(r.Body).Decode(&alert) == nil {
					alertedDAGs.Store(alert.DAGID, true)
				}
			}))
			t.Cleanup(receiver.Close)

			airflow := harness.AcquireAirflow3(t)
			objectMix{dagCount: dagCount}.resetAirflow(airflow, "P1")
			proxy := faultproxy.Start(t, airflow.URL)
			damper := harness.New(t, airflow)
			damper.Setenv("AIRFLOW_URL", proxy.URL)
			damper.WriteFile("state.yaml", fmt.Sprintf("owner: bench\npools: {etl: 8}\ndags: {'*': {paused: true}}\nalerts: {team: {webhook: %q}}", receiver.URL))
			startService(t, damper, "--interval", "1h")

			failRun := func(i int) func() bool {
				dagID := fmt.Sprintf(dagIDFormat, i)
				airflow.ExecSQL(insertFailedRunSQL, dagID)
				return func() bool {
					_, isAlerted := alertedDAGs.Load(dagID)
					return isAlerted
				}
			}
			measureLatency(t, fmt.Sprint(dagCount), failRun, measureIdleRequestRate(proxy))
		})
	}
}
