package ordering_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestServicesWithDifferentOnlyKeepSeparatePositions(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		formatConfig := func(version int) string {
			return fmt.Sprintf("owner: data\npools: {etl: %[1]d}\nvariables: {region: v%[1]d}\n", version)
		}
		f.commitConfig(formatConfig(1))
		variables := f.cloneOrigin()
		variableService := variables.startService("--only", "variable/*")
		f.commitConfig(formatConfig(2))
		pools := f.cloneOrigin()
		poolService := pools.startService("--only", "pool/*")
		f.airflow.editVariable("region", "edited")
		f.waitForValue("variable/region", "v1")

		// Outside git, only a service's registration shows after a restart that its configuration is older.
		f.newWriter(formatConfig(3)).runApply(0)
		variableService.stopAndVerify()
		poolService.stopAndVerify()
		variableService = variables.startService("--only", "variable/*")
		poolService = pools.startService("--only", "pool/*")
		variableService.waitForLogEntry("superseded", "variable/region")
		poolService.waitForLogEntry("superseded", "pool/etl")

		f.commitConfig(formatConfig(4))
		pools.pullOrigin()
		f.waitForValue("pool/etl", "4")
		f.assertValues("variable/region", "v3")
	})
}

func TestServicesWithoutOwnerKeepSeparateAlertState(t *testing.T) {
	runOnFakeAirflow(t, func(f *fixture) {
		airflow := f.airflow.(fakeAirflow).server
		airflow.SetDAGs(airflowtest.DAG{ID: "billing", Tags: []string{"P1"}}, airflowtest.DAG{ID: "search", Tags: []string{"P1"}})
		newTeam := func(dagID string) (*writer, *alertstest.Receiver) {
			receiver := alertstest.New(f.t)
			w := f.newWriter("alerts: {oncall: {webhook: '${env:HOOK}', dags: [" + dagID + "]}}")
			w.Setenv("HOOK", receiver.URL+"/oncall")
			return w, receiver
		}
		failRun := func(dagID string) {
			airflow.SetRuns(airflowtest.Run{DAG: dagID, ID: "r1", State: "failed", End: time.Now()})
		}
		waitForAlert := func(receiver *alertstest.Receiver, dagID string) {
			harness.WaitUntil(f.t, "the alert of "+dagID, func() bool {
				return slices.Contains(receiver.FormatEvents("/oncall"), "run_failed firing "+dagID+"/r1")
			})
		}
		billing, billingReceiver := newTeam("billing")
		search, searchReceiver := newTeam("search")
		billingService := billing.startService()
		searchService := search.startService()

		billingReceiver.RejectRequests(http.StatusServiceUnavailable)
		failRun("billing")
		harness.WaitUntil(f.t, "a rejected delivery", func() bool { return len(billingReceiver.Requests()) > 0 })
		billingService.stopAndVerify()
		failRun("search")
		waitForAlert(searchReceiver, "search")
		searchService.stopAndVerify()
		assertEqual(f.t, "the number of alert records", len(f.airflow.listVariables("damper.alerts.")), 2)

		recoveredReceiver := alertstest.New(f.t)
		billing.Setenv("HOOK", recoveredReceiver.URL+"/oncall")
		billing.startService()
		waitForAlert(recoveredReceiver, "billing")
	})
}
