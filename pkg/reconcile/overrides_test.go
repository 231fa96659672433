package reconcile

import (
	"errors"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/resource"
)

func TestKeptValueRemainsUntilDeclarationChanges(t *testing.T) {
	server := newFakeServer(t)
	const kept = "{drift: keep, variables: {cursor: 1}}"
	server.applyAndExpect(kept, "create cursor")
	server.editValue("cursor", "manual edit")
	server.expectStates(server.applyAndExpect(kept, ""), "cursor kept drift")

	server.variables["cursor"] = storedVariable{"by a task", ""}
	if report := server.dryRun(kept); report.HasPendingChanges() {
		t.Errorf("a task's value counts as a difference: %s", formatStates(report))
	}
	server.applyAndExpect(kept, "mark cursor")
	server.applyAndExpect("{drift: keep, variables: {cursor: {value: 1, description: new}}}", "mark cursor")
	if actual := server.variables["cursor"].value; actual != "by a task" {
		t.Fatalf("the value is %q", actual)
	}
	server.applyAndExpect("{drift: keep, variables: {cursor: 2}}", "update cursor")
	server.editValue("cursor", "manual edit")
	server.applyAndExpect("{drift: keep, variables: {cursor: 2}}", "", Options{TakeOver: true})
	server.applyAndExpect("{drift: keep, variables: {cursor: 2}}", "update cursor", withForce("cursor"))
}

func TestKeptValueSurvivesOwnerChange(t *testing.T) {
	server := newFakeServer(t)
	server.applyAndExpect("{owner: old, drift: keep, variables: {cursor: 1}}", "create cursor")
	server.editValue("cursor", "manual edit")
	server.expectStates(server.applyAndExpect("{owner: new, drift: keep, variables: {cursor: 1}}", "mark cursor", Options{TakeOver: true}), "cursor kept mark drift")
	server.applyAndExpect("{owner: new, drift: keep, variables: {cursor: 1}}", "", Options{TakeOver: true})
}

func TestKeptSecretIsSentOnlyOnRotation(t *testing.T) {
	server := newFakeServer(t)
	const kept = "drift: keep\n" + passwordConfig
	server.variables["password"], server.env["PW"] = storedVariable{"a task's", ""}, "one"
	server.applyAndExpect(kept, "mark password", withKey("k"))
	server.applyAndExpect(kept, "", withKey("k"))
	if server.variables["password"].value != "a task's" {
		t.Fatal("the kept value was overwritten")
	}
	server.env["PW"] = "two"
	server.applyAndExpect(kept, "update password", withKey("k"))
}

func TestHolds(t *testing.T) {
	server := newFakeServer(t)
	server.applyAndExpect("variables: {a1: 1, b: 1}", "create a1, create b")
	server.editValue("a1", "2")
	server.editValue("b", "2")
	server.holds = []Hold{{ID: resource.KindVariable.ID("a*"), Until: oneHourFromNow()}, {ID: resource.KindVariable.ID("b"), Until: time.Now()}}
	if report := server.applyAndExpect("variables: {a1: 1, b: 1}", "update b"); report.HasPendingChanges() {
		t.Error("held drift counts as pending")
	}
	if report := server.applyAndExpect("variables: {a1: 3, b: 1}", ""); !report.HasPendingChanges() {
		t.Error("a held configuration change does not count as pending")
	}
	server.holds, server.holdsErr = nil, errors.New("forbidden")
	server.expectStates(server.applyAndExpect("variables: {a1: 3, b: 1}", ""), "a1 failed update files, b in_sync")
}

func TestFailedHoldRefreshBlocksWrites(t *testing.T) {
	server := newFakeServer(t)
	server.applyAndExpect("variables: {held: 1, free: 1}", "create free, create held")
	server.holds = []Hold{{ID: resource.KindVariable.ID("held"), Until: oneHourFromNow()}}
	server.paused["nightly"], server.failingHoldRead = false, server.holdReadCount+2
	server.expectStates(server.applyAndExpect("{variables: {held: 2, free: 2}, dags: {nightly: {paused: true}}}", ""),
		"free failed update files, held held files, nightly failed update")
}

func TestManualPauseDuration(t *testing.T) {
	for _, test := range []struct {
		edit                        Edit
		manualPause, expectedWrites string
	}{
		{Edit{Pause: true, At: time.Now().Add(-time.Hour)}, "12h", ""},
		{Edit{Pause: true, At: time.Now().Add(-13 * time.Hour)}, "12h", "unpause d"},
		{Edit{Pause: true, At: time.Now().Add(-9000 * time.Hour)}, "forever", ""},
		{Edit{Pause: true, At: oneHourFromNow()}, "0s", "unpause d"},
		{Edit{Pause: true, Scheduler: true}, "0s", ""},
		{Edit{At: time.Now()}, "12h", "unpause d"},
	} {
		server := newFakeServer(t)
		server.paused["d"], server.edits = true, map[resource.ID]Edit{resource.KindDAG.ID("d"): test.edit}
		server.applyAndExpect("{airflow: {manual_pause: "+test.manualPause+"}, dags: {d: {paused: false}}}", test.expectedWrites)
	}
}

func TestMakingAKeptValueSecretDoesNotResetIt(t *testing.T) {
	server := newFakeServer(t)
	server.applyAndExpect("variables: {cursor: {value: start, drift: keep}}", "create cursor")
	server.editValue("cursor", "advanced")
	const secretConfig = "variables: {cursor: {value: start, drift: keep, secret: true}}"
	server.applyAndExpect(secretConfig, "mark cursor")
	server.applyAndExpect(secretConfig, "")
	if server.variables["cursor"].value != "advanced" {
		t.Errorf("the value is %q", server.variables["cursor"].value)
	}
}

func TestKeptDAGGetsDeclaredStateWhenFirstParsed(t *testing.T) {
	server := newFakeServer(t)
	const config = "{drift: keep, dags: {d: {paused: false}}}"
	engine := &Engine{Handlers: []Handler{{Kind: resource.KindDAG, Reader: fakeDAGs{server}, Writer: fakeDAGs{server}}}}
	engine.OnProgress = func(activity string) {
		if activity == "waiting for dag/d" {
			server.paused["d"] = true // as Airflow creates it
		}
	}
	server.expectStates(engine.Converge(t.Context(), server.loadState(config), Options{}, time.Minute), "d in_sync update")
	server.paused["d"] = true
	server.expectStates(server.applyAndExpect(config, ""), "d kept")
}
