package airflow_test

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestConfiguredLoginOverridesEnvironment(t *testing.T) {
	server := airflowtest.New(t, 3)
	for login, variable := range map[string]string{
		"{username: damper, password: damper}":         "AIRFLOW_TOKEN",
		"{token: " + server.IssueToken("damper") + "}": "AIRFLOW_USERNAME",
		"{token_file: token.txt}":                      "AIRFLOW_TOKEN",
	} {
		damper := harness.New(t)
		damper.Setenv("AIRFLOW_URL", server.URL)
		damper.Setenv(variable, "stale")
		damper.WriteFile("state/token.txt", server.IssueToken("damper")+"\r\n")
		damper.WriteFile("state/main.yaml", "pools: {etl: 1}\nairflow: "+login)
		damper.ExpectExit(2, "diff", "-f", "state")
	}
}

func TestIncompleteOrConflictingLoginsAreRejected(t *testing.T) {
	for login, expectedError := range map[string]string{
		"{username: a, token: b}":        "`username` and `token` are different authentication methods",
		"{composer: true, password: b}":  "`password` and `composer` are different authentication methods",
		"{client_id: a}":                 "`client_secret` is required",
		"{mwaa: {region: eu-west-1}}":    "`environment` is required",
		"{token: a, cert_file: tls.pem}": "`key_file` is required",
	} {
		f := &fixture{t: t, damper: harness.New(t)}
		f.writeConfig("airflow: " + login)
		f.assertContains(f.runForOutput(1, "validate"), expectedError)
	}
}
