package access_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

func newAirflow2Fixture(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, "2.10.0")
}

func (f *fixture) countFABRequests() int {
	requestCount := 0
	for _, request := range f.airflow.Requests() {
		if strings.HasPrefix(request.Path, "/auth/fab") || request.Path == "/providers" {
			requestCount++
		}
	}
	return requestCount
}

func TestUnusedKindsSendNoRequest(t *testing.T) {
	f := newAirflow2Fixture(t)
	f.damper.Setenv("AIRFLOW_USERNAME", "op")
	f.damper.Setenv("AIRFLOW_PASSWORD", "op")
	f.applyConfig("")
	f.damper.ExpectExit(exitSuccess, "export")
	f.assertEqual("the FAB requests before any role", f.countFABRequests(), 0)

	f.damper.Setenv("AIRFLOW_USERNAME", "damper")
	f.damper.Setenv("AIRFLOW_PASSWORD", "damper")
	f.applyConfig("roles: {finance: {permissions: {}}}")
	f.applyConfig("")
	f.airflow.ClearRequests()
	f.applyConfig("")
	f.assertEqual("the FAB requests after the last role was pruned", f.countFABRequests(), 0)
}

func TestDAGPermissions(t *testing.T) {
	runOnEachFAB(t, func(f *fixture) {
		runDAGPermissionScenario(f, func() {
			f.airflow.SetDAGs(airflowtest.DAG{ID: "ledger"}, airflowtest.DAG{ID: "controlled", Code: controlledDAGCode})
			f.grantPermissions("accountants", airflow.Permission{Resource: "DAG:controlled", Action: "can_read"})
		})
		f.writeConfig("roles: {accountants: {permissions: {Pools: [can_read]}}}")
		f.runDamper(exitSuccess, "--once", "--only", "role/accountants")
		f.assertPermissions("accountants", "can_read on DAG:controlled", "can_read on Pools")

		// The code of ledger does not explain this permission.
		f.grantPermissions("accountants", airflow.Permission{Resource: "DAG:ledger", Action: "can_edit"})
		f.assertEqual("the plan is empty", f.damper.Run("diff", "-f", "main.yaml", "--only", "role/accountants").Code == exitSuccess, false)
	})
}

func TestUnknownNamesFailThePlan(t *testing.T) {
	f := newAirflow2Fixture(t)
	f.writeConfig(`
		roles: {first: {permissions: {Pool: [can_read]}}, second: {permissions: {Pools: [can_raed]}}}
		users:
		  a: {email: a@example.com, roles: [Viewr]}
		  b: {email: op@example.com, roles: [Op]}
		  c: {email: c@example.com, roles: [first]}
		  Viewer: {email: viewer@example.com, roles: [Viewer]}`)
	f.runDamper(exitFailure, "diff").
		assertChanges("role/first failed", "role/second failed", "user/a failed", "user/b failed", "user/c pending", "user/Viewer failed").
		assertReason("role/first", "did you mean `Pools`?").assertReason("role/second", "did you mean `can_read`?").
		assertReason("user/a", "did you mean `Viewer`?").assertReason("user/b", "belongs to user/op").assertReason("user/Viewer", `exists as "viewer"`)
}

func TestBuiltInRoleIsOnlyExtended(t *testing.T) {
	runOnEachFAB(t, func(f *fixture) {
		f.applyConfig("roles: {User: {permissions: {Variables: [can_read]}}}", "--force", "role/*").assertChanges("role/User update")
		f.applyConfig("", "--force", "role/*").assertChanges()
		f.assertPermissions("User", "can_read on DAGs", "can_read on Variables", "can_read on Website")
	})
}

func TestRoleOfOwnAccountIsNeverStrippedOrDeleted(t *testing.T) {
	runOnEachFAB(t, func(f *fixture) {
		f.applyConfig("roles: {deployers: {permissions: {Pools: [can_read, can_edit]}}}")
		f.requireNoError(f.client.UpdateUsers(f.t.Context(), []airflow.User{{Username: "damper", Roles: []string{"Admin", "deployers"}}})...)
		f.writeConfig("roles: {deployers: {permissions: {Pools: [can_read]}}}")
		f.runDamper(exitFailure, "--once", "--force", "role/*").assertReason("role/deployers", "damper's own account damper has this role")
		f.writeConfig("")
		f.damper.Run("--once", "-f", "main.yaml", "--force", "role/*")
		f.assertPermissions("deployers", "can_edit on Pools", "can_read on Pools")
	})
}

func TestRoleIsDeletedOnlyWhenUnused(t *testing.T) {
	f := newAirflow2Fixture(t)
	f.applyConfig(`
		roles: {old: {permissions: {}}}
		users: {ci: {email: ci@example.com, roles: [old]}}`)
	f.createUser("analyst", "old")
	f.writeConfig(`
		roles: {new: {permissions: {}}}
		users: {ci: {email: ci@example.com, roles: [new]}}`)
	f.assertContains(f.damper.Run("diff", "-f", "main.yaml").Stdout, "delete deferred: used by user/analyst\n")

	f.requireNoError(f.client.DeleteUsers(f.t.Context(), []string{"analyst"})...)
	f.runDamper(exitSuccess, "--once").assertChanges("role/new create", "user/ci update", "role/old delete")
}

func TestKeptRoleLeavesEditsAndGuardsItsDelete(t *testing.T) {
	f := newAirflow2Fixture(t)
	const config = "roles: {finance: {permissions: {Pools: [can_read]}, drift: keep}}"
	f.applyConfig(config)
	f.grantPermissions("finance", readVariables)
	f.applyConfig(config).assertChanges("role/finance kept")
	f.writeConfig("")
	f.runDamper(exitFailure, "--once").assertReason("role/finance", "the live value, which differs from the last applied one")
	f.applyConfig("", "--force", "role/finance").assertChanges("role/finance delete")
}

func TestOwnershipIsExclusiveAndTransferable(t *testing.T) {
	f := newAirflow2Fixture(t)
	const role = "roles: {finance: {permissions: {Pools: [can_read]}}}"
	f.requireNoError(f.client.CreateRole(f.t.Context(), airflow.Role{Name: "unmanaged"}), f.client.CreateRole(f.t.Context(), airflow.Role{Name: "finance"}))
	adoption := f.applyConfig(role).assertChanges("role/finance update").findChange("role/finance")
	f.assertEqual("the role was adopted", adoption.Adopt, true)

	// One owner sorts before platform and one after it, so that the names cannot decide.
	for _, owner := range []string{"analytics", "research"} {
		f.writeConfigOf(owner, role)
		f.runDamper(exitFailure, "--once").assertChanges("role/finance conflict")
		f.runDamper(exitSuccess, "--once", "--take-over").assertChanges("role/finance mark")
		f.runDamper(exitSuccess, "diff").assertChanges()
		f.writeConfig(role)
		f.runDamper(exitFailure, "--once").assertReason("role/finance", "owned by "+owner)
	}
	f.applyConfig("").assertChanges()
	f.assertPermissions("finance", "can_read on Pools")
	f.assertPermissions("unmanaged")
}

func TestOwnershipOutlastsAppliesWithoutPrune(t *testing.T) {
	f := newAirflow2Fixture(t)
	f.applyConfig("roles: {finance: {permissions: {}}}")
	f.damper.WriteFile("main.yaml", "owner: platform\ninclude: [base.yaml]\n")
	for range 2 {
		f.runDamper(exitSuccess, "--once").assertChanges("role/finance undeclared")
	}
	f.applyConfig("").assertChanges("role/finance delete")
}

func TestEditOfARoleIsAttributedToTheConfiguration(t *testing.T) {
	f := newAirflow2Fixture(t)
	f.applyConfig("roles: {finance: {permissions: {Pools: [can_read]}}}")
	f.writeConfig("roles: {finance: {permissions: {Pools: [can_read, can_edit]}}}")
	f.damper.ExpectExit(exitChanges, "diff", "-f", "main.yaml", "--out", "plan.json")
	change := f.runDamper(exitSuccess, "--once", "--plan", "plan.json").assertCause("role/finance", reconcile.CauseConfig).findChange("role/finance")
	f.assertEqual("the diffs", change.Diffs, []reconcile.FieldDiff{{Field: "permissions.Pools", Old: new("can_read"), New: new("can_edit, can_read")}})
}

// TestInterruptedReplacementIsFinished rejects each write of a replacement in turn.
func TestInterruptedReplacementIsFinished(t *testing.T) {
	t.Parallel()
	const writeCount = 5
	for rejectedIndex := range int32(writeCount) {
		f := newFixture(t, "2.10.0")
		f.applyConfig("roles: {auditors: {permissions: {Pools: [can_read], Variables: [can_read]}}}")
		f.createUser("analyst", "auditors")
		var sentCount atomic.Int32
		f.airflow.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, "/auth/fab") && sentCount.Add(1) > rejectedIndex {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			next.ServeHTTP(w, r)
		})
		const config = "roles: {auditors: {permissions: {Pools: [can_read]}}}"
		f.writeConfig(config)
		f.runDamper(exitFailure, "--once", "--force", "role/auditors")
		analyst, _ := f.airflow.FABUser("analyst")
		f.assertEqual("the user has a role after the interruption", len(analyst.Roles) > 0, true)

		f.airflow.Intercept(nil)
		f.applyConfig(config, "--force", "role/auditors")
		f.assertPermissions("auditors", "can_read on Pools")
		f.assertRoles("analyst", "auditors")
		f.assertEqual("the number of roles, with the five built-in ones", len(f.airflow.FABRoles()), 6)
	}
}

func TestConfigurationWithoutOwnerConvergesAndNeverPrunes(t *testing.T) {
	f := newAirflow2Fixture(t)
	for _, name := range []string{"first", "second", "first"} {
		f.damper.WriteFile("main.yaml", "roles: {"+name+": {permissions: {Pools: [can_read]}}}\n")
		f.runDamper(exitSuccess, "--once")
		f.airflow.ClearRequests()
		f.runDamper(exitSuccess, "--once").assertChanges()
		f.assertEqual("the writes of a repeated apply", f.airflow.Writes(), nil)
	}
	f.assertPermissions("second", "can_read on Pools")
}

func TestHoldSuspendsTheRepairOfARole(t *testing.T) {
	f := newAirflow2Fixture(t)
	f.applyConfig("roles: {finance: {permissions: {Pools: [can_read]}}}")
	f.damper.ExpectExit(exitSuccess, "hold", "role/finance", "-f", "main.yaml", "--for", "1h", "--reason", "incident")
	f.grantPermissions("finance", readVariables)
	f.runDamper(exitSuccess, "--once").assertChanges("role/finance held")
}
