//go:build live

package environments_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// Staging is an Airflow 3 and prod an Airflow 2. They share one Nomad, in which each has its own leader lock.
func TestEnvironmentsOnRealServers(t *testing.T) {
	staging, prod, nomad := harness.AcquireAirflow3(t), harness.AcquireAirflow2(t), harness.AcquireNomad(t)
	f := &fixture{Damper: harness.New(t), t: t}
	f.Setenv("PASSWORD", string(harness.Service))
	f.WriteFile("main.yaml", fmt.Sprintf(`owner: platform
airflow: {username: %s, password: "${env:PASSWORD}"}
nomad: {address: %q}
pools: {etl: 4}
environments:
  staging: {airflow: {url: %q}, pools: {etl: 2}}
  prod: {airflow: {url: %q}}
`, harness.Service, nomad.URL, staging.URL, prod.URL))
	querySlots := func(airflow *harness.Airflow) string {
		return airflow.QueryValue("select slots from slot_pool where pool = 'etl'")
	}

	f.runCommand(2, "diff --env * --out plan.json")
	assertEqual(t, "sections", f.runJSON(0, "--once --env * --plan plan.json"), "staging=in_sync prod=in_sync")
	assertEqual(t, "slots", querySlots(staging)+" "+querySlots(prod), "2 4")
	f.runCommand(0, "status --env *")

	firstReplica := f.startService()
	firstReplica.waitForBody("/metrics", `damper_role{environment="staging",role="leader"} 1`)
	firstReplica.waitForBody("/metrics", `damper_role{environment="prod",role="leader"} 1`)
	secondReplica := f.startService()
	for _, name := range []string{"staging", "prod"} {
		hasRole := func(replica serviceProcess, role string) bool {
			return strings.Contains(replica.getBody("/metrics"), fmt.Sprintf("damper_role{environment=%q,role=%q} 1", name, role))
		}
		// The roles are swapped if the first replica stalls for longer than the TTL of its lock.
		harness.WaitUntil(t, "a leader and a standby of "+name, func() bool {
			return hasRole(firstReplica, "leader") && hasRole(secondReplica, "standby") || hasRole(firstReplica, "standby") && hasRole(secondReplica, "leader")
		})
	}
	assertEqual(t, "exit code", firstReplica.Stop().Code, 0)

	for airflow, expectedSlots := range map[*harness.Airflow]string{staging: "2", prod: "4"} {
		airflow.Call("PATCH", "/pools/etl?update_mask=slots", `{"name": "etl", "slots": 9}`)
		harness.WaitUntil(t, "the second replica to revert the edit", func() bool { return querySlots(airflow) == expectedSlots })
	}
	assertEqual(t, "exit code", secondReplica.Stop().Code, 0)
}
