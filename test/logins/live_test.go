//go:build live

package logins_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func TestTokensOnRealAirflow3(t *testing.T) {
	airflow := harness.AcquireAirflow3(t)
	damper := harness.New(t)
	token := airflow.IssueToken()
	damper.WriteFile("state/token", token)
	damper.Setenv("AIRFLOW_TOKEN", token)
	runWithSettings(t, damper, 0, "--once", fmt.Sprintf("url: %q, token_file: token", airflow.URL))
	runWithSettings(t, damper, 0, "diff", fmt.Sprintf("url: %q", airflow.URL))
	if slots := airflow.QueryValue("select slots from slot_pool where pool = 'etl'"); slots != "8" {
		t.Errorf("slots of pool/etl = %q, expected 8", slots)
	}
}

// This test verifies the table of permissions in docs/reference/airflow.md.
func TestMinimumRoles(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		airflow.SeedDAGs(harness.DAG{ID: "nightly", Paused: true})
		newDamper := func(account harness.Account) *harness.Damper {
			damper := harness.New(t, airflow)
			damper.Setenv("AIRFLOW_USERNAME", string(account))
			damper.Setenv("AIRFLOW_PASSWORD", string(account))
			damper.WriteFile("visible.yaml", "pools: {etl: 8}\ndags: {nightly: {paused: false}}")
			damper.WriteFile("restricted.yaml", "variables: {region: eu}\nconnections: {api: {type: http}}")
			return damper
		}
		viewer, operator := newDamper(harness.Viewer), newDamper(harness.Operator)
		viewer.ExpectExit(2, "diff", "-f", "visible.yaml")
		if !strings.Contains(viewer.ExpectExit(1, "diff", "-f", "restricted.yaml").Output(), "check its role") {
			t.Error("the permission error does not mention the role")
		}
		operator.ExpectExit(0, "--once", "-f", ".")
		operator.ExpectExit(0, "diff", "-f", ".")
	})
}
