package holds

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/applyrecord"
	"github.com/damper-ctl/damper/pkg/audit"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

func newTestStore(server *airflowtest.Server) *Store {
	client := server.Client()
	return NewAirflowStore(AirflowConfig{
		Client:        client,
		Records:       store.NewAirflow(client),
		ApplyRecords:  applyrecord.NewAirflow(client, "test"),
		PauseReleases: NewPauseReleases(store.NewAirflow(client), audit.NewEventClock(client)),
		PauseLog:      audit.PauseLog{Client: client},
	})
}

// createManualHold starts a fake Airflow with one hold variable, and returns the holds that are parsed from it.
func createManualHold(t *testing.T, name, value string) (*airflowtest.Server, []reconcile.Hold) {
	t.Helper()
	server := airflowtest.New(t, 3)
	server.SetVariables(airflowtest.Variable{Key: "damper.hold." + name, Value: value})
	holds, err := newTestStore(server).ListHolds(t.Context())
	if err != nil || len(holds) == 0 {
		t.Fatalf("ListHolds returned %v (error %v), expected at least one hold", holds, err)
	}
	return server, holds
}

func listPausedDAGs(server *airflowtest.Server) (dagIDs []string) {
	for _, dag := range server.DAGs() {
		if dag.Paused {
			dagIDs = append(dagIDs, dag.ID)
		}
	}
	return dagIDs
}

func TestManualHoldSyntax(t *testing.T) {
	fixedExpiry := time.Date(2099, 1, 31, 18, 0, 0, 0, time.UTC)
	for value, expectedExpiry := range map[string]time.Time{
		"2h disk full":                                       time.Now().Add(2 * time.Hour),
		"\ufeff For 1D12H: disk full\r\n":                    time.Now().Add(36 * time.Hour),
		`"1.5h, disk full"`:                                  time.Now().Add(90 * time.Minute),
		`{"for": "30m", "reason": "disk full"}`:              time.Now().Add(30 * time.Minute),
		"2099-01-31 18:00 UTC disk full":                     fixedExpiry,
		"until 2099-01-31t19:00:00+01:00 disk full":          fixedExpiry,
		`{"Until":"2099-01-31T18:00Z","reason":"disk full"}`: fixedExpiry,
	} {
		_, holds := createManualHold(t, "Pool/etl", value)
		hold := holds[0]
		if hold.Until.Sub(expectedExpiry).Abs() > time.Minute || hold.Warning != "" || hold.Reason != "disk full" || hold.ID != resource.KindPool.ID("etl") {
			t.Errorf("%q is parsed as %+v, expected pool/etl until %s", value, holds, expectedExpiry)
		}
	}
}

func TestInvalidHoldNeverExpiresAndWarns(t *testing.T) {
	for _, test := range []struct{ name, value, expectedHeldID, expectedWarning string }{
		{"pool/etl", "", "pool/etl", "expected a duration"},
		{"pool/etl", "2 hours", "pool/etl", "expected a duration"},
		{"pool/etl", "0s", "pool/etl", "expected a duration"},
		{"pool/etl", "true", "pool/etl", "expected a duration"},
		{"pool/etl", "2099-01-31 18:00 PST", "pool/etl", "UTC"},
		{"pool/etl", "2099-13-31 18:00 UTC", "pool/etl", "UTC"},
		{"pool/etl", `{"untill": "2099-01-31T18:00:00Z"}`, "pool/etl", "expected a duration"},
		{"pool/etl", `{"for": "2h",}`, "pool/etl", "expected a duration"},
		{"pool/etl", `{"format": 3, "until": "2001-01-31T18:00:00Z"}`, "pool/etl", "upgrade"},
		{"pool/etl[", "2h", "variable/any", "unclosed"},
		{"variable/api_token", "2h", "variable/api_token", "in its description"},
		{"pools/etl", "2h", "variable/any", "did you mean `pool`"},
		{"etl", "2h", "dag/any", "kind/name"},
	} {
		server, holds := createManualHold(t, test.name, test.value)
		heldID, _ := resource.ParseID(test.expectedHeldID)
		isHeld := slices.ContainsFunc(holds, func(hold reconcile.Hold) bool {
			return hold.ID.Matches(heldID) && hold.Until.Equal(neverExpires) &&
				strings.Contains(hold.Warning, "damper.hold."+test.name) && strings.Contains(hold.Warning, test.expectedWarning)
		})
		if !isHeld {
			t.Errorf("%+v: holds are %+v", test, holds)
		}
		if err := newTestStore(server).ApplyPending(t.Context(), &desired.State{}); err != nil || len(server.Writes()) > 0 {
			t.Errorf("%+v: ApplyPending wrote %v (error %v), expected no write", test, server.Writes(), err)
		}
	}
}

func TestIneffectiveManualHoldWarns(t *testing.T) {
	for name, value := range map[string]string{"job/api": "2h", "pool/etl": "2001-01-31 18:00 UTC"} {
		_, holds := createManualHold(t, name, value)
		if holds[0].Until.After(time.Now()) || !strings.Contains(holds[0].Warning, "has no effect") {
			t.Errorf("%s is parsed as %+v, expected an expired hold with a warning", name, holds)
		}
	}
}

func TestManualFreezeIsStartedAndStaysReadable(t *testing.T) {
	server, _ := createManualHold(t, "dag/a*", "2099-01-31 18:00 UTC upgrade --pause")
	server.SetDAGs(airflowtest.DAG{ID: "a1"}, airflowtest.DAG{ID: "a2", Paused: true}, airflowtest.DAG{ID: "b"})
	if err := newTestStore(server).ApplyPending(t.Context(), &desired.State{}); err != nil {
		t.Fatal(err)
	}
	if actual := fmt.Sprint(listPausedDAGs(server)); actual != "[a1 a2]" {
		t.Errorf("paused DAGs are %s, expected [a1 a2]", actual)
	}
	for key, expectedPrefix := range map[string]string{
		"damper.hold.dag/a*":             `{"format":1,"until":"2099-01-31T18:00:00Z","reason":"upgrade","pause":true,"frozen":true,"resume":["a1"],`,
		"damper.hold.dag/a* (to resume)": `{"format":1,"resume":["a1"],`,
	} {
		if actual, _ := server.Variable(key); !strings.HasPrefix(actual.Value, expectedPrefix) {
			t.Errorf("variable %s is %s, expected the prefix %s", key, actual.Value, expectedPrefix)
		}
	}
}

func TestOverlappingFreezes(t *testing.T) {
	for _, test := range []struct{ steps, expectedPaused string }{
		{"freeze *, freeze a, release *", "[]"},
		{"freeze a, freeze *, release a", "[a b]"},
		{"freeze a, freeze *, release a, release *", "[]"},
		{"freeze a, freeze b, release *", "[]"},
		{"freeze [ab], hold ?, release [ab]", "[a b]"},
		{"freeze [ab], hold ?, release [ab], release ?", "[]"},
		{"freeze *, hold *", "[a b]"},
		{"freeze *, freeze *, hold *, release *", "[]"},
		{"freeze *, delete *, apply", "[]"},
		{"freeze *, delete *, release *", "[]"},
		{"freeze a, freeze *, delete a, apply", "[a b]"},
		{"freeze a, freeze *, delete a, apply, delete *, apply", "[]"},
		{"freeze *, delete *, freeze *, apply", "[a b]"},
		{"freeze *, delete *, freeze *, release *", "[]"},
		{"freeze *, overwrite *, apply", "[a b]"},
		{"freeze *, overwrite *, apply, release *", "[]"},
	} {
		server := airflowtest.New(t, 2)
		server.SetDAGs(airflowtest.DAG{ID: "a"}, airflowtest.DAG{ID: "b"})
		for step := range strings.SplitSeq(test.steps, ", ") {
			action, glob, _ := strings.Cut(step, " ")
			id := resource.KindDAG.ID(glob)
			var err error
			switch action {
			case "release":
				_, err = newTestStore(server).Release(t.Context(), &desired.State{}, id, false)
			case "delete":
				err = server.Client().DeleteVariables(t.Context(), []string{"damper.hold." + id.String()})[0]
			case "overwrite":
				server.SetVariables(airflowtest.Variable{Key: "damper.hold." + id.String(), Value: "3h longer"})
			case "apply":
				err = newTestStore(server).ApplyPending(t.Context(), &desired.State{})
			default:
				_, err = newTestStore(server).Create(t.Context(), reconcile.Hold{ID: id, Until: time.Now().Add(time.Hour), Pause: action == "freeze"})
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		actual := fmt.Sprint(listPausedDAGs(server))
		if actual != test.expectedPaused || actual == "[]" && len(server.Variables()) > 0 {
			t.Errorf("after %q: paused DAGs are %s, expected %s; records are %v", test.steps, actual, test.expectedPaused, server.Variables())
		}
	}
}

func TestManualFreezeIsRetriedUntilAllDAGsArePaused(t *testing.T) {
	server, _ := createManualHold(t, "dag/*", "1h --pause upgrade")
	server.SetDAGs(airflowtest.DAG{ID: "a"}, airflowtest.DAG{ID: "b"})
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/dags/b") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	for range 2 {
		server.ClearRequests()
		if err := newTestStore(server).ApplyPending(t.Context(), &desired.State{}); err == nil {
			t.Fatalf("ApplyPending succeeded with only %v paused", listPausedDAGs(server))
		}
	}
	if actual := fmt.Sprint(server.Writes()); actual != "[PATCH /dags/b]" {
		t.Errorf("the second attempt wrote %s, expected only PATCH /dags/b", actual)
	}
	server.Intercept(nil)
	if err := newTestStore(server).ApplyPending(t.Context(), &desired.State{}); err != nil || fmt.Sprint(listPausedDAGs(server)) != "[a b]" {
		t.Errorf("paused DAGs are %v (error %v), expected [a b]", listPausedDAGs(server), err)
	}
	if _, err := newTestStore(server).Release(t.Context(), &desired.State{}, resource.KindDAG.ID("*"), false); err != nil || len(listPausedDAGs(server)) > 0 {
		t.Errorf("paused DAGs after the release are %v (error %v), expected none", listPausedDAGs(server), err)
	}
}

func TestWildcardFreezeIsNotPendingInNomad(t *testing.T) {
	holdStore := NewNomadStore(&store.Memory{}, true)
	if _, err := holdStore.Create(t.Context(), reconcile.Hold{ID: wildcardID, Until: time.Now().Add(time.Hour), Pause: true}); err != nil {
		t.Fatal(err)
	}
	if holds, err := holdStore.ListHolds(t.Context()); err != nil || len(holds) != 1 || holds[0].Pending {
		t.Errorf("holds are %+v (error %v), expected one that is not pending", holds, err)
	}
}
