// Package service_test runs the built binary as a service, concurrently with manual edits and other damper
// processes. Its Airflow tests use the fakes or, with the build tag "live", the real servers.
package service_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // these tests mostly wait for polls, but each service derives a key with PBKDF2 at its start
	os.Exit(m.Run())
}

// fixture is a working directory for damper, and one Airflow behind a proxy that records damper's requests.
type fixture struct {
	t                 *testing.T
	damper            *harness.Damper
	airflow           airflowServer
	proxy             *faultproxy.Proxy
	usedSentinelCount int
}

func runOnEachAirflow(t *testing.T, test func(*fixture)) { runOnServers(t, defaultServers, test) }

// runOnFakes is for behaviour that does not depend on the server's implementation.
func runOnFakes(t *testing.T, test func(*fixture)) { runOnServers(t, fakeServers, test) }

func runOnServers(t *testing.T, factories serverFactories, test func(*fixture)) {
	t.Parallel()
	for name, newServer := range factories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{t: t, airflow: newServer(t)}
			f.proxy = faultproxy.Start(t, f.airflow.baseURL())
			f.damper = f.newDamper("damper")
			test(f)
		})
	}
}

// newDamper returns a runner that has its own working directory and logs in as account.
func (f *fixture) newDamper(account string) *harness.Damper {
	damper := harness.New(f.t)
	damper.Setenv("AIRFLOW_URL", f.proxy.URL)
	damper.Setenv("AIRFLOW_USERNAME", account)
	damper.Setenv("AIRFLOW_PASSWORD", account)
	return damper
}

func (f *fixture) writeConfig(yaml string) { f.damper.WriteFile("state/main.yaml", yaml) }

func (f *fixture) startService(flags ...string) serviceProcess {
	f.t.Helper()
	return startService(f.t, f.damper, flags...)
}

func (f *fixture) runCommand(expectedCode int, command string, expectedSubstrings ...string) {
	f.t.Helper()
	runCommand(f.t, f.damper, expectedCode, command, expectedSubstrings...)
}

// runCommand runs damper, and asserts its exit code and that its output contains each of expectedSubstrings.
func runCommand(t *testing.T, damper *harness.Damper, expectedCode int, command string, expectedSubstrings ...string) {
	t.Helper()
	output := damper.ExpectExit(expectedCode, strings.Fields(command)...).Output()
	for _, substring := range expectedSubstrings {
		if !strings.Contains(output, substring) {
			t.Fatalf("the output of damper %s does not contain %q", command, substring)
		}
	}
}

// editValue sets the field that readValue returns, through the API as the user admin.
func (f *fixture) editValue(id, value string) {
	f.t.Helper()
	kind, name, _ := strings.Cut(id, "/")
	switch kind {
	case "pool":
		f.airflow.sendRequest("admin", "PATCH", "/pools/"+name+"?update_mask=slots", `{"slots": `+value+`}`)
	case "dag":
		f.airflow.sendRequest("admin", "PATCH", "/dags/"+name, `{"is_paused": `+value+`}`)
	case "connection":
		body := fmt.Sprintf(`{"connection_id": %q, "conn_type": "http", "password": %q}`, name, value)
		f.airflow.sendRequest("admin", "PATCH", "/connections/"+name+"?update_mask=password", body)
	case "variable":
		body := fmt.Sprintf(`{"key": %q, "value": %q}`, name, value)
		if f.airflow.readValue(id) == "" {
			f.airflow.sendRequest("admin", "POST", "/variables", body)
		} else {
			f.airflow.sendRequest("admin", "PATCH", "/variables/"+name, body)
		}
	}
}

// waitForValues takes alternating IDs and expected values, and waits for each pair in order.
func (f *fixture) waitForValues(idValuePairs ...string) {
	f.t.Helper()
	for pair := range slices.Chunk(idValuePairs, 2) {
		id, expected := pair[0], pair[1]
		harness.WaitUntil(f.t, fmt.Sprintf("%s to be %q", id, expected), func() bool { return f.airflow.readValue(id) == expected })
	}
}

// assertValues takes alternating IDs and expected values.
func (f *fixture) assertValues(idValuePairs ...string) {
	f.t.Helper()
	for pair := range slices.Chunk(idValuePairs, 2) {
		id, expected := pair[0], pair[1]
		if actual := f.airflow.readValue(id); actual != expected {
			f.t.Fatalf("%s = %q, expected %q", id, actual, expected)
		}
	}
}

// findWrites returns damper's writes, other than those of the apply lock and the apply record, whose path contains pathSubstring.
func (f *fixture) findWrites(pathSubstring string) []faultproxy.Request {
	return f.proxy.Requests(faultproxy.And(faultproxy.ObjectWrites, faultproxy.Path(pathSubstring)))
}

func (f *fixture) countWrites(pathSubstring string) int { return len(f.findWrites(pathSubstring)) }

// assertNoWrites covers the requests since the proxy was last reset.
func (f *fixture) assertNoWrites() {
	f.t.Helper()
	if writes := f.proxy.Requests(faultproxy.Writes); len(writes) > 0 {
		f.t.Errorf("writes = %v, expected none", writes)
	}
}

// assertWrittenNotBefore asserts that the last write whose path contains pathSubstring arrived at or after
// earliestTime. It sets no upper bound, so machine load cannot make it fail.
func (f *fixture) assertWrittenNotBefore(pathSubstring string, earliestTime time.Time) {
	f.t.Helper()
	writes := f.findWrites(pathSubstring)
	if len(writes) == 0 {
		f.t.Fatalf("no write to %s", pathSubstring)
	}
	if last := writes[len(writes)-1]; last.Time.Before(earliestTime) {
		f.t.Errorf("%s arrived at %s, expected at or after %s", last, last.Time, earliestTime)
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
