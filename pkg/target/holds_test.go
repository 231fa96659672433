package target

import (
	"slices"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

func newHold(id resource.ID) reconcile.Hold {
	return reconcile.Hold{ID: id, Until: time.Now().Add(time.Hour), Reason: "test"}
}

func TestSelectHoldServers(t *testing.T) {
	const inAirflow = "Airflow at " + unusedAirflowURL
	const inNomad = "Nomad at " + unusedNomadAddress + ", namespace batch"
	for _, test := range []struct {
		id                string
		unsetVariable     string
		expectedLocations []string
	}{
		{"pool/etl", "", []string{inAirflow}},
		{"program/feed", "", []string{inAirflow}},
		{"job/api", "", []string{inNomad}},
		{"*/*", "", []string{inAirflow, inNomad}},
		{"*/*", "AIRFLOW_URL", []string{inNomad}},
		{"*/*", "NOMAD_ADDR", []string{inAirflow}},
	} {
		env := newUnusedServerEnvironment()
		env["NOMAD_NAMESPACE"] = "batch"
		delete(env, test.unsetVariable)
		target := New(nil, Options{Getenv: env.getenv})
		servers, err := target.selectHoldServers(target.newClientSet(clientOptions{}), parseSelector(t, test.id)[0])
		requireNoError(t, err)
		var locations []string
		for _, server := range servers {
			locations = append(locations, server.location)
		}
		if !slices.Equal(locations, test.expectedLocations) {
			t.Errorf("%s without %q: locations = %q, expected %q", test.id, test.unsetVariable, locations, test.expectedLocations)
		}
	}
}

func TestCreateHoldDetectsAbsentObjectOfEveryAirflowKind(t *testing.T) {
	server := airflowtest.New(t, 3)
	server.EnableFAB(airflowtest.FABReplacing)
	server.SetPools(airflowtest.Pool{Name: "etl"})
	target := New(nil, Options{Getenv: newAirflowEnvironment(server, "damper").getenv})
	expectedAbsenceByID := map[resource.ID]bool{
		resource.KindPool.ID("etl"):       false,
		resource.KindPool.ID("absent*"):   false,
		resource.KindProgram.ID("absent"): false,
	}
	for _, kind := range resource.ServerAirflow.Kinds() {
		expectedAbsenceByID[kind.ID("absent")] = true
	}
	for id, expected := range expectedAbsenceByID {
		result, err := target.CreateHold(t.Context(), newHold(id))
		requireNoError(t, err)
		if len(result.Stored) != 1 || result.IsObjectAbsent != expected {
			t.Errorf("hold %s: result = %+v, expected one server and IsObjectAbsent = %v", id, result, expected)
		}
	}
}

func TestCreateHoldRejectsPauseOfOtherKinds(t *testing.T) {
	server := airflowtest.New(t, 3)
	hold := newHold(resource.KindPool.ID("etl"))
	hold.Pause = true
	_, err := New(nil, Options{Getenv: newAirflowEnvironment(server, "damper").getenv}).CreateHold(t.Context(), hold)
	assertErrorContains(t, err, "--pause is for DAGs")
	if writes := server.Writes(); len(writes) > 0 {
		t.Errorf("writes = %v, expected none", writes)
	}
}

func TestReleaseHoldsResumesPausedDAGs(t *testing.T) {
	server := airflowtest.New(t, 3)
	server.SetDAGs(airflowtest.DAG{ID: "nightly"})
	target := New(nil, Options{Getenv: newAirflowEnvironment(server, "damper").getenv})
	hold := newHold(resource.KindDAG.ID("*"))
	hold.Pause = true
	created, err := target.CreateHold(t.Context(), hold)
	requireNoError(t, err)
	if actual := created.Stored[0].Writes.PausedDAGs; !slices.Equal(actual, []string{"nightly"}) {
		t.Fatalf("paused DAGs = %v, expected [nightly]", actual)
	}

	results, err := target.ReleaseHolds(t.Context(), hold.ID, nil)
	requireNoError(t, err)
	requireNoError(t, results[0].Err)
	if results[0].Pauses != nil || !slices.Equal(results[0].Holds.Released, []resource.ID{hold.ID}) {
		t.Errorf("result = %+v, expected only the hold to be released", results[0])
	}
	if dag, _ := server.DAG("nightly"); dag.Paused {
		t.Error("DAG nightly is still paused")
	}
}

// The binary cannot be given another time, so only this test opens and closes a window without a change of the configuration.
func TestOnlyManualPauseOutlastsWindow(t *testing.T) {
	server := airflowtest.New(t, 2)
	server.SetDAGs(airflowtest.DAG{ID: "manual"}, airflowtest.DAG{ID: "windowed"})
	state := loadState(t, `dags: {"*": {paused: false, during: [{from: "0 2 * * *", until: "0 3 * * *", paused: true}]}}`)
	engine, err := New(state, Options{Getenv: newAirflowEnvironment(server, "op").getenv}).NewEngine()
	requireNoError(t, err)
	assertPausedAfterPass := func(hour int, expected ...string) {
		t.Helper()
		now := time.Date(2030, 1, 1, hour, 30, 0, 0, time.UTC)
		report := engine.RunOnce(t.Context(), state.At(now), reconcile.NewScope(reconcile.AllObjects), reconcile.Options{})
		var actual []string
		for _, dag := range server.DAGs() {
			if dag.Paused {
				actual = append(actual, dag.ID)
			}
		}
		if report.HasFailures() || !slices.Equal(actual, expected) {
			t.Fatalf("paused DAGs at %s = %v, expected %v; report: %+v", now, actual, expected, report)
		}
	}
	assertPausedAfterPass(1)
	server.As("ann").SetPaused("manual", true)
	assertPausedAfterPass(2, "manual", "windowed")
	assertPausedAfterPass(3, "manual")
	assertPausedAfterPass(13, "manual")
	assertPausedAfterPass(14) // 12 h after the pause was first seen
}
