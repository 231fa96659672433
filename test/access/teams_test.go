package access_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

func newTeamsFixture(t *testing.T) *fixture {
	t.Parallel()
	f := newFixture(t, "3.3.1")
	f.airflow.EnableTeams("finance", "ml")
	return f
}

// formatTeamObjects declares one object of each kind that has teams, with the value number and further settings.
func formatTeamObjects(number int, settings string) string {
	return fmt.Sprintf(`
		pools: {etl: {slots: %[1]d, %[2]s}}
		variables: {etl: {value: %[1]d, %[2]s}}
		connections: {etl: {type: http, port: %[1]d, %[2]s}}`, number, settings)
}

func (f *fixture) assertTeams(expected string) {
	f.t.Helper()
	pool, _ := f.airflow.Pool("etl")
	variable, _ := f.airflow.Variable("etl")
	connection, _ := f.airflow.Connection("etl")
	f.assertEqual("the teams", []string{pool.Team, variable.Team, connection.Team}, []string{expected, expected, expected})
}

// editTeamObjects sets the values and the teams as an operator does, and leaves the markers.
func (f *fixture) editTeamObjects(number int, team string) {
	pool, _ := f.airflow.Pool("etl")
	variable, _ := f.airflow.Variable("etl")
	connection, _ := f.airflow.Connection("etl")
	f.airflow.SetPools(airflowtest.Pool{Name: "etl", Slots: number, Description: pool.Description, Team: team})
	f.airflow.SetVariables(airflowtest.Variable{Key: "etl", Value: fmt.Sprint(number), Description: variable.Description, Team: team})
	f.airflow.SetConnections(airflowtest.Connection{ID: "etl", Type: "http", Port: number, Description: connection.Description, Team: team})
}

func TestTeamIsSetChangedRepairedAndCleared(t *testing.T) {
	f := newTeamsFixture(t)
	f.applyConfig(formatTeamObjects(1, "team: finance"))
	f.assertTeams("finance")

	applied := f.applyConfig(formatTeamObjects(1, "team: ml"))
	applied.assertChanges("pool/etl update", "variable/etl update", "connection/etl update").assertCause("pool/etl", reconcile.CauseConfig)
	f.assertEqual("the diffs", applied.findChange("variable/etl").Diffs, []reconcile.FieldDiff{{Field: "team", Old: new("finance"), New: new("ml")}})
	f.assertTeams("ml")

	f.editTeamObjects(1, "finance")
	f.runDamper(exitSuccess, "--once").assertCause("connection/etl", reconcile.CauseDrift)
	f.assertTeams("ml")

	f.applyConfig(formatTeamObjects(1, `team: ""`))
	f.assertTeams("")
}

func TestUndeclaredTeamSurvivesEveryWrite(t *testing.T) {
	f := newTeamsFixture(t)
	f.editTeamObjects(1, "finance")
	for _, config := range []string{formatTeamObjects(1, ""), formatTeamObjects(2, ""), formatTeamObjects(2, "description: text")} {
		f.applyConfig(config)
		f.assertTeams("finance")
	}
	f.assertEqual("a request for the teams was sent", slices.ContainsFunc(f.airflow.Requests(), func(r airflowtest.Request) bool { return r.Path == "/ui/teams" }), false)

	f.applyConfig("variables: {renamed: {value: 2, drift: keep, renamed_from: etl}}")
	renamed, _ := f.airflow.Variable("renamed")
	f.assertEqual("the team after a rename", renamed.Team, "finance")
}

func TestNewTeamLeavesKeptValues(t *testing.T) {
	f := newTeamsFixture(t)
	f.applyConfig(formatTeamObjects(1, "drift: keep"))
	f.editTeamObjects(7, "")
	f.applyConfig(formatTeamObjects(1, "drift: keep, team: ml"))
	f.assertTeams("ml")
	pool, _ := f.airflow.Pool("etl")
	variable, _ := f.airflow.Variable("etl")
	connection, _ := f.airflow.Connection("etl")
	f.assertEqual("the kept values", fmt.Sprint(pool.Slots, " ", variable.Value, " ", connection.Port), "7 7 7")

	f.editTeamObjects(1, "finance")
	f.runDamper(exitSuccess, "--once").assertChanges("pool/etl kept", "variable/etl kept", "connection/etl kept")
	f.assertTeams("finance")
}

func TestTeamIsRefusedInThePlan(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		version, expectedReason string
		teams                   []string
	}{
		{version: "2.10.0", expectedReason: "`team` requires Airflow 3.2; the server is Airflow 2.10.0"},
		{version: "3.1.8", expectedReason: "`team` requires Airflow 3.2"},
		{version: "3.2.2", expectedReason: "`[core] multi_team`, which is off"},
		{version: "3.3.1", expectedReason: "did you mean `finance`?", teams: []string{"finance"}},
	} {
		f := newFixture(t, test.version)
		if test.teams != nil {
			f.airflow.EnableTeams(test.teams...)
		}
		f.writeConfig(formatTeamObjects(1, "team: finanse"))
		f.runDamper(exitFailure, "diff").assertChanges("pool/etl failed", "variable/etl failed", "connection/etl failed").
			assertReason("variable/etl", test.expectedReason)
		f.applyConfig(formatTeamObjects(1, `team: ""`))
	}
}

func TestExportIncludesTeams(t *testing.T) {
	f := newTeamsFixture(t)
	f.editTeamObjects(1, "finance")
	exported := f.damper.ExpectExit(exitSuccess, "export").Stdout

	other := newFixture(t, "3.3.1")
	other.airflow.EnableTeams("finance")
	other.applyConfig(exported)
	other.assertTeams("finance")
}

func TestMapWithTeamKeyRemainsAVariableValue(t *testing.T) {
	f := newTeamsFixture(t)
	f.applyConfig("variables: {etl: {team: finance}}")
	variable, _ := f.airflow.Variable("etl")
	f.assertEqual("the value and the team", []string{variable.Value, variable.Team}, []string{`{"team":"finance"}`, ""})
}
