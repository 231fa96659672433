package alerts_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/alerts"
	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/test/harness"
)

const teamConfig = "alerts: {team: {webhook: HOOK/team}}"

// fixture is a Manager between a fake Airflow and a fake receiver. In a configuration, HOOK is the receiver's URL.
type fixture struct {
	t              *testing.T
	airflow        *airflowtest.Server
	receiver       *alertstest.Receiver
	manager        *alerts.Manager
	registry       *prometheus.Registry
	maxRecordBytes int
	stopRun        func()
}

func newFixture(t *testing.T, airflow *airflowtest.Server) *fixture {
	f := &fixture{t: t, airflow: airflow, receiver: alertstest.New(t), maxRecordBytes: 900 << 10, stopRun: func() {}}
	airflow.SetDAGs(airflowtest.DAG{ID: "etl", Tags: []string{"P1"}})
	f.replaceManager()
	t.Cleanup(f.replaceManager)
	return f
}

func newParallelFixture(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, airflowtest.New(t, 3))
}

// replaceManager shuts the Manager down and creates one without state, as a new process or leader does.
func (f *fixture) replaceManager() {
	f.stopRun()
	if f.manager != nil {
		f.manager.Close()
	}
	f.registry = prometheus.NewRegistry()
	f.manager = alerts.New(f.registry, zap.NewNop())
}

// startRun runs the Manager with a new configuration, to simulate a start or a reload.
func (f *fixture) startRun(configYAML string) {
	f.stopRun()
	client := f.airflow.Client()
	manager := f.manager
	config := alerts.Config{
		State:          alertstest.LoadConfig(f.t, f.receiver.URL, configYAML),
		Airflow:        client,
		Store:          store.NewAirflow(client),
		MaxRecordBytes: f.maxRecordBytes,
		PollInterval:   20 * time.Millisecond,
	}
	manager.OnConfigLoaded(config.State, nil)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { manager.Run(ctx, config) })
	f.stopRun = func() {
		cancel()
		running.Wait()
	}
}

// startPolling calls startRun, and waits for the first poll of DAG runs.
func (f *fixture) startPolling(configYAML string) {
	f.startRun(configYAML)
	f.waitForMetric("damper_runs_followed_timestamp_seconds ")
}

func (f *fixture) finishDAGRun(dagID, runID, state string) {
	now := time.Now()
	f.airflow.SetRuns(airflowtest.Run{DAG: dagID, ID: runID, State: state, Start: now, End: now.Add(time.Microsecond)})
}

// getStateVariable returns the one variable of the fake Airflow, which is the alert state record.
func (f *fixture) getStateVariable() airflowtest.Variable {
	f.t.Helper()
	variables := f.airflow.Variables()
	if len(variables) != 1 {
		f.t.Fatalf("%d variables, expected only the alert state record", len(variables))
	}
	return variables[0]
}

func (f *fixture) scrapeMetrics() string {
	recorder := httptest.NewRecorder()
	promhttp.HandlerFor(f.registry, promhttp.HandlerOpts{}).ServeHTTP(recorder, httptest.NewRequest("GET", "/", nil))
	return recorder.Body.String()
}

func (f *fixture) waitForMetric(linePrefix string) {
	f.t.Helper()
	harness.WaitUntil(f.t, linePrefix, func() bool { return strings.Contains(f.scrapeMetrics(), "\n"+linePrefix) })
}

func (f *fixture) countAirflowRequests(pathSuffix string) int {
	return len(slices.DeleteFunc(f.airflow.Requests(), func(request airflowtest.Request) bool { return !strings.HasSuffix(request.Path, pathSuffix) }))
}

// waitForRescan waits for enough polls to include a rescan.
func (f *fixture) waitForRescan() {
	initialCount := f.countAirflowRequests("/dagRuns")
	harness.WaitUntil(f.t, "a rescan", func() bool { return f.countAirflowRequests("/dagRuns") > initialCount+22 })
}

func (f *fixture) waitForDeliveryAttempts(count int) {
	harness.WaitUntil(f.t, "a delivery attempt", func() bool { return len(f.receiver.Requests()) >= count })
}

// requireEvents waits until path has received len(expected) events, and compares them in order.
func (f *fixture) requireEvents(path string, expected ...string) []model.Event {
	f.t.Helper()
	description := fmt.Sprintf("%s to receive %.200q", path, fmt.Sprint(expected))
	harness.WaitUntil(f.t, description, func() bool { return len(f.receiver.Events(path)) >= len(expected) })
	if actual := f.receiver.FormatEvents(path); !slices.Equal(actual, expected) {
		f.t.Fatalf("%s received\n%s\nexpected\n%s", path, strings.Join(actual, "\n"), strings.Join(expected, "\n"))
	}
	return f.receiver.Events(path)
}
