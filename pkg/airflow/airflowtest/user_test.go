package airflowtest_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

// The API itself is tested by the contract tests of package airflow.

func TestUserEditsAreAuditedWithAccountAndTime(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, s *airflowtest.Server) {
		s.SetDAGs(airflowtest.DAG{ID: "etl"})
		s.SetPools(airflowtest.Pool{Name: "db", Running: 2}, airflowtest.Pool{Name: "old"})
		s.SetVariables(airflowtest.Variable{Key: "old"})
		s.SetConnections(airflowtest.Connection{ID: "db", Type: "http", Password: "kept"}, airflowtest.Connection{ID: "old"})

		yesterday := time.Now().Add(-24 * time.Hour)
		alice := s.As("alice").At(yesterday)
		alice.SetPaused("etl", true)
		alice.SetPool(airflowtest.Pool{Name: "db", Slots: 3})
		alice.SetPool(airflowtest.Pool{Name: "default_pool", Slots: 9})
		alice.SetVariable(airflowtest.Variable{Key: "a/b", Value: "new"})
		alice.SetConnection(airflowtest.Connection{ID: "db", Type: "fs"})
		alice.DeletePool("old")
		alice.DeleteVariable("old")
		alice.DeleteConnection("old")

		actual := []any{s.DAGs(), s.Pools(), s.Variables(), s.Connections(), len(s.Events()), len(s.Requests())}
		expected := []any{
			[]airflowtest.DAG{{ID: "etl", Paused: true}},
			[]airflowtest.Pool{{Name: "default_pool", Slots: 9, Description: "Default pool"}, {Name: "db", Slots: 3, Running: 2}},
			[]airflowtest.Variable{{Key: "a/b", Value: "new"}},
			[]airflowtest.Connection{{ID: "db", Type: "fs", Password: "kept"}},
			8, 0,
		}
		if diff := cmp.Diff(expected, actual); diff != "" {
			t.Errorf("the objects, and the numbers of events and requests (-expected +actual):\n%s", diff)
		}
		for _, e := range s.Events() {
			if e.Owner != "alice" || !e.When.Equal(yesterday) {
				t.Errorf("event %s has owner %s and time %v, expected alice and %v", e.Name, e.Owner, e.When, yesterday)
			}
		}
	})
}
