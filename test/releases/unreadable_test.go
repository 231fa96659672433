package releases_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

var longInteger = strings.Repeat("7", 4301)

func TestLongIntegerIsRefusedWhereItBreaksTheList(t *testing.T) {
	runOnEachProfile(t, func(f *fixture) {
		f.writeConfig(fmt.Sprintf("variables: {long: %q, region: eu}", longInteger))
		if f.airflow.Major == 2 {
			f.runDamper(0, "--once")
			return
		}
		f.runDamper(1, "diff").assertChanges("variable/long failed", "variable/region create").assertReason("variable/long", "more than 4300 digits")
	})
}

func TestUnreadableVariableIsRepaired(t *testing.T) {
	runOnEachProfile(t, func(f *fixture) {
		const config = "variables: {plain: 1, cursor: {value: 0, drift: keep}, region: %s}"
		f.writeConfig(fmt.Sprintf(config, "eu"))
		f.runDamper(0, "--once")
		for _, key := range []string{"plain", "cursor"} {
			f.airflow.SetVariables(airflowtest.Variable{Key: key, Value: longInteger, Undecryptable: f.airflow.Major == 2})
		}
		f.writeConfig(fmt.Sprintf(config, "us"))
		f.runDamper(1, "--once").assertChanges("variable/plain update", "variable/cursor failed", "variable/region update").assertReason("variable/cursor", "--force variable/cursor")
		f.assertEqual("the variables", f.readValues(), map[string]string{"plain": "1", "cursor": longInteger, "region": "us"})

		f.runDamper(0, "--once", "--force", "variable/cursor").assertChanges("variable/cursor update")
		f.runDamper(0, "diff").assertChanges()
	})
}

func TestUndeclaredUnreadableRowPreventsOnlyPruning(t *testing.T) {
	runOnEachProfile(t, func(f *fixture) {
		const config = "pools: {etl: %[1]d}\nvariables: {region: %[1]d%[2]s}\nconnections: {db: {type: http, port: %[1]d}}"
		f.writeConfig(fmt.Sprintf(config, 1, ", old: x"))
		f.runDamper(0, "--once")
		expectedCause := "slots: -1"
		if f.airflow.Major == 2 {
			f.airflow.SetPools(airflowtest.Pool{Name: "bad", Slots: -1})
		} else {
			f.airflow.SetConnections(airflowtest.Connection{ID: "bad", Type: "http", Extra: "sslmode=require"})
			expectedCause = "cannot decrypt, or one whose `extra` is not a JSON object"
		}
		f.writeConfig(fmt.Sprintf(config, 2, ""))
		result := f.runDamper(1, "--once").assertChanges("pool/etl update", "variable/region update", "connection/db update", "variable/old undeclared")
		f.assertContains(fmt.Sprint(result.Errors), "listed after", expectedCause)

		f.writeConfig("pools: {etl: 2, bad: 9}\nvariables: {region: 2}\nconnections: {db: {type: http, port: 2}, bad: {type: http, extra: {sslmode: require}}}")
		f.runDamper(0, "--once")
		f.runDamper(0, "--once").assertChanges("variable/old delete")
	})
}

func TestServerFailureIsNotTakenForUnreadableRow(t *testing.T) {
	f := newFixture(t, airflowtest.New(t, 3))
	f.airflow.SetVariables(airflowtest.Variable{Key: "region", Value: "us", Description: "typed in the UI"})
	f.airflow.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/variables") && !strings.Contains(r.URL.String(), "damper") {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(w, r)
	})
	f.writeConfig("variables: {region: eu}")
	f.runDamper(1, "--once").assertChanges()
	f.assertEqual("the variables", f.readValues(), map[string]string{"region": "us"})
}
