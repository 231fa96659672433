package alerts_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/test/harness"
)

// fixture is the damper binary with a configuration directory, and a fake receiver at ${env:HOOK}.
type fixture struct {
	*harness.Damper
	t             *testing.T
	receiver      *alertstest.Receiver
	listenAddress string
}

func newFixture(t *testing.T, servers ...harness.Server) *fixture {
	f := &fixture{Damper: harness.New(t, servers...), t: t, receiver: alertstest.New(t)}
	f.Setenv("HOOK", f.receiver.URL)
	return f
}

// fakeAirflow adapts an airflowtest.Server to harness.Server.
type fakeAirflow struct{ server *airflowtest.Server }

func (a fakeAirflow) Env() []string {
	return []string{"AIRFLOW_URL=" + a.server.URL, "AIRFLOW_USERNAME=damper", "AIRFLOW_PASSWORD=damper"}
}

// startService starts the service, and waits for its first poll of DAG runs.
func (f *fixture) startService(flags ...string) *harness.Process {
	f.t.Helper()
	f.listenAddress = harness.FindFreeAddress(f.t)
	process := f.Start(append([]string{"-f", "state.yaml", "--listen", f.listenAddress}, flags...)...)
	f.waitForMetric("damper_runs_followed_timestamp_seconds ")
	return process
}

func (f *fixture) waitForMetric(linePrefix string) {
	f.t.Helper()
	harness.WaitUntil(f.t, linePrefix, func() bool {
		return strings.Contains(fetchBody("http://"+f.listenAddress+"/metrics"), "\n"+linePrefix)
	})
}

func (f *fixture) waitForEvent(path, expected string) {
	f.t.Helper()
	harness.WaitUntil(f.t, expected, func() bool { return slices.Contains(f.receiver.FormatEvents(path), expected) })
}

// assertEvents compares all events that path has received, in order.
func (f *fixture) assertEvents(path string, expected ...string) {
	f.t.Helper()
	if actual := f.receiver.FormatEvents(path); !slices.Equal(actual, expected) {
		f.t.Errorf("%s received\n%s\nexpected\n%s", path, strings.Join(actual, "\n"), strings.Join(expected, "\n"))
	}
}

// fetchBody returns "" if the server is not listening yet.
func fetchBody(url string) string {
	response, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}
