//go:build bench

package bench_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

var serverLatency = flag.Duration("latency", 300*time.Millisecond, "delay of each response of the slowest server in TestEnvironments")

const (
	environmentCount = 20
	// passCount is the number of full passes of each environment that follow the service's start, and its reload.
	passCount = 2
)

// environmentsFixture has one fake Airflow 3 for each environment. Twenty real servers
// on one machine would be limited by its CPU, which this benchmark is not about.
type environmentsFixture struct {
	t       *testing.T
	damper  *harness.Damper
	mix     objectMix
	servers []*airflowtest.Server
}

func formatEnvironmentName(index int) string { return fmt.Sprintf("env%02d", index) }

func TestEnvironments(t *testing.T) {
	f := environmentsFixture{t: t, damper: harness.New(t)}
	f.mix = allMixes[slices.IndexFunc(allMixes, func(mix objectMix) bool { return mix.name == "usual" })]
	f.damper.Setenv("PASSWORD", connectionPassword)
	f.damper.Setenv("LOGIN", "damper")
	for range environmentCount {
		f.servers = append(f.servers, f.startServer())
	}
	f.writeConfig()
	f.damper.ExpectExit(0, "-f", "state.yaml", "--env", "*", "--once")
	serviceBytes := f.measureServiceMemory()

	// The latencies range from half of serverLatency to all of it, so the last environment is the slowest.
	for i, server := range f.servers {
		server.Intercept(newReplayInterceptor(*serverLatency * time.Duration(environmentCount+i+1) / (2 * environmentCount)))
	}
	f.measureDiff("*") // records the responses
	results := measureInterleaved(map[string]measureFunc{
		"all":     func() measurement { return f.measureDiff("*") },
		"slowest": func() measurement { return f.measureDiff(formatEnvironmentName(environmentCount - 1)) },
	})
	all, slowest := results["all"], results["slowest"]
	peakBytes := slices.MaxFunc(all, func(a, b measurement) int { return a.peakRSSBytes - b.peakRSSBytes }).peakRSSBytes
	printTableHeader(fmt.Sprintf("%d environments of the %s mix", environmentCount, f.mix.name),
		"Latency", "Rounds", "Slowest alone", "All", "All / slowest", "Peak memory of the diff", "Peak memory of the service")
	printRow(serverLatency.String(), strconv.Itoa(min(len(all), len(slowest))), formatDuration(slowest.computeMedian().duration),
		formatDuration(all.computeMedian().duration), formatRatio(all, slowest), formatMegabytes(peakBytes), formatMegabytes(serviceBytes))
}

func (f environmentsFixture) startServer() *airflowtest.Server {
	server := airflowtest.New(f.t, 3)
	dags := make([]airflowtest.DAG, f.mix.dagCount)
	for i := range dags {
		dags[i] = airflowtest.DAG{ID: fmt.Sprintf(dagIDFormat, i)}
	}
	server.SetDAGs(dags...)
	return server
}

func (f environmentsFixture) writeConfig() {
	config := f.mix.formatConfig() + "environments:\n"
	for i, server := range f.servers {
		config += fmt.Sprintf("  %s: {airflow: {url: %q, username: damper, password: \"${env:LOGIN}\"}}\n", formatEnvironmentName(i), server.URL)
	}
	f.damper.WriteFile("state.yaml", config)
}

// measureDiff fails unless every selected environment is in sync.
func (f environmentsFixture) measureDiff(pattern string) measurement {
	for _, server := range f.servers {
		server.ClearRequests()
	}
	return measureCommands(f.t, f.damper.Command("diff", "-f", "state.yaml", "--env", pattern))
}

// measureServiceMemory returns the peak resident size over the start, a reload and the full passes after each.
func (f environmentsFixture) measureServiceMemory() int {
	process := startService(f.t, f.damper, "--env", "*", "--interval", "5s")
	defer process.Stop()
	f.waitForFullPasses()
	process.Signal(syscall.SIGHUP)
	f.waitForFullPasses()
	return readMemoryBytes(process.PID(), "VmHWM")
}

// waitForFullPasses returns when each environment has started a pass after passCount further ones.
func (f environmentsFixture) waitForFullPasses() {
	for _, server := range f.servers {
		server.ClearRequests()
	}
	isOtherRequest := func(request airflowtest.Request) bool {
		return request.Path != "/pools" || cmp.Or(request.Query.Get("offset"), "0") != "0"
	}
	for _, server := range f.servers {
		harness.WaitUntil(f.t, "the full passes", func() bool { return len(slices.DeleteFunc(server.Requests(), isOtherRequest)) > passCount })
	}
}

// newReplayInterceptor delays each response by latency. It replays the first response
// to each URL, so that the fake server does not compete with damper for the CPU.
func newReplayInterceptor(latency time.Duration) airflowtest.Interceptor {
	var responseByURL sync.Map
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(latency)
		cached, found := responseByURL.Load(r.URL.String())
		if !found {
			recorder := httptest.NewRecorder()
			next.ServeHTTP(recorder, r)
			responseByURL.Store(r.URL.String(), recorder)
			cached = recorder
		}
		response := cached.(*httptest.ResponseRecorder)
		maps.Copy(w.Header(), response.Header())
		w.WriteHeader(response.Code)
		_, _ = w.Write(response.Body.Bytes())
	}
}
