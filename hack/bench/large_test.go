//go:build bench

package bench_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

const pacedWindow = 45 * time.Second

// largeFixture is a git repository whose configuration is applied to Airflow 3.
type largeFixture struct {
	t          *testing.T
	airflow    *harness.Airflow
	damper     *harness.Damper
	repository *gittest.Repository
	config     string
}

// TestLarge measures the work that need not grow with the server.
func TestLarge(t *testing.T) {
	objects := largeMix
	objects.dagCount = 0
	f := largeFixture{t: t, airflow: harness.AcquireAirflow3(t), repository: gittest.New(t), config: objects.formatConfig()}
	objects.resetAirflow(f.airflow)
	f.repository.Commit(map[string]string{"state.yaml": f.config})
	f.damper = harness.New(t, f.airflow)
	f.damper.Dir = f.repository.Directory
	f.damper.Setenv("PASSWORD", connectionPassword)
	measureCommands(t, f.damper.Command("-f", "state.yaml", "--once"))
	objects.assertStored(t, f.airflow)
	f.airflow.ExecSQL(vacuumSQL)
	f.measureSelections()
	f.measureService()
}

func (f largeFixture) measureSelections() {
	f.damper.WriteFile("state.yaml", strings.Replace(f.config, "pool_00007: 8", "pool_00007: 9", 1))
	defer f.damper.WriteFile("state.yaml", f.config)
	const fullDiff = "diff"
	commands := []string{
		fullDiff, "diff --only pool/pool_00007", "diff --only variable/var_00007", "diff --only variable/var_0001*",
		"status connection/conn_00007", "diff --changed-since HEAD",
	}
	measureFuncs := map[string]measureFunc{}
	for _, command := range commands {
		args := append(strings.Fields(command), "-f", "state.yaml")
		if args[0] == "diff" {
			args = append(args, "--exit-zero")
		}
		measureFuncs[command] = func() measurement { return measureCommands(f.t, f.damper.Command(args...)) }
	}
	results := measureInterleaved(measureFuncs)
	fullDuration := results[fullDiff].computeMedian().duration
	printTableHeader("Selections on a large server", "Command", "Rounds", "Time", "Faster than a full diff")
	for _, command := range commands {
		duration := results[command].computeMedian().duration
		printRow("`"+command+"`", fmt.Sprint(len(results[command])), formatDuration(duration), fmt.Sprintf("%.0fx", float64(fullDuration)/float64(duration)))
	}
}

func (f largeFixture) measureService() {
	proxy := faultproxy.Start(f.t, f.airflow.URL)
	var busyTime atomic.Int64
	proxy.Always(faultproxy.Any, func(exchange *faultproxy.Exchange) {
		busyTime.Add(int64(measureDuration(func() { faultproxy.Forward(exchange) }).duration))
	})
	f.damper.Setenv("AIRFLOW_URL", proxy.URL)
	f.damper.WriteFile("state.yaml", "# a dirty tree, whose edits have no commit to record\n"+f.config)
	startedAt := time.Now()
	process := startService(f.t, f.damper)

	time.Sleep(time.Until(startedAt.Add(time.Minute + time.Second))) // until the paced re-read has begun
	busyTime.Store(0)
	time.Sleep(pacedWindow)
	busyFraction := float64(busyTime.Load()) / float64(pacedWindow)

	previousWriteCount := len(proxy.Requests(faultproxy.And(faultproxy.Writes, faultproxy.Path("/api/"))))
	f.damper.WriteFile("state.yaml", "# another comment\n"+f.config)
	time.Sleep(5 * time.Second)
	writeCount := len(proxy.Requests(faultproxy.And(faultproxy.Writes, faultproxy.Path("/api/")))) - previousWriteCount
	assertEqual(f.t, "load count", strings.Count(process.Output(), "configuration loaded"), 2)

	service := serviceFixture{t: f.t, airflow: f.airflow}
	printTableHeader("Repairs on a large server", "A variable edited by hand", "Median", "Slowest")
	measureLatency(f.t, "during a reload that changes one pool", func(i int) func() bool {
		f.damper.WriteFile("state.yaml", strings.Replace(f.config, "pool_00007: 8", fmt.Sprint("pool_00007: ", 10+i), 1))
		return service.editVariable(i)
	})
	measureLatency(f.t, "during a full re-read at full speed", func(i int) func() bool {
		if i%3 == 0 { // a re-read outlasts three samples
			process.Signal(syscall.SIGHUP)
			time.Sleep(time.Second)
		}
		return service.editVariable(sampleCount + i)
	})
	fmt.Printf("\nDuring the paced re-read, requests were in flight for %.1f%% of the time. A new comment caused %d writes. The peak resident size was %s.\n",
		100*busyFraction, writeCount, formatMegabytes(readMemoryBytes(process.PID(), "VmHWM")))
}
