//go:build live

package faults_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

const (
	initialAirflowConfig = `
owner: data
prune: true
pools: {changed: 1, gone: 1}
variables: {changed: a, gone: a, watermark: {value: a, drift: keep}}
connections:
  changed: {type: http, host: a, password: "${env:OLD_SECRET}"}
  gone: {type: http, protect: false}
`
	updatedAirflowConfig = `
owner: data
prune: true
pools: {changed: 2, new: 3}
variables: {changed: b, adopted: mine, new: 1.10, newer: [a, b], api_token: "${env:SECRET}", watermark: {value: a, drift: keep}}
connections:
  changed: {type: http, host: b, password: "${env:SECRET}"}
  new: {type: http, password: "${env:SECRET}", extra: {zone: a}}
dags: {starts: {paused: false}, stops: {paused: true}}
`
	initialNomadConfig = `
owner: data
prune: true
jobs: {job-changed: {spec: %[1]s}, job-gone: {spec: %[1]s}}
`
	updatedNomadConfig = `
owner: data
prune: true
jobs:
  job-changed: {spec: %[2]s}
  job-adopted: {spec: %[1]s}
  job-new: {spec: %[3]s}
  job-batch: {spec: %[4]s}
`
)

// A crash is a failure that is injected at one write.
type crash struct {
	name          string
	forwardsWrite bool // the write reaches the server
	killsProcess  bool // otherwise only the connection is dropped
}

var crashes = []crash{
	{name: "killed before", killsProcess: true},
	{name: "killed after", forwardsWrite: true, killsProcess: true},
	{name: "no response to", forwardsWrite: true},
}

// crashScenario is a server in its initial state, and the configuration to apply to it.
type crashScenario struct {
	fixture      *fixture
	proxy        *faultproxy.Proxy
	takeSnapshot func() string
}

func TestCrashAtEveryWrite(t *testing.T) {
	for name, acquireAirflow := range map[string]func(testing.TB) *harness.Airflow{"airflow3": harness.AcquireAirflow3, "airflow2": harness.AcquireAirflow2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			airflow := acquireAirflow(t)
			airflow.SeedDAGs(harness.DAG{ID: "starts", Paused: true}, harness.DAG{ID: "stops"})
			f := newFixture(t)
			f.Setenv("AIRFLOW_URL", airflow.URL)
			f.WriteFile("state.yaml", initialAirflowConfig)
			f.runApply()
			airflow.ExecSQL("update variable set val = 'advanced' where key = 'watermark'")
			airflow.ExecSQL("insert into variable (key, val, is_encrypted) values ('adopted', 'mine', false), ('foreign', 'theirs', false)")
			restore := backUpDatabase(airflow)

			testCrashAtEachWrite(t, false, func(t *testing.T) crashScenario {
				restore()
				f := newFixture(t)
				f.WriteFile("state.yaml", updatedAirflowConfig)
				return crashScenario{f, f.startProxy("AIRFLOW_URL", airflow.URL), func() string {
					record := airflow.QueryValue("select val from variable where key = 'damper.apply.of/data'")
					return dumpAirflowObjects(airflow, "") + describeApplyRecord(t, record)
				}}
			}, "generation=2 claims=1", "entry variable/watermark", "variable watermark advanced", "variable foreign theirs", "variable api_token "+secretPrefix+"-new", "dag starts false", "dag stops true")
		})
	}
	t.Run("nomad", func(t *testing.T) {
		t.Parallel()
		agent := harness.AcquireNomad(t)
		testCrashAtEachWrite(t, true, func(t *testing.T) crashScenario {
			f := newFixture(t)
			ns := f.newNamespace(agent)
			ns.registerJob("job-adopted", idleSpec)
			ns.registerJob("job-foreign", idleSpec)
			f.WriteFile("state.yaml", fmt.Sprintf(initialNomadConfig, idleSpec))
			f.runApply()
			f.WriteFile("state.yaml", fmt.Sprintf(updatedNomadConfig, idleSpec, editedSpec, runningSpec, ns.formatBatchSpec()))
			return crashScenario{f, ns.proxy, func() string { return ns.takeSnapshot("") + describeApplyRecord(t, ns.readApplyRecord()) }}
		}, "generation=2 claims=1", "runs of the batch job: 1\n", "job-gone stopped", "job-foreign version=0", "job-adopted version=0")
	})
}

// testCrashAtEachWrite records the writes and the final state of a run without faults, which must contain
// expectedSubstrings. It then injects each crash at each write, and asserts that the next run reaches the same
// state.
func testCrashAtEachWrite(t *testing.T, parallel bool, newScenario func(*testing.T) crashScenario, expectedSubstrings ...string) {
	baseline := newScenario(t)
	writes, _ := baseline.applyWithCrash("", crash{})
	expected := baseline.takeSnapshot()
	for _, substring := range expectedSubstrings {
		if !strings.Contains(expected, substring) {
			t.Fatalf("the state after a run without faults does not contain %q:\n%s", substring, expected)
		}
	}
	for _, table := range []string{"lock", "apply"} {
		if !regexp.MustCompile(`damper[./]` + table).MatchString(strings.Join(writes, "\n")) {
			t.Fatalf("writes = %q, expected them to include damper's %s record", writes, table)
		}
	}
	t.Logf("%d writes, %d runs with a fault", len(writes), len(writes)*len(crashes))
	for _, write := range writes {
		for _, c := range crashes {
			t.Run(c.name+" "+write, func(t *testing.T) {
				if parallel {
					t.Parallel()
				}
				scenario := newScenario(t)
				actualWrites, code := scenario.applyWithCrash(write, c)
				switch {
				case !slices.Contains(actualWrites, write):
					t.Fatalf("writes = %q, expected them to include the target", actualWrites)
				case !c.killsProcess && code != 0:
					t.Fatalf("exit code after a lost response = %d, expected 0", code)
				case !c.killsProcess: // the same run must converge
					assertSnapshotEqual(t, scenario.takeSnapshot(), expected)
				}
				scenario.fixture.runApply()
				assertSnapshotEqual(t, scenario.takeSnapshot(), expected)
			})
		}
	}
}

var (
	objectNamePattern = regexp.MustCompile(`"(?:name|key|connection_id|ID)":"([\w./-]+)"`)
	renewalPattern    = regexp.MustCompile(`renewal\\":[^0]`)
)

// isLockRenewal matches the only writes whose number depends on the duration of a run.
func isLockRenewal(r faultproxy.Request) bool { return renewalPattern.MatchString(r.Body) }

// applyWithCrash runs --once, injects c at the write named target, and returns the writes and the exit code.
// Writes are identified by method, path and object name, because their order varies. They are serialised, so that
// none is still in flight afterwards.
func (scenario crashScenario) applyWithCrash(target string, c crash) (writes []string, code int) {
	var mu sync.Mutex
	var process *harness.Process
	countByRequest := map[string]int{}
	rule := scenario.proxy.Always(faultproxy.And(faultproxy.Writes, faultproxy.Not(isLockRenewal)), func(e *faultproxy.Exchange) {
		mu.Lock()
		defer mu.Unlock()
		if process.Exited() {
			faultproxy.Drop(e)
		}
		write := e.Request.Method + " " + e.Request.Path
		if name := objectNamePattern.FindStringSubmatch(e.Request.Body); name != nil {
			write += " " + name[1]
		}
		countByRequest[write]++
		write = fmt.Sprint(write, " ", countByRequest[write])
		writes = append(writes, write)
		if write != target || c.forwardsWrite {
			faultproxy.Forward(e)
		}
		if write == target {
			if c.killsProcess {
				process.Kill()
			}
			faultproxy.Drop(e)
		}
	})
	defer rule.Remove()
	mu.Lock()
	process = scenario.fixture.Start(onceArgs...)
	mu.Unlock()
	result := process.Wait()
	scenario.fixture.assertNoSecret(result)
	mu.Lock()
	defer mu.Unlock()
	return writes, result.Code
}
