package reconcile

import (
	"encoding/json"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// guardInput is the input of ComputePlan for a table-driven test of one guard.
type guardInput struct {
	state    *desired.State
	observed Observation
	options  Options
	// object is the object under test. It is the first of the snapshot.
	object *ObjectState
}

type guardTest struct {
	name  string
	setUp func(*guardInput)
	// expected is the state after this guard. Empty means that no guard may block the write.
	expected State
}

var testTime = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

func newDriftedVariable(name string) ObjectState {
	declaration := &Declaration{Spec: []secret.Text{secret.Plain("declared")}}
	return ObjectState{
		ID: resource.KindVariable.ID(name), Desired: declaration, Exists: true,
		Marker: &Marker{Version: markerVersion, Owner: "us", SpecFingerprint: declaration.SpecFingerprint()},
		Fields: []Field{{Name: "value", Desired: PlainValue("declared"), Live: PlainValue("edited")}},
	}
}

func newPausedDAG(name string) ObjectState {
	return ObjectState{
		ID: resource.KindDAG.ID(name), Desired: &Declaration{Unmarked: true}, Exists: true, Unpause: true,
		Fields: []Field{{Name: "paused", Desired: PlainValue("false"), Live: PlainValue("true")}},
	}
}

func newOrphan(name string) ObjectState {
	return ObjectState{
		ID: resource.KindVariable.ID(name), Exists: true,
		Marker: &Marker{Version: markerVersion, Owner: "us", File: "main.yaml"},
	}
}

// newGuardInput adds a second, declared object, so that deleting the first is no mass delete.
func newGuardInput(object ObjectState) *guardInput {
	snapshot := Snapshot{Complete: true, Objects: []ObjectState{object, newDriftedVariable("other")}}
	return &guardInput{
		state:    &desired.State{Owner: "us", Prune: true, Now: testTime},
		observed: Observation{Scope: NewScope(AllObjects), Snapshots: []Snapshot{snapshot}},
		object:   &snapshot.Objects[0],
	}
}

func (in *guardInput) addObjects(objects ...ObjectState) {
	in.observed.Snapshots = append(in.observed.Snapshots, Snapshot{Complete: true, Objects: objects})
}

func (in *guardInput) addHold(glob string, until time.Time) {
	in.observed.Holds = append(in.observed.Holds, Hold{ID: resource.KindVariable.ID(glob), Until: until})
}

func (in *guardInput) computeChange() Change {
	change, _ := ComputePlan(in.state, in.observed, in.options).DryRunReport().Find(in.object.ID)
	return change
}

func runGuardTests(t *testing.T, guardName string, newObject func(string) ObjectState, tests []guardTest) {
	t.Helper()
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			input := newGuardInput(newObject("subject"))
			test.setUp(input)
			change := input.computeChange()
			if test.expected == "" && (change.BlockedBy != "" || change.Action == ActionNone) {
				t.Errorf("expected a write, actual %+v", change)
			}
			if test.expected != "" && (change.BlockedBy != guardName || change.State != test.expected || change.Action != ActionNone || change.Reason == "") {
				t.Errorf("expected state %s from guard %q, actual %+v", test.expected, guardName, change)
			}
		})
	}
}

func TestGuardMarkerFormat(t *testing.T) {
	runGuardTests(t, "marker format", newDriftedVariable, []guardTest{
		{"current format", func(*guardInput) {}, ""},
		{"later format", func(in *guardInput) { in.object.Marker.Version = markerVersion + 1 }, StateConflict},
		{"later format with --take-over", func(in *guardInput) {
			in.object.Marker.Version = markerVersion + 1
			in.options.TakeOver = true
		}, StateConflict},
	})
}

func TestGuardOwnerConflict(t *testing.T) {
	runGuardTests(t, "owner conflict", newDriftedVariable, []guardTest{
		{"no marker", func(in *guardInput) { in.object.Marker = nil }, ""},
		{"marker without an owner", func(in *guardInput) { in.object.Marker.Owner = "" }, ""},
		{"another owner", func(in *guardInput) { in.object.Marker.Owner = "them" }, StateConflict},
		{"configuration without an owner", func(in *guardInput) { in.state.Owner = "" }, StateConflict},
		{"conflict from the reader", func(in *guardInput) { in.object.ConflictReason = "not generated" }, StateConflict},
		{"--take-over", func(in *guardInput) {
			in.object.Marker.Owner = "them"
			in.options.TakeOver = true
		}, ""},
	})
}

func TestGuardObjectError(t *testing.T) {
	runGuardTests(t, "object error", newDriftedVariable, []guardTest{
		{"no error", func(*guardInput) {}, ""},
		{"error", func(in *guardInput) { in.object.Err = errors.New("HTTP 500") }, StateFailed},
	})
}

func TestGuardHold(t *testing.T) {
	tests := []guardTest{
		{"exact ID", func(in *guardInput) { in.addHold("subject", testTime.Add(time.Second)) }, StateHeld},
		{"glob", func(in *guardInput) { in.addHold("sub*", testTime.Add(time.Second)) }, StateHeld},
		{"another object", func(in *guardInput) { in.addHold("other", testTime.Add(time.Second)) }, ""},
		{"expired", func(in *guardInput) { in.addHold("subject", testTime) }, ""},
	}
	runGuardTests(t, "hold", newDriftedVariable, tests)
	runGuardTests(t, "hold", newOrphan, tests)
}

// addNewerClaim makes the configuration generation 1, and adds generation 2 with the given declarations.
func (in *guardInput) addNewerClaim(claim Claim, declared ...*ObjectState) {
	var digests []string
	for _, object := range declared {
		digests = append(digests, digestDeclaration(object.ID, object.Desired))
	}
	claim.Generation = 2
	claim.Declarations = joinDigests(digests)
	in.state.Digest = "ours"
	in.observed.RecordServers = map[resource.Kind]resource.Server{in.object.ID.Kind: resource.ServerAirflow}
	in.observed.Records = map[resource.Server]ApplyRecord{resource.ServerAirflow: {Generation: 2, Claims: []Claim{claim}}}
	in.options.Previous = &Report{Positions: map[resource.Server]RecordPosition{resource.ServerAirflow: {Generation: 1}}}
}

func TestGuardSuperseded(t *testing.T) {
	tests := []guardTest{
		{"newer configuration", func(in *guardInput) { in.addNewerClaim(Claim{}) }, StateSuperseded},
		{"newer apply of the same configuration", func(in *guardInput) { in.addNewerClaim(Claim{Config: ConfigID{Digest: "ours"}}) }, ""},
		{"newer apply of other objects", func(in *guardInput) { in.addNewerClaim(Claim{Only: []string{"pool/*"}}) }, ""},
		{"first pass of a one-shot apply", func(in *guardInput) {
			in.addNewerClaim(Claim{})
			in.options.Previous = nil
		}, ""},
	}
	runGuardTests(t, "superseded", newOrphan, tests)
	runGuardTests(t, "superseded", newDriftedVariable, append(tests,
		guardTest{"newer configuration with the same declaration", func(in *guardInput) { in.addNewerClaim(Claim{}, in.object) }, ""},
		guardTest{"no owner", func(in *guardInput) {
			in.addNewerClaim(Claim{})
			in.state.Owner = ""
			in.object.Marker.Owner = ""
		}, ""},
	))
}

func TestGuardManualPause(t *testing.T) {
	withEdit := func(edit Edit) func(*guardInput) {
		return func(in *guardInput) { in.observed.Edits = map[resource.ID]Edit{in.object.ID: edit} }
	}
	runGuardTests(t, "manual pause", newPausedDAG, []guardTest{
		{"no edit", func(*guardInput) {}, ""},
		{"recent pause", withEdit(Edit{Pause: true, At: testTime.Add(-time.Hour)}), StatePaused},
		{"expired pause", withEdit(Edit{Pause: true, At: testTime.Add(-13 * time.Hour)}), ""},
		{"old pause by the scheduler", withEdit(Edit{Pause: true, Scheduler: true}), StatePaused},
		{"transient audit log error", func(in *guardInput) { in.observed.EditsErr = errors.New("HTTP 503") }, StatePending},
		{"permanent audit log error", func(in *guardInput) { in.observed.EditsErr = ErrAuditLogUnavailable }, ""},
	})
}

func TestGuardNotReady(t *testing.T) {
	runGuardTests(t, "not ready", newDriftedVariable, []guardTest{
		{"update", func(in *guardInput) { in.object.WaitReason = "rollout in progress" }, StatePending},
		{"marker update", func(in *guardInput) {
			in.object.WaitReason = "rollout in progress"
			in.object.Fields = nil
			in.object.Marker = nil
		}, ""},
	})
}

func TestGuardContested(t *testing.T) {
	withNextRevert := func(delay time.Duration, fingerprintSuffix string) func(*guardInput) {
		return func(in *guardInput) {
			in.options.NextRevertAt = map[resource.ID]time.Time{in.object.ID: testTime.Add(delay)}
			in.object.Marker.SpecFingerprint += fingerprintSuffix
		}
	}
	runGuardTests(t, "contested", newDriftedVariable, []guardTest{
		{"before the next revert", withNextRevert(time.Second, ""), StateContested},
		{"at the next revert", withNextRevert(0, ""), ""},
		{"configuration change", withNextRevert(time.Second, "-old"), ""},
	})
}

func TestGuardMissingPrerequisite(t *testing.T) {
	withFailed := func(kind resource.Kind, exists bool) func(*guardInput) {
		return func(in *guardInput) {
			in.addObjects(ObjectState{ID: kind.ID("failed"), Desired: &Declaration{}, Exists: exists, Err: errors.New("invalid name")})
		}
	}
	tests := []guardTest{
		{"pool cannot be created", withFailed(resource.KindPool, false), StatePending},
		{"pool cannot be updated", withFailed(resource.KindPool, true), ""},
		{"job cannot be created", withFailed(resource.KindJob, false), ""},
	}
	runGuardTests(t, "missing prerequisite", newOrphan, tests)
	runGuardTests(t, "missing prerequisite", newPausedDAG, append(tests, guardTest{"failed in an earlier pass", func(in *guardInput) {
		in.observed.Scope = NewScope(in.object.ID)
		in.options.Previous = &Report{Changes: []Change{{ID: resource.KindPool.ID("failed"), State: StateFailed}}}
	}, StatePending}))
}

func TestGuardUnloadedFile(t *testing.T) {
	runGuardTests(t, "unloaded file", newOrphan, []guardTest{
		{"this object", func(in *guardInput) { in.observed.MaybeDeclared = NewScope(in.object.ID) }, StateUndeclared},
		{"another object", func(in *guardInput) { in.observed.MaybeDeclared = NewScope(resource.KindVariable.ID("other")) }, ""},
	})
}

func TestGuardPruneDisabled(t *testing.T) {
	runGuardTests(t, "prune disabled", newOrphan, []guardTest{
		{"enabled", func(*guardInput) {}, ""},
		{"off", func(in *guardInput) { in.state.Prune = false }, StateUndeclared},
		{"deferred", func(in *guardInput) { in.options.ConfigUnstable = true }, StateUndeclared},
		{"read error", func(in *guardInput) { in.observed.ReadErrors = []PassError{{Kind: resource.KindJob}} }, StateUndeclared},
		{"incomplete listing", func(in *guardInput) { in.observed.Snapshots[0].Complete = false }, StateUndeclared},
		{"partial scope", func(in *guardInput) { in.observed.Scope = NewScope(in.object.ID) }, StateUndeclared},
	})
}

func TestGuardMassDelete(t *testing.T) {
	withDeletes := func(deleteCount, allowed int) func(*guardInput) {
		return func(in *guardInput) {
			for i := range deleteCount - 1 {
				in.addObjects(newOrphan(strconv.Itoa(i)))
			}
			in.options.AllowDeletes = allowed
		}
	}
	runGuardTests(t, "mass delete", newOrphan, []guardTest{
		{"at the limit", withDeletes(maxDeletes, 0), ""},
		{"above the limit", withDeletes(maxDeletes+1, 0), StateFailed},
		{"allowed", withDeletes(maxDeletes+1, maxDeletes+1), ""},
		{"nothing declared", func(in *guardInput) { in.observed.Snapshots[0].Objects = in.observed.Snapshots[0].Objects[:1] }, StateFailed},
		{"whole kind", func(in *guardInput) {
			in.observed.Snapshots[0].Objects[1] = newOrphan("other")
			in.addObjects(newPausedDAG("declared"))
		}, StateFailed},
	})
}

func TestGuardInUse(t *testing.T) {
	runGuardTests(t, "in use", newOrphan, []guardTest{
		{"unused", func(*guardInput) {}, ""},
		{"in use", func(in *guardInput) { in.object.InUseReason = "the pool has tasks" }, StatePending},
		{"usage unknown", func(in *guardInput) { in.object.Err = errors.New("HTTP 403") }, StateFailed},
	})
}

func TestEarlierGuardTakesPrecedence(t *testing.T) {
	input := newGuardInput(newDriftedVariable("subject"))
	for _, step := range []struct {
		guardName string
		setUp     func()
	}{
		{"not ready", func() { input.object.WaitReason = "not parsed yet" }},
		{"superseded", func() { input.addNewerClaim(Claim{}) }},
		{"hold", func() { input.addHold("*", testTime.Add(time.Hour)) }},
		{"object error", func() { input.object.Err = errors.New("HTTP 500") }},
		{"owner conflict", func() { input.object.Marker.Owner = "them" }},
		{"marker format", func() { input.object.Marker.Version++ }},
	} {
		step.setUp()
		if actual := input.computeChange().BlockedBy; actual != step.guardName {
			t.Errorf("blocked by %q, expected %q", actual, step.guardName)
		}
	}
}

func TestRepairIsDelayedWithBackoff(t *testing.T) {
	for _, test := range []struct {
		attempts int
		elapsed  time.Duration
		expected Action
	}{
		{0, 0, ActionRepair},
		{1, 29 * time.Second, ActionNone},
		{1, 30 * time.Second, ActionRepair},
		{3, time.Minute, ActionNone},
		{99, 15 * time.Minute, ActionRepair},
	} {
		input := newGuardInput(newDriftedVariable("subject"))
		input.object.Fields = nil
		input.object.Repair = "reschedule"
		input.object.RepairAttempts = test.attempts
		input.object.LastRepairAt = testTime.Add(-test.elapsed)
		if actual := input.computeChange().Action; actual != test.expected {
			t.Errorf("%+v: action %q", test, actual)
		}
	}
}

func TestPlanSurvivesSerialization(t *testing.T) {
	input := newGuardInput(newOrphan("subject"))
	input.addObjects(newPausedDAG("nightly"))
	input.addHold("unrelated", testTime.Add(time.Hour))
	plan := ComputePlan(input.state, input.observed, input.options)
	encoded, err := json.Marshal(plan)
	if err != nil {
		t.Fatal(err)
	}
	var decoded Plan
	if err := json.Unmarshal(encoded, &decoded); err != nil || !cmp.Equal(decoded, plan, cmpopts.EquateEmpty()) {
		t.Errorf("decoded %+v (error %v), expected %+v", decoded, err, plan)
	}
}
