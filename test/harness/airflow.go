package harness

import (
	"fmt"
	"path/filepath"
	"testing"
)

// An Account is a user of the lab's Airflow. Its password equals its name.
type Account string

// The accounts that both versions of Airflow have.
const (
	Service  Account = "damper" // the administrator that [Airflow.Env] configures for damper
	Admin    Account = "admin"  // the administrator that [Airflow.Call] uses by default
	Operator Account = "op"
	Viewer   Account = "viewer" // read-only
)

// Airflow is a real Airflow with a PostgreSQL database. Only its API server runs until [Airflow.StartScheduler] is
// called.
type Airflow struct {
	Version      int    // 2 or 3
	URL          string // without /api/...
	DAGDirectory string

	lab
	name    string
	account Account
}

var airflowLocks = map[int]*serverLock{2: {}, 3: {}}

// AcquireAirflow3 returns an empty Airflow 3, starting it if necessary.
func AcquireAirflow3(tb testing.TB) *Airflow {
	tb.Helper()
	return acquireAirflow(tb, 3)
}

// AcquireAirflow2 returns an empty Airflow 2, starting it if necessary.
func AcquireAirflow2(tb testing.TB) *Airflow {
	tb.Helper()
	return acquireAirflow(tb, 2)
}

// ForEachAirflow runs a test on both versions, as the subtests airflow3 and airflow2.
func ForEachAirflow(t *testing.T, test func(*testing.T, *Airflow)) {
	t.Helper()
	t.Run("airflow3", func(t *testing.T) { test(t, AcquireAirflow3(t)) })
	t.Run("airflow2", func(t *testing.T) { test(t, AcquireAirflow2(t)) })
}

func acquireAirflow(tb testing.TB, version int) *Airflow {
	tb.Helper()
	a := &Airflow{Version: version, lab: getSharedLab(tb), name: fmt.Sprint("airflow", version), account: Admin}
	a.URL = "http://" + a.readAddress(a.name)
	a.DAGDirectory = filepath.Join(a.dir, a.name, "dags")
	if airflowLocks[version].acquire(tb) {
		a.Start()
		a.Reset()
	}
	return a
}

// Env returns the environment variables that connect damper to this server as the [Service] account.
func (a *Airflow) Env() []string {
	return []string{"AIRFLOW_URL=" + a.URL, "AIRFLOW_USERNAME=" + string(Service), "AIRFLOW_PASSWORD=" + string(Service)}
}

// RunCLI runs Airflow's command line and returns its output. Each call takes seconds.
func (a *Airflow) RunCLI(args ...string) string {
	a.tb.Helper()
	return a.runLab(nil, append([]string{a.name}, args...)...)
}

// RunPython runs Python with Airflow's packages and settings, and returns its output.
func (a *Airflow) RunPython(args ...string) string {
	a.tb.Helper()
	return a.runLab(nil, append([]string{"python", a.name}, args...)...)
}

// Stop stops the API server. The database keeps running.
func (a *Airflow) Stop() {
	a.tb.Helper()
	a.runLab(nil, "stop", a.name)
}

// Start starts the API server if it is not running, and waits until it responds.
func (a *Airflow) Start() {
	a.tb.Helper()
	a.runLab(nil, "up", a.name)
}

// Restart restarts the API server. Settings, such as "AIRFLOW__API__MAXIMUM_PAGE_LIMIT=40", last
// until the next restart or the end of the test.
func (a *Airflow) Restart(settings ...string) {
	a.tb.Helper()
	if len(settings) > 0 {
		a.tb.Cleanup(a.Stop)
	}
	a.runLab(settings, "restart", a.name)
}

// StartScheduler runs a scheduler and a DAG processor until the test ends, and waits for the scheduler's first
// heartbeat. Both processes and their tasks receive the environment variables in env.
func (a *Airflow) StartScheduler(env ...string) {
	a.tb.Helper()
	a.tb.Cleanup(a.StopScheduler)
	a.logOnFailure(a.name + "-scheduler")
	a.runLab(env, "scheduler", "start", a.name)
	WaitUntil(a.tb, "the scheduler to start", func() bool {
		return a.QueryValue("select count(*) from job where job_type = 'SchedulerJob' and state = 'running'") != "0"
	})
}

// StopScheduler kills the scheduler, the DAG processor and the running tasks.
func (a *Airflow) StopScheduler() {
	a.tb.Helper()
	a.runLab(nil, "scheduler", "stop", a.name)
	a.ExecSQL("update job set state = 'failed' where state = 'running'")
}
