//go:build bench

package bench_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

var soakDuration = flag.Duration("soak", 0, "run TestMemory, with edits for this long")

const (
	sampleCount     = 11
	idleWindow      = 15 * time.Second
	serviceJobCount = 100
	// latencyPollInterval is shorter than the poll interval of harness.WaitUntil, whose resolution is too low for
	// a measurement.
	latencyPollInterval = 25 * time.Millisecond
)

// serviceMix and the jobs add up to 5,000 objects.
var serviceMix = objectMix{name: "service", variableCount: 4000, poolCount: 300, connectionCount: 100, dagCount: 500}

// serviceFixture is a running damper service with its servers.
type serviceFixture struct {
	t            *testing.T
	process      *harness.Process
	airflow      *harness.Airflow
	airflowProxy *faultproxy.Proxy
	nomad        *api.Client
}

func newServiceFixture(t *testing.T, args ...string) serviceFixture {
	airflow := harness.AcquireAirflow3(t)
	nomad := harness.AcquireNomad(t)
	serviceMix.resetAirflow(airflow)
	proxy := faultproxy.Start(t, airflow.URL)
	damper := harness.New(t, airflow, nomad)
	damper.Setenv("AIRFLOW_URL", proxy.URL)
	damper.Setenv("PASSWORD", connectionPassword)
	damper.WriteFile("state.yaml", serviceMix.formatConfig()+writeJobspecs(damper, serviceJobCount))
	damper.ExpectExit(0, "-f", "state.yaml", "--once")
	serviceMix.assertStored(t, airflow)
	return serviceFixture{t: t, process: startService(t, damper, args...), airflow: airflow, airflowProxy: proxy, nomad: nomad.Client}
}

// startService returns after the service's first pass.
func startService(t *testing.T, damper *harness.Damper, args ...string) *harness.Process {
	address := harness.FindFreeAddress(t)
	process := damper.Start(append(args, "-f", "state.yaml", "--listen", address)...)
	client := newAPIClient("http://"+address, 1)
	harness.WaitUntil(t, "the first pass", func() bool { return client.sendRequest("GET", "/readyz", "") == nil })
	return process
}

// A triggerFunc changes the object at index i on a server. It returns a predicate that is true once damper has reacted.
type triggerFunc func(i int) (isHandled func() bool)

func (f serviceFixture) editVariable(i int) func() bool {
	key := fmt.Sprintf("var_%05d", i%serviceMix.variableCount)
	f.airflow.Call("PATCH", "/variables/"+key, fmt.Sprintf(`{"key": %q, "value": "edited"}`, key))
	return func() bool { return f.airflow.QueryValue("select val from variable where key = $1", key) != "edited" }
}

func (f serviceFixture) editPool(i int) func() bool {
	name := fmt.Sprintf("pool_%05d", i%serviceMix.poolCount)
	f.airflow.Call("PATCH", "/pools/"+name+"?update_mask=slots", fmt.Sprintf(`{"name": %q, "slots": 1}`, name))
	return func() bool { return f.airflow.QueryValue("select slots from slot_pool where pool = $1", name) == "8" }
}

func (f serviceFixture) editJob(i int) func() bool {
	fetchJob := func() *api.Job {
		job, _, err := f.nomad.Jobs().Info(fmt.Sprintf(jobIDFormat, i%serviceJobCount), nil)
		requireNoError(f.t, err)
		return job
	}
	job := fetchJob()
	job.TaskGroups[0].Tasks[0].Env["MODE"] = "edited"
	_, _, err := f.nomad.Jobs().Register(job, nil)
	requireNoError(f.t, err)
	return func() bool { return fetchJob().TaskGroups[0].Tasks[0].Env["MODE"] == "declared" }
}

// measureLatency measures the time from trigger to damper's reaction sampleCount times, and prints a row.
func measureLatency(t *testing.T, label string, trigger triggerFunc, extraCells ...string) {
	random := rand.New(rand.NewPCG(1, 1))
	latencies := make([]time.Duration, sampleCount)
	for i := range latencies {
		time.Sleep(time.Duration(random.Int64N(int64(time.Second)))) // without jitter, each trigger would occur immediately after a poll
		isHandled := trigger(i)
		start := time.Now()
		for !isHandled() {
			if time.Since(start) >= harness.DefaultTimeout {
				t.Fatalf("%s: sample %d timed out after %s", label, i, harness.DefaultTimeout)
			}
			time.Sleep(latencyPollInterval)
		}
		latencies[i] = time.Since(start)
	}
	slices.Sort(latencies)
	printRow(append([]string{label, formatDuration(latencies[sampleCount/2]), formatDuration(latencies[sampleCount-1])}, extraCells...)...)
}

// measureIdleRequestRate returns the requests per second during idleWindow, as a table cell.
func measureIdleRequestRate(proxy *faultproxy.Proxy) string {
	time.Sleep(3 * time.Second) // excludes the requests that the first pass triggered
	proxy.Reset()
	time.Sleep(idleWindow)
	return fmt.Sprintf("%.1f", float64(len(proxy.Requests(faultproxy.Any)))/idleWindow.Seconds())
}

func TestRepair(t *testing.T) {
	f := newServiceFixture(t, "--interval", "1h") // so that no periodic pass causes a repair
	idleRate := measureIdleRequestRate(f.airflowProxy)
	printTableHeader("Repairs", "Edited by hand", "Median", "Slowest")
	measureLatency(t, "variable", f.editVariable)
	measureLatency(t, "pool", f.editPool)
	measureLatency(t, "job", f.editJob)
	fmt.Printf("\nThe idle service sends %s requests per second to Airflow.\n", idleRate)
}

func TestMemory(t *testing.T) {
	const periodCount = 5
	if *soakDuration == 0 {
		t.Skip("needs -soak")
	}
	f := newServiceFixture(t)
	triggers := []triggerFunc{f.editVariable, f.editPool, f.editVariable, f.editJob}
	printTableHeader("The service's memory", "Until", "Edits so far", "Median", "Highest")
	var repairChecks []func() bool
	period := *soakDuration / periodCount
	start := time.Now()
	ticks := time.Tick(time.Second)
	for periodEnd := period; periodEnd <= *soakDuration; periodEnd += period {
		var rssSamples []int
		for time.Since(start) < periodEnd {
			editCount := len(repairChecks)
			repairChecks = append(repairChecks, triggers[editCount%len(triggers)](editCount/2+editCount/serviceJobCount))
			<-ticks
			rssSamples = append(rssSamples, readMemoryBytes(f.process.PID(), "VmRSS"))
		}
		slices.Sort(rssSamples)
		printRow(periodEnd.String(), fmt.Sprint(len(repairChecks)), formatMegabytes(rssSamples[len(rssSamples)/2]), formatMegabytes(slices.Max(rssSamples)))
	}
	for _, isRepaired := range repairChecks {
		harness.WaitUntil(t, "every repair", isRepaired)
	}
	fmt.Printf("\nThe peak resident size, including startup, was %s.\n", formatMegabytes(readMemoryBytes(f.process.PID(), "VmHWM")))
}
