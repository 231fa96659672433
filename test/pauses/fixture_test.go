// Package pauses_test runs the built binary against manual pauses, holds and freezes. Its tests use the
// fake of each Airflow release or, with the build tag "live", the real servers.
package pauses_test

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // these tests mostly wait for polls and use little CPU
	os.Exit(m.Run())
}

const allRunningConfig = "dags: {'*': {paused: false}}"

// formatWindowConfig declares all DAGs running, except during a window that opens at opensIn from now and lasts 4 h.
func formatWindowConfig(opensIn time.Duration) string {
	const cronLayout = "4 15 * * *"
	opensAt := time.Now().Add(opensIn).UTC()
	return fmt.Sprintf("dags: {'*': {paused: false, during: [{from: %q, until: %q, paused: true}]}}",
		opensAt.Format(cronLayout), opensAt.Add(4*time.Hour).Format(cronLayout))
}

var (
	openWindowConfig   = formatWindowConfig(-time.Hour)
	closedWindowConfig = formatWindowConfig(6 * time.Hour)
)

// damperCLI runs damper as one account, in its own working directory.
type damperCLI struct {
	*harness.Damper
	t *testing.T
}

func (d damperCLI) writeConfig(yaml string) { d.WriteFile("state/main.yaml", yaml) }

// runCommand asserts the exit code of command, and that its output contains each of expectedSubstrings.
func (d damperCLI) runCommand(expectedCode int, command string, expectedSubstrings ...string) {
	d.t.Helper()
	d.assertResult(d.startCommand(command), expectedCode, expectedSubstrings...)
}

func (d damperCLI) startCommand(command string) *harness.Process {
	return d.Start(strings.Fields(command)...)
}

func (d damperCLI) assertResult(process *harness.Process, expectedCode int, expectedSubstrings ...string) {
	d.t.Helper()
	result := process.Wait()
	isMissing := func(substring string) bool { return !strings.Contains(result.Output(), substring) }
	if result.Code != expectedCode || slices.ContainsFunc(expectedSubstrings, isMissing) {
		d.t.Fatalf("exit code %d, expected %d and %q in the output:\n%s", result.Code, expectedCode, expectedSubstrings, result.Output())
	}
}

// applyConfig runs a successful apply of yaml.
func (d damperCLI) applyConfig(yaml string, expectedSubstrings ...string) {
	d.t.Helper()
	d.writeConfig(yaml)
	d.runCommand(0, "-f state --once", expectedSubstrings...)
}

// startService waits for the first pass.
func (d damperCLI) startService(interval string) *harness.Process {
	d.t.Helper()
	service := d.startCommand("-f state --listen 127.0.0.1:0 --interval " + interval)
	service.WaitForOutput("first pass done")
	return service
}

// fixture is one Airflow. damper reaches it through proxy as the account damper, and operator directly as admin.
type fixture struct {
	t        *testing.T
	airflow  airflowServer
	proxy    *faultproxy.Proxy
	damper   damperCLI
	operator damperCLI
}

func runOnServers(t *testing.T, factories serverFactories, test func(*fixture)) {
	t.Parallel()
	for name, newServer := range factories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{t: t, airflow: newServer(t)}
			f.proxy = faultproxy.Start(t, f.airflow.getURL())
			f.damper = f.newCLI("damper", f.proxy.URL)
			f.operator = f.newCLI("admin", f.airflow.getURL())
			test(f)
		})
	}
}

func (f *fixture) newCLI(account, url string) damperCLI {
	damper := harness.New(f.t)
	damper.Setenv("AIRFLOW_URL", url)
	damper.Setenv("AIRFLOW_USERNAME", account)
	damper.Setenv("AIRFLOW_PASSWORD", account)
	return damperCLI{Damper: damper, t: f.t}
}

// useOpRole gives damper FAB's role Op, which may not read the audit log. On Airflow 3 the
// proxy refuses those requests, because the simple auth manager, unlike FAB, permits them.
func (f *fixture) useOpRole() {
	f.damper = f.newCLI("op", f.proxy.URL)
	f.proxy.Always(faultproxy.Path("/api/v2/eventLogs"), faultproxy.Status(http.StatusForbidden, `{"detail": "Forbidden"}`))
}

func (f *fixture) seedRunningDAGs(dagIDs ...string) {
	for _, dagID := range dagIDs {
		f.airflow.seedDAG(dagID, false)
	}
}

func (f *fixture) sendAsAdmin(method, path, body string) {
	f.t.Helper()
	if status := f.airflow.sendRequest("admin", method, path, body); status >= http.StatusMultipleChoices {
		f.t.Fatalf("%s %s: status %d, expected success", method, path, status)
	}
}

func (f *fixture) setPausedAsAdmin(dagID string, paused bool) {
	f.t.Helper()
	f.sendAsAdmin("PATCH", "/dags/"+dagID, fmt.Sprintf(`{"is_paused": %t}`, paused))
}

func (f *fixture) listPausedDAGs() []string {
	return slices.Sorted(slices.Values(f.airflow.listPausedDAGs()))
}

// assertPausedDAGs asserts that all other DAGs are running.
func (f *fixture) assertPausedDAGs(expected ...string) {
	f.t.Helper()
	if actual := f.listPausedDAGs(); !slices.Equal(actual, expected) {
		f.t.Fatalf("paused DAGs = %v, expected %v", actual, expected)
	}
}

func (f *fixture) waitForPausedDAGs(expected ...string) {
	f.t.Helper()
	harness.WaitUntil(f.t, fmt.Sprint("the paused DAGs to be ", expected), func() bool { return slices.Equal(f.listPausedDAGs(), expected) })
}

func (f *fixture) listHoldKeys() []string {
	return slices.DeleteFunc(f.airflow.listVariableKeys(), func(key string) bool { return !strings.HasPrefix(key, "damper.hold.") })
}

func (f *fixture) assertNoHolds() {
	f.t.Helper()
	if keys := f.listHoldKeys(); len(keys) > 0 {
		f.t.Fatalf("hold variables = %q, expected none", keys)
	}
}

func (f *fixture) waitForNoHolds() {
	f.t.Helper()
	harness.WaitUntil(f.t, "the hold variables to be deleted", func() bool { return len(f.listHoldKeys()) == 0 })
}

// startUntilRequest starts a command of damper, and returns once the proxy has received its nth request that
// matches and has run steps on it. The command is blocked until resume is called.
func (f *fixture) startUntilRequest(command string, n int, match faultproxy.Match, steps ...faultproxy.Step) (process *harness.Process, resume func()) {
	f.t.Helper()
	arrived := make(chan struct{})
	resumed := make(chan struct{})
	resume = sync.OnceFunc(func() { close(resumed) })
	f.t.Cleanup(resume)
	f.proxy.Nth(n, match, append(steps, faultproxy.Call(func() {
		close(arrived)
		<-resumed
	}))...)
	process = f.damper.startCommand(command)
	harness.WaitUntil(f.t, "the request to block", func() bool {
		select {
		case <-arrived:
			return true
		default:
			if process.Exited() {
				f.t.Fatalf("damper %s exited before it sent the request to block", command)
			}
			return false
		}
	})
	return process, resume
}

var isDAGWrite = faultproxy.And(faultproxy.Writes, faultproxy.Path("/dags/"))

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
