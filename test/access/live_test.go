//go:build live

package access_test

import (
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// removeAccountsSQL deletes what the tests create in FAB's tables, which the lab's reset keeps.
const removeAccountsSQL = `do $$
begin
	set local session_replication_role = replica;
	delete from ab_user where username not in ('admin', 'damper', 'op', 'viewer');
	delete from ab_role where name not in ('Admin', 'Op', 'User', 'Viewer', 'Public');
	delete from ab_view_menu where name ~ ':(ledger|controlled)$';
	delete from ab_user_role where user_id not in (select id from ab_user) or role_id not in (select id from ab_role);
	delete from ab_permission_view where view_menu_id not in (select id from ab_view_menu);
	delete from ab_permission_view_role where role_id not in (select id from ab_role) or permission_view_id not in (select id from ab_permission_view);
end $$`

func newLiveFixture(t *testing.T, server *harness.Airflow) *fixture {
	return &fixture{t: t, damper: harness.New(t, server), url: server.URL, client: newClient(t, server.URL, "admin", "admin")}
}

func TestScenariosOnRealAirflow2(t *testing.T) {
	runScenario := func(name string, scenario func(*fixture, *harness.Airflow)) {
		t.Run(name, func(t *testing.T) {
			server := harness.AcquireAirflow2(t)
			server.ExecSQL(removeAccountsSQL)
			t.Cleanup(func() { server.ExecSQL(removeAccountsSQL) })
			scenario(newLiveFixture(t, server), server)
		})
	}
	runScenario("lifecycle", func(f *fixture, _ *harness.Airflow) { runLifecycleScenario(f) })
	runScenario("revocation", func(f *fixture, _ *harness.Airflow) { runRevocationScenario(f) })
	runScenario("export", func(f *fixture, _ *harness.Airflow) { runExportScenario(f) })
	runScenario("DAG permissions", func(f *fixture, server *harness.Airflow) {
		runDAGPermissionScenario(f, func() {
			server.WriteDAG("ledger.py", "from airflow import DAG\ndag = DAG('ledger', schedule=None)\n")
			server.WriteDAG("controlled.py", controlledDAGCode)
			server.ParseDAGs()
		})
	})
}

func TestRealAirflow3WithoutFAB(t *testing.T) {
	runNoFABScenario(newLiveFixture(t, harness.AcquireAirflow3(t)))
}
