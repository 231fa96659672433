// Package ordering_test runs several writers against the same servers: the built binary in real git repositories,
// and a simulation in one process. The servers are the fakes or, with the build tag "live", the real ones.
package ordering_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // these tests mostly wait for polls
	os.Exit(m.Run())
}

const (
	configPath = "state/main.yaml"
	// secretPrefix is the prefix of every secret in these tests.
	secretPrefix = "hunter"
)

// fixture is a git repository and the servers that its configuration applies to.
type fixture struct {
	t       *testing.T
	origin  *gittest.Repository
	airflow airflowServer // nil if the test uses only Nomad
	nomad   *nomadServer  // nil if the test uses only Airflow
	// committedAt is the committer time of the next commit.
	committedAt time.Time
}

func newFixture(t *testing.T) *fixture {
	return &fixture{t: t, origin: gittest.New(t), committedAt: time.Now().Add(-time.Hour)}
}

func runOnEachAirflow(t *testing.T, test func(*fixture)) { runOnAirflows(t, defaultAirflows, test) }

// runOnFakeAirflow is for behaviour that does not depend on the server's implementation.
func runOnFakeAirflow(t *testing.T, test func(*fixture)) {
	runOnAirflows(t, airflowFactories{"fake3": fakeAirflows["fake3"]}, test)
}

func runOnAirflows(t *testing.T, factories airflowFactories, test func(*fixture)) {
	t.Parallel()
	for name, newAirflow := range factories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.airflow = newAirflow(t)
			test(f)
		})
	}
}

// commitConfig commits config a minute after the previous commit, and returns the hash.
func (f *fixture) commitConfig(config string) string {
	f.t.Helper()
	f.origin.Env = []string{"GIT_COMMITTER_DATE=" + f.committedAt.Format(time.RFC3339)}
	f.committedAt = f.committedAt.Add(time.Minute)
	return f.origin.Commit(map[string]string{configPath: config})
}

// writer is one damper with its own directory, behind its own proxy.
type writer struct {
	*harness.Damper
	t     *testing.T
	clone *gittest.Repository // nil outside git
	proxy *faultproxy.Proxy
}

// newWriter returns a writer whose configuration is outside git.
func (f *fixture) newWriter(config string) *writer {
	w := &writer{Damper: harness.New(f.t), t: f.t}
	w.WriteFile(configPath, config)
	if f.airflow == nil {
		w.proxy = faultproxy.Start(f.t, f.nomad.url)
		w.Setenv("NOMAD_ADDR", w.proxy.URL)
		return w
	}
	w.proxy = faultproxy.Start(f.t, f.airflow.baseURL())
	w.Setenv("AIRFLOW_URL", w.proxy.URL)
	w.setAccount("damper")
	return w
}

// cloneOrigin returns a writer in a clone of the origin as it is now.
func (f *fixture) cloneOrigin(cloneFlags ...string) *writer {
	f.t.Helper()
	w := f.newWriter("")
	w.clone = f.origin.Clone(cloneFlags...)
	w.Dir = w.clone.Directory
	return w
}

// checkOutCommit returns a writer in a full clone of the origin, at commit.
func (f *fixture) checkOutCommit(commit string) *writer {
	f.t.Helper()
	w := f.cloneOrigin()
	w.clone.Run("checkout", "--detach", commit)
	return w
}

func (w *writer) setAccount(account string) {
	w.Setenv("AIRFLOW_USERNAME", account)
	w.Setenv("AIRFLOW_PASSWORD", account)
}

func (w *writer) pullOrigin() { w.clone.Run("pull", "--ff-only") }

func (w *writer) startApply(flags ...string) *harness.Process {
	w.t.Helper()
	return w.Start(append([]string{"--once", "-f", "state"}, flags...)...)
}

// runApply runs --once, and returns its output.
func (w *writer) runApply(expectedCode int, flags ...string) string {
	w.t.Helper()
	return waitForExit(w.t, w.startApply(flags...), expectedCode)
}

// assertApplyIsRefused asserts that --once exits 1 with expectedMessage, and sends no write at all.
func (w *writer) assertApplyIsRefused(expectedMessage string) {
	w.t.Helper()
	w.proxy.Reset()
	assertContains(w.t, w.runApply(1), expectedMessage)
	w.assertNoRequests(faultproxy.Writes)
}

func (w *writer) assertNoRequests(match faultproxy.Match) {
	w.t.Helper()
	if requests := w.proxy.Requests(match); len(requests) > 0 {
		w.t.Errorf("requests = %v, expected none", requests)
	}
}

// barrier blocks requests in a proxy until it is opened.
type barrier struct {
	t    *testing.T
	rule *faultproxy.Rule
	open func()
}

func (w *writer) blockRequests(match faultproxy.Match) barrier {
	opened := make(chan struct{})
	rule := w.proxy.Always(match, faultproxy.Call(func() {
		select {
		case <-opened:
		case <-w.t.Context().Done():
		}
	}))
	return barrier{t: w.t, rule: rule, open: sync.OnceFunc(func() { close(opened) })}
}

func (b barrier) waitForRequest() {
	b.t.Helper()
	harness.WaitUntil(b.t, "a blocked request", func() bool { return b.rule.HitCount() > 0 })
}

func isLockRequest(request faultproxy.Request) bool {
	return strings.Contains(request.Path+request.Body, "damper.lock.") || strings.Contains(request.Path, "damper/lock/")
}

// waitUntilWaitingForLock returns once the writer has failed to take the lock, and has polled it twice.
func (w *writer) waitUntilWaitingForLock() {
	w.t.Helper()
	harness.WaitUntil(w.t, "polls of the apply lock", func() bool {
		return len(w.proxy.Requests(faultproxy.And(faultproxy.Reads, isLockRequest))) >= 2
	})
}

// serviceProcess is a running damper service.
type serviceProcess struct {
	*harness.Process
	t *testing.T
}

// launchService does not wait for the first pass.
func (w *writer) launchService(flags ...string) serviceProcess {
	w.t.Helper()
	return serviceProcess{w.Start(append([]string{"-f", "state", "--interval", "1s", "--listen", ""}, flags...)...), w.t}
}

func (w *writer) startService(flags ...string) serviceProcess {
	w.t.Helper()
	service := w.launchService(flags...)
	service.WaitForOutput("first pass done")
	return service
}

func (s serviceProcess) countLogEntries(message, id string) int {
	count := 0
	for line := range strings.Lines(s.Output()) {
		var entry struct{ Msg, ID string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == message && entry.ID == id {
			count++
		}
	}
	return count
}

func (s serviceProcess) waitForLogEntry(message, id string) {
	s.t.Helper()
	harness.WaitUntil(s.t, fmt.Sprintf("the log entry %q for %s", message, id), func() bool { return s.countLogEntries(message, id) > 0 })
}

func (s serviceProcess) stopAndVerify() {
	s.t.Helper()
	result := s.Stop()
	assertEqual(s.t, "the exit code of the service", result.Code, 0)
	assertNoSecret(s.t, result.Output())
}

// waitForFullPass returns once the writer's service has completed a pass that began after this call.
// Each full pass lists the connections once, and passes are sequential.
func (w *writer) waitForFullPass() {
	w.t.Helper()
	isListing := func(r faultproxy.Request) bool {
		return faultproxy.Reads(r) && strings.HasSuffix(r.Path, "/connections")
	}
	expectedCount := len(w.proxy.Requests(isListing)) + 3
	harness.WaitUntil(w.t, "a full pass", func() bool { return len(w.proxy.Requests(isListing)) >= expectedCount })
}

// assertValues takes alternating IDs and expected values.
func (f *fixture) assertValues(idValuePairs ...string) {
	f.t.Helper()
	for pair := range slices.Chunk(idValuePairs, 2) {
		assertEqual(f.t, pair[0], f.airflow.readValue(pair[0]), pair[1])
	}
}

func (f *fixture) waitForValue(id, expected string) {
	f.t.Helper()
	harness.WaitUntil(f.t, fmt.Sprintf("%s to be %q", id, expected), func() bool { return f.airflow.readValue(id) == expected })
}

func waitForExit(t *testing.T, process *harness.Process, expectedCode int) (output string) {
	t.Helper()
	result := process.Wait()
	assertEqual(t, "the exit code", result.Code, expectedCode)
	assertNoSecret(t, result.Output())
	return result.Output()
}

func assertNoSecret(t *testing.T, output string) {
	t.Helper()
	if strings.Contains(output, secretPrefix) {
		t.Error("damper's output contains a secret")
	}
}

func assertEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("%s = %#v, expected %#v", name, actual, expected)
	}
}

func assertContains(t *testing.T, text, expected string) {
	t.Helper()
	if !strings.Contains(text, expected) {
		t.Fatalf("expected %q in:\n%s", expected, text)
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
