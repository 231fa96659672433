package access_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

// The scenarios in this file also run on a real Airflow 2.

var readVariables = airflow.Permission{Resource: "Variables", Action: "can_read"}

func TestLifecycle(t *testing.T)  { runOnEachFAB(t, runLifecycleScenario) }
func TestRevocation(t *testing.T) { runOnEachFAB(t, runRevocationScenario) }

func runLifecycleScenario(f *fixture) {
	const config = `
		roles: {finance: {permissions: {Pools: [can_read, can_edit]}}}
		users: {ci: {email: ci@example.com, roles: [finance], password: "${env:CI_PASSWORD}"}}`
	f.damper.Setenv("CI_PASSWORD", "first-"+canary)
	f.writeConfig(config)
	f.runDamper(exitChanges, "diff").assertChanges("role/finance create", "user/ci create")
	f.assertRoles("ci")
	f.applyConfig(config).assertChanges("role/finance create", "user/ci create")
	f.assertPermissions("finance", "can_edit on Pools", "can_read on Pools")
	f.assertEqual("the login of ci", f.canLogIn("ci", "first-"+canary), true)

	// Deleting the role also removes it from the user.
	f.requireNoError(f.client.DeleteRole(f.t.Context(), "finance"))
	f.requireNoError(f.client.UpdateUsers(f.t.Context(), []airflow.User{{Username: "ci", Roles: []string{"Admin"}, Password: new(secret.New("edited"))}})...)
	f.runDamper(exitSuccess, "--once").assertChanges("role/finance create", "user/ci update").
		assertCause("role/finance", reconcile.CauseDrift).assertCause("user/ci", reconcile.CauseDrift)
	f.assertRoles("ci", "finance")
	f.assertEqual("the login of ci after the repair", f.canLogIn("ci", "first-"+canary), true)

	f.grantPermissions("finance", airflow.WebsitePermission)
	f.runDamper(exitSuccess, "diff").assertChanges()

	f.applyConfig("").assertChanges("role/finance delete", "user/ci delete")
	f.assertRoles("ci")
	_, err := f.client.GetRole(f.t.Context(), "finance")
	f.assertEqual("the absence of the role", errors.Is(err, airflow.ErrNotFound), true)
}

func runRevocationScenario(f *fixture) {
	const config = "roles: {auditors: {permissions: {Pools: [can_read]}}}"
	f.applyConfig(config)
	f.createUser("analyst", "Viewer", "auditors")
	f.grantPermissions("auditors", readVariables, airflow.WebsitePermission)

	var flags []string
	if !f.canRevoke {
		for _, command := range []string{"diff", "--once"} {
			f.runDamper(exitFailure, command).assertChanges("role/auditors failed").
				assertReason("role/auditors", "cannot revoke can_read on Variables", "only adds permissions", "--force role/auditors")
		}
		f.assertPermissions("auditors", "can_read on Pools", "can_read on Variables", "can_read on Website")
		flags = []string{"--force", "role/auditors"}
	}
	f.applyConfig(config, flags...).assertChanges("role/auditors update")
	f.assertPermissions("auditors", "can_read on Pools", "can_read on Website")
	f.assertRoles("analyst", "Viewer", "auditors")
}

// runDAGPermissionScenario needs the DAGs ledger and controlled. The latter grants can_read to accountants in its access_control.
func runDAGPermissionScenario(f *fixture, parseDAGs func()) {
	f.applyConfig("roles: {accountants: {permissions: {}}}")
	const config = `
		roles: {accountants: {permissions: {}}, bookkeepers: {permissions: {"DAG:ledger": [can_read]}}}
		users: {clerk: {email: clerk@example.com, roles: [bookkeepers]}}`
	f.writeConfig(config)
	f.damper.Run("--once", "-f", "main.yaml", "--wait", "0s")
	plan := f.damper.Run("diff", "-f", "main.yaml").Stdout
	f.assertContains(plan, "the DAG ledger is not parsed yet", "waiting until role/bookkeepers has been created")

	parseDAGs()
	f.applyConfig(config).assertChanges("role/bookkeepers create", "user/clerk create")
	f.assertPermissions("bookkeepers", "can_read on DAG:ledger")
	f.assertPermissions("accountants", "can_read on DAG:controlled")
	f.assertEqual("a login with the username as the password", f.canLogIn("clerk", "clerk"), false)
	f.assertEqual("a login with an empty password", f.canLogIn("clerk", ""), false)
}

const controlledDAGCode = `from airflow import DAG
dag = DAG("controlled", schedule=None, access_control={"accountants": {"can_read"}})
`

func TestExport(t *testing.T) { runOnEachFAB(t, runExportScenario) }

func runExportScenario(f *fixture) {
	f.requireNoError(f.client.CreateRole(f.t.Context(), airflow.Role{Name: "data team", Permissions: []airflow.Permission{readVariables, airflow.WebsitePermission}}))
	f.createUser("analyst", "Viewer", "data team")
	exported := f.damper.ExpectExit(exitSuccess, "export", "--only", "role/*", "--only", "user/*").Stdout
	f.assertContains(exported, "data team", "Variables", "analyst@example.com")
	f.assertEqual("the export has a built-in role or the implied permission", strings.Contains(exported, "Admin:") || strings.Contains(exported, "Website"), false)

	applied := f.applyConfig(exported)
	applied.assertChanges("role/data team mark", "user/admin mark", "user/analyst mark", "user/damper mark", "user/op mark", "user/viewer mark")
	f.assertEqual("the login after the adoption", f.canLogIn("analyst", "analyst"), true)
}

func TestServerWithoutFAB(t *testing.T) {
	t.Parallel()
	runNoFABScenario(newFixture(t, "3.1.8"))
}

func runNoFABScenario(f *fixture) {
	f.writeConfig(`
		roles: {first: {permissions: {}}, second: {permissions: {}}}
		users: {ci: {email: ci@example.com, roles: [first]}}`)
	output := f.damper.ExpectExit(exitFailure, "diff", "-f", "main.yaml").Output()
	f.assertEqual("the number of errors in "+output, strings.Count(output, "roles and users require the FAB auth manager"), 1)
	f.damper.ExpectExit(exitSuccess, "export")
	f.assertContains(f.damper.ExpectExit(exitFailure, "export", "--only", "role/*").Output(), "require the FAB auth manager")
}
