package reconcile

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/damper-ctl/damper/pkg/resource"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

const mixedChangeConfig = "{owner: us, prune: true, variables: {stays: 2, new: 1}, dags: {start: {paused: false}, stop: {paused: true}}}"

func newServerBeforeMixedChange(t *testing.T) *fakeServer {
	server := newFakeServer(t)
	server.paused["start"], server.paused["stop"] = true, false
	server.applyAndExpect("{owner: us, variables: {stays: 1, old: 1}}", "create old, create stays")
	return server
}

func TestWriteOrder(t *testing.T) {
	newServerBeforeMixedChange(t).applyAndExpect(mixedChangeConfig, "pause stop, create new, update stays, unpause start, delete old")
}

func TestFailedCreateDefersUnpausesAndDeletes(t *testing.T) {
	server := newServerBeforeMixedChange(t)
	server.failingVariable = "new"
	server.expectStates(server.applyAndExpect(mixedChangeConfig, "pause stop, update stays"),
		"new failed create, old pending files, stays in_sync update files, start pending, stop in_sync update")
	server.failingVariable = "stays"
	server.editValue("stays", "manual edit")
	server.applyAndExpect(mixedChangeConfig, "create new, unpause start, delete old")
}

func TestConvergePollsPendingObjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newFakeServer(t)
		state, start := server.loadState("{variables: {a: 1}, dags: {late: {paused: false}, never: {paused: false}}}"), time.Now()
		engine := &Engine{Handlers: []Handler{
			{Kind: resource.KindVariable, Reader: server, Writer: server}, {Kind: resource.KindDAG, Reader: fakeDAGs{server}, Writer: fakeDAGs{server}},
		}}
		engine.OnProgress = func(string) {
			if _, parsed := server.paused["late"]; !parsed && time.Since(start) > 20*time.Second {
				server.paused["late"] = true
			}
		}
		server.expectStates(engine.Converge(t.Context(), state, Options{}, time.Minute), "a in_sync create, late in_sync update, never pending")
		if waited := time.Since(start); waited != time.Minute {
			t.Errorf("waited %s", waited)
		}
	})
}

func TestQueueDrainsIntoOneScope(t *testing.T) {
	queue, a, b := NewQueue(), resource.KindPool.ID("a"), resource.KindJob.ID("")
	queue.Add(a)
	queue.Add(b)
	queue.Add(a)
	if scope, _ := queue.takeBatch(); !maps.Equal(scope, NewScope(a, b)) || !scope.Contains(resource.KindJob.ID("any")) || scope.Contains(resource.KindPool.ID("b")) {
		t.Errorf("drained %v", scope)
	}
	queue.Add(a)
	queue.ShutDown()
	queue.Add(b)
	for scope := range queue.Batches() {
		t.Errorf("batch %v after ShutDown", scope)
	}
	if remaining := queue.TakeRemaining(); !maps.Equal(remaining, NewScope(a, b)) {
		t.Errorf("remaining keys = %v, expected both", remaining)
	}
}

func drawConfig(t *rapid.T, label string) string {
	var entries []string
	for _, name := range []string{"a", "b", "c", "password"} {
		if value := rapid.IntRange(0, 3).Draw(t, label+name); value > 0 {
			entries = append(entries, fmt.Sprintf("%s: {value: %d, description: d%d}", name, value, rapid.IntRange(0, 1).Draw(t, "description")))
		}
	}
	return "{owner: us, prune: true, variables: {" + strings.Join(entries, ", ") + "}}"
}

func TestResultIsIndependentOfPreviousConfig(t *testing.T) {
	sequential, direct := newFakeServer(t), newFakeServer(t)
	sequential.applyAndExpect("{owner: them, variables: {theirs: 1}}", "create theirs")
	unownedVariables := map[string]storedVariable{"theirs": sequential.variables["theirs"], "unmarked": {"x", "text"}}
	rapid.Check(t, func(t *rapid.T) {
		a, b, options := drawConfig(t, "A"), drawConfig(t, "B"), Options{AllowDeletes: 10}
		sequential.variables, direct.variables = maps.Clone(unownedVariables), maps.Clone(unownedVariables)
		sequential.converge(false, a, options)
		if name := rapid.SampledFrom([]string{"a", "password", "nothing"}).Draw(t, "edited"); sequential.variables[name] != (storedVariable{}) {
			sequential.editValue(name, "manual edit")
		}
		sequential.converge(false, b, options)
		direct.converge(false, b, options)
		if actual, expected := sequential.dumpVariables(), direct.dumpVariables(); !maps.Equal(actual, expected) {
			t.Fatalf("actual %v, expected %v", actual, expected)
		}
		for name, original := range unownedVariables {
			if sequential.variables[name] != original {
				t.Fatalf("%s is not owned, but was changed", name)
			}
		}
		if report := sequential.dryRun(b); report.HasPendingChanges() || report.HasFailures() {
			t.Fatalf("the next plan is %s", formatStates(report))
		}
	})
}

// dumpVariables omits the timestamps of markers.
func (server *fakeServer) dumpVariables() map[string]string {
	all := map[string]string{}
	for name, report := range server.variables {
		text, marker := SplitMarker(resource.KindVariable.ID(name), report.description)
		if marker != nil {
			marker.RevisedAt = time.Time{}
		}
		all[name] = fmt.Sprint(report.value, text, marker)
	}
	return all
}
