package airflow_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

// isVariablePage matches the pages of the full listing of variables.
func isVariablePage(r faultproxy.Request) bool {
	return r.Method == "GET" && strings.HasSuffix(r.Path, "/variables") && !strings.Contains(r.Query, "pattern")
}

func isSubsequentVariablePage(r faultproxy.Request) bool {
	return isVariablePage(r) && !strings.Contains(r.Query, "offset=0")
}

// limitPageSize simulates a server whose maximum_page_limit is rowCount.
func (f *fixture) limitPageSize(rowCount int) {
	f.proxy.Always(isVariablePage, func(e *faultproxy.Exchange) {
		e.Request.Query = strings.Replace(e.Request.Query, "limit=100", fmt.Sprint("limit=", rowCount), 1)
	})
}

func TestEveryPageIsRead(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		values := map[string]string{}
		for i := 1; i <= 230; i++ {
			values[fmt.Sprintf("v%03d", i)] = fmt.Sprint(i)
		}
		f.airflow.setVariables(values)
		f.limitPageSize(40)
		f.writeConfig("variables: {" + formatNumberedEntries("v", 231) + "}")
		countByAction := map[string]int{}
		for _, c := range f.runDiff(2).Changes {
			countByAction[string(c.Action)]++
		}
		f.assertEqual("the actions", countByAction, map[string]int{"mark": 230, "create": 1})
		if pageCount := len(f.proxy.Requests(isVariablePage)); pageCount < 6 {
			f.t.Errorf("page count = %d, expected at least 6: the page size limit did not apply", pageCount)
		}
	})
}

func TestListingModifiedBetweenPages(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.setVariables(map[string]string{"a": "", "b": ""})
		f.writeConfig(pruneHeader + "variables: {" + formatNumberedEntries("v", 5) + "}")
		f.runApply()
		f.writeConfig(pruneHeader + "variables: {" + formatNumberedEntries("v", 4) + "}")

		concurrentDelete := f.proxy.Nth(1, isSubsequentVariablePage, faultproxy.Call(func() { f.airflow.sendRequest("DELETE", "/variables/a", "") }))
		f.limitPageSize(4)
		f.runDiff(2).assertChanges("variable/v005 delete files")
		f.assertEqual("the rows deleted between pages", concurrentDelete.HitCount(), 1)

		f.proxy.Always(isSubsequentVariablePage, faultproxy.Status(200, `{"variables": [], "total_entries": 4}`))
		f.assertEqual("the writes", f.recordWrites(func() { f.assertContains(f.runForReport(1, "--once").formatErrors(), "kept changing") }), []string{})
	})
}

func TestEmptyListingOverwritesNoKeptValue(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.setVariables(map[string]string{"watermark": "advanced"})
		f.writeConfig("variables: {watermark: {value: a, drift: keep}}")
		f.proxy.Always(isVariablePage, faultproxy.Status(200, `{"variables": [], "total_entries": 0}`))
		f.runForReport(1, "--once")
		f.assertEqual("the variables", f.readVariableValues(), map[string]string{"watermark": "advanced"})
	})
}

func TestUndecryptableVariable(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("pools: {etl: 1}\nvariables: {a: 1, b: 2}")
		f.runApply()
		f.airflow.corruptVariable("a")
		f.writeConfig("pools: {etl: 2}\nvariables: {a: 1, b: 2}")
		f.assertEqual("the writes", f.recordWrites(func() { f.assertContains(f.runForOutput(0, "--once"), "cannot decrypt") }), []string{"PATCH /pools/etl", "PATCH /variables/a"})
		f.runDiff(0).assertChanges()
	})
}

func TestFailedListingStopsPruning(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(pruneHeader + "pools: {etl: 1, gone: 1}")
		f.runApply()
		f.writeConfig(pruneHeader + "pools: {etl: 2}")
		f.proxy.Always(faultproxy.Path("/connections"), faultproxy.HTML(200))
		writes := f.recordWrites(func() {
			f.assertContains(f.runForReport(1, "--once").assertChanges("pool/etl update files, slots: 1 > 2", "pool/gone undeclared").formatErrors(), "list connections")
		})
		f.assertEqual("the writes", writes, []string{"PATCH /pools/etl"})
	})
}

func TestRejectedTokenCausesOneNewLogin(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		if f.airflow.majorVersion() == 2 {
			f.t.Skip("Airflow 2 issues no tokens")
		}
		// From the first write of a kind on, the current token is rejected: first as expired, then for its signature.
		for collection, rejection := range map[string]faultproxy.Step{
			"/pools":       faultproxy.Status(401, `{"detail": "Token Expired"}`),
			"/connections": faultproxy.Status(403, `{"detail": "Invalid JWT token"}`),
		} {
			f.proxy.Nth(1, faultproxy.And(faultproxy.Writes, faultproxy.Path(collection)), func(e *faultproxy.Exchange) {
				token := e.Request.Header.Get("Authorization")
				f.proxy.Always(func(r faultproxy.Request) bool { return r.Header.Get("Authorization") == token }, rejection)
				rejection(e)
			})
		}
		f.declareAllKinds()
		f.runForReport(0, "--once")
		f.assertEqual("the logins", len(f.proxy.Requests(faultproxy.Path("/auth/token"))), 3)
		f.assertEqual("Airflow matches the configuration", f.isAllKindsInSync(), true)
	})
}

func TestCreateSucceedsAfterLostResponse(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.declareAllKinds()
		for _, collection := range []string{"/pools", "/variables", "/connections"} {
			f.proxy.Nth(1, faultproxy.And(faultproxy.Writes, faultproxy.Path(collection)), faultproxy.Forward, faultproxy.Drop)
		}
		f.runApply()
		f.assertEqual("Airflow matches the configuration", f.isAllKindsInSync(), true)
	})
}

func TestConnectionAndLoginErrorsNameTheCause(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("pools: {etl: 1}\nvariables: {a: 1}")
		f.assertContains(f.runForOutput(1, "diff", "--airflow-url", "http://"+harness.FindFreeAddress(f.t)), "check the URL")
		f.assertContains(f.runForOutput(1, "diff", "--airflow-url", f.proxy.URL+"/wrong/prefix"), "check the URL")

		f.setCredentials("damper", "not-the-password")
		output := f.runForOutput(1, "diff")
		f.assertContains(output, "check the username and password")
		f.assertNotContains(output, "not-the-password")

		f.setCredentials("", "")
		f.assertContains(f.runForOutput(1, "diff"), "no credentials")

		f.setCredentials("viewer", "viewer")
		f.assertContains(f.runForOutput(1, "diff"), "list variables", "lacks the permission")
	})
}

func TestMinimumRoles(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.setDAG("nightly", true)
		f.setCredentials("viewer", "viewer")
		f.writeConfig("owner: data\npools: {etl: 1}\ndags: {nightly: {paused: false}}")
		f.runDiff(2)
		f.assertContains(f.runForOutput(1, "--once"), "lacks the permission")

		f.setCredentials("op", "op")
		f.declareAllKinds()
		f.runApply()
		f.assertEqual("Airflow matches the configuration", f.isAllKindsInSync(), true)
		f.writeConfig(pruneHeader + "pools: {default_pool: 1}")
		f.runApply("--allow-deletes", "4")
		f.assertEqual("the remaining object count", len(f.airflow.readPools())+len(f.readVariableValues())+len(f.airflow.readConnections()), 1)
	})
}

// Airflow 2 handles requests with a session cookie several times faster than with basic authentication.
func TestBatchContinuesAfterWebSessionExpires(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		hasCookie := func(r faultproxy.Request) bool { return r.Header.Get("Cookie") != "" }
		writesWithCookie := faultproxy.And(faultproxy.Writes, hasCookie)
		f.proxy.Nth(10, writesWithCookie, faultproxy.Call(func() {
			f.proxy.Always(hasCookie, func(e *faultproxy.Exchange) { e.Request.Header.Del("Cookie") })
		}))
		f.writeConfig("variables: {" + formatNumberedEntries("v", 30) + "}")
		f.runApply()
		f.assertEqual("the variables", len(f.readVariableValues()), 30)
		f.assertNotContains(f.airflow.readAuditLog(), "anonymous")
		_, isFake := f.airflow.(fakeServer) // the fake has no login form
		f.assertEqual("a cookie was used", len(f.proxy.Requests(writesWithCookie)) >= 10, f.airflow.majorVersion() == 2 && !isFake)
	})
}
