//go:build live

package faults_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

const (
	interval = 2 * time.Second
	// maxRequestRate limits repetitions of one request, per second. A full pass every interval stays well below it,
	// and a busy loop exceeds it by far.
	maxRequestRate = 15
	// editTargetCount is the number of variables and of jobs to edit. Each is edited once, so that none becomes
	// contested.
	editTargetCount = 10
)

// service is a damper process that manages an Airflow and a Nomad, which also contain objects that it must not
// change.
type service struct {
	*harness.Process
	name             string // the owner, and the prefix of its objects in Airflow
	airflow, nomad   backend
	airflowServer    *harness.Airflow
	editCount        int
	takeSnapshot     func() string
	expectedSnapshot string
}

// backend is one of the service's two servers.
type backend struct {
	proxy *faultproxy.Proxy
	// editObject edits the object with the given index directly, and returns a predicate that is true once the edit is
	// reverted.
	editObject func(index int) (isRepaired func() bool)
}

const serviceConfigTemplate = `
owner: NAME
prune: true
pools: {NAME_etl: 4}
connections: {NAME_db: {type: http, password: "${env:SECRET}"}}
dags: {NAME_nightly: {paused: false}}
variables:
  NAME_token: ${env:SECRET}
  NAME_watermark: {value: a, drift: keep}
%s
jobs:
  job-api: {spec: %s}
  job-batch: {spec: %s}
%s
`

func startService(t *testing.T, name string, airflow *harness.Airflow, agent *harness.NomadAgent) *service {
	f := newFixture(t)
	ns := f.newNamespace(agent)
	formatVariableKey := func(i int) string { return fmt.Sprintf("target_%s_%d", name, i) }
	s := &service{name: name, airflowServer: airflow, takeSnapshot: func() string { return dumpAirflowObjects(airflow, name) + "\n" + ns.takeSnapshot("job-") }}
	s.airflow = backend{f.startProxy("AIRFLOW_URL", airflow.URL), func(i int) func() bool {
		airflow.Call("PATCH", "/variables/"+formatVariableKey(i), fmt.Sprintf(`{"key": %q, "value": "edited"}`, formatVariableKey(i)))
		return func() bool {
			return airflow.QueryValue("select val from variable where key = $1", formatVariableKey(i)) == "declared"
		}
	}}
	s.nomad = backend{ns.proxy, func(i int) func() bool {
		id := fmt.Sprint("target-", i)
		ns.registerJob(id, editedSpec)
		return func() bool { return formatTaskArgs(ns.getJob(id)) == "[-c true]" }
	}}

	var variables, jobs strings.Builder
	for i := range editTargetCount {
		fmt.Fprintf(&variables, "  %s: declared\n", formatVariableKey(i))
		fmt.Fprintf(&jobs, "  target-%d: {spec: %s}\n", i, idleSpec)
	}
	writeConfig := func(extraVariables string) {
		f.WriteFile("state.yaml", fmt.Sprintf(strings.ReplaceAll(serviceConfigTemplate, "NAME", name), variables.String()+extraVariables, runningSpec, ns.formatBatchSpec(), &jobs))
	}
	airflow.SeedDAGs(harness.DAG{ID: name + "_nightly"})
	writeConfig("  orphan_" + name + ": a")
	f.runApply()
	writeConfig("")
	ns.registerJob("job-foreign", idleSpec)
	airflow.ExecSQL("insert into variable (key, val, is_encrypted) values ($1, 'theirs', false)", name+"_foreign")
	airflow.ExecSQL("update variable set val = 'advanced' where key = $1", name+"_watermark")
	airflow.Call("PATCH", "/dags/"+name+"_nightly", `{"is_paused": true}`)
	s.expectedSnapshot = s.takeSnapshot()

	s.Process = f.Start("-f", "state.yaml", "--interval", interval.String(), "--listen", "")
	s.WaitForOutput("first pass done")
	return s
}

// editNextObject edits an object that has not been edited yet.
func (s *service) editNextObject(target backend) (isRepaired func() bool) {
	return target.editObject(s.editCount)
}

// waitForPrune returns once the service has deleted its one orphan, which proves that pruning is no longer
// deferred.
func (s *service) waitForPrune(t *testing.T) {
	t.Helper()
	harness.WaitUntil(t, "the orphan to be pruned", func() bool {
		return s.airflowServer.QueryValue("select key from variable where key = $1", "orphan_"+s.name) == ""
	})
}

// assertStateUnchanged asserts that nothing was lost, deleted, restarted or run again, and that the manual pause
// persists.
func (s *service) assertStateUnchanged(t *testing.T) {
	t.Helper()
	assertSnapshotEqual(t, s.takeSnapshot(), s.expectedSnapshot)
	for _, r := range append(s.airflow.proxy.Requests(faultproxy.Method("DELETE")), s.nomad.proxy.Requests(faultproxy.Method("DELETE"))...) {
		if !strings.Contains(r.Path, "/orphan_") && !faultproxy.Bookkeeping(r) {
			t.Errorf("unexpected delete: %s", r)
		}
	}
	if s.Exited() || strings.Contains(s.Output(), secretPrefix) {
		t.Fatal("the service exited or logged a secret")
	}
}

// assertNoBusyLoop asserts that no request was repeated faster than maxRequestRate after since, and returns a
// summary. The total rate is no criterion, because it grows with the number of objects.
func assertNoBusyLoop(t *testing.T, proxy *faultproxy.Proxy, since time.Time) string {
	t.Helper()
	requests := proxy.Requests(func(r faultproxy.Request) bool { return r.Time.After(since) })
	seconds := time.Since(since).Seconds()
	countByRequest := map[string]int{}
	for _, r := range requests {
		countByRequest[r.Method+" "+r.Path+" "+r.Body]++
	}
	for request, count := range countByRequest {
		if float64(count) > maxRequestRate*seconds {
			t.Errorf("%s was sent %d times in %.1f s, expected at most %d a second", request, count, seconds, maxRequestRate)
		}
	}
	return fmt.Sprintf("%d requests in %.1f s", len(requests), seconds)
}

func TestServiceRecoversFromRestartsAndFaults(t *testing.T) {
	airflow3 := harness.AcquireAirflow3(t)
	airflow2 := harness.AcquireAirflow2(t)
	agent := harness.AcquireNomad(t)
	airflow3Service := startService(t, "three", airflow3, agent)
	airflow2Service := startService(t, "two", airflow2, agent)
	nomadService := startService(t, "jobs", airflow3, agent)

	// The faults follow the restarts, because pruning is deferred until the configuration has been unchanged for 30 s.
	t.Run("restarts", func(t *testing.T) {
		t.Run("airflow3", func(t *testing.T) {
			t.Parallel()
			airflow3Service.testRestart(t, airflow3, airflow3Service.airflow, airflow3Service.nomad)
		})
		t.Run("airflow2", func(t *testing.T) {
			t.Parallel()
			airflow2Service.testRestart(t, airflow2, airflow2Service.airflow, airflow2Service.nomad)
		})
	})
	t.Run("restarts/nomad", func(t *testing.T) { nomadService.testRestart(t, agent, nomadService.nomad, nomadService.airflow) })
	t.Run("faults", func(t *testing.T) {
		t.Run("airflow3", func(t *testing.T) {
			t.Parallel()
			airflow3Service.testFaults(t, airflow3Service.airflow, airflow3Service.nomad)
		})
		t.Run("airflow2", func(t *testing.T) {
			t.Parallel()
			airflow2Service.testFaults(t, airflow2Service.airflow, airflow2Service.nomad)
		})
		t.Run("nomad", func(t *testing.T) {
			t.Parallel()
			nomadService.testFaults(t, nomadService.nomad, nomadService.airflow)
		})
	})
	for _, s := range []*service{airflow3Service, airflow2Service, nomadService} {
		s.assertStateUnchanged(t)
		if s.Stop().Code != 0 {
			t.Errorf("the service %s did not stop cleanly", s.name)
		}
	}
}

type restartable interface {
	Stop()
	Start()
}

func (s *service) testRestart(t *testing.T, server restartable, restarted, other backend) {
	server.Stop()
	startedAt := time.Now()
	harness.WaitUntil(t, "a repair on the other server", s.editNextObject(other))
	server.Start()
	t.Log(assertNoBusyLoop(t, restarted.proxy, startedAt))
	harness.WaitUntil(t, "a repair after the restart", s.editNextObject(restarted))
	s.editCount++
	s.assertStateUnchanged(t)
}

// testFaults injects each fault into one server. An edit on that server must be reverted after the fault, and an
// edit on the other server during it.
func (s *service) testFaults(t *testing.T, faulty, other backend) {
	s.waitForPrune(t)
	for _, fault := range faults {
		ended := make(chan struct{})
		startedAt := time.Now()
		rule := faulty.proxy.Always(fault.match, fault.newStep(t.Context(), ended))
		isRepaired := s.editNextObject(faulty)
		harness.WaitUntil(t, "a full pass during "+fault.name, func() bool { return rule.HitCount() > 0 && time.Since(startedAt) > interval })
		editedAt := time.Now()
		harness.WaitUntil(t, "a repair on the other server during "+fault.name, s.editNextObject(other))
		t.Logf("%s: %d faults, %s, the other server repaired in %.1f s", fault.name, rule.HitCount(), assertNoBusyLoop(t, faulty.proxy, startedAt), time.Since(editedAt).Seconds())
		rule.Remove()
		close(ended)
		harness.WaitUntil(t, "the repair after "+fault.name, isRepaired)
		s.editCount++
		s.assertStateUnchanged(t)
	}
}
