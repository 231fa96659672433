package alerts_test

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
)

func TestServiceSendsControllerEvents(t *testing.T) {
	t.Parallel()
	airflow := airflowtest.New(t, 3)
	airflow.SetDAGs(airflowtest.DAG{ID: "nightly", Tags: []string{"P3", "finance"}}, airflowtest.DAG{ID: "other"})
	f := newFixture(t, fakeAirflow{airflow})
	const config = `
drift: revert
variables: {region: eu-west-1}
dags: {"*": {paused: false}}
alerts:
  team: {webhook: "${env:HOOK}/team", events: [run_failed, drift, manual_pause, config_invalid], dags: ["tag:finance"]}
`
	f.WriteFile("state.yaml", config)
	service := f.startService()
	service.WaitForOutput("first pass done")

	airflow.As("alice").SetVariable(airflowtest.Variable{Key: "region", Value: "moon-base-1"})
	f.waitForEvent("/team", "drift notice variable/region")
	airflow.As("alice").SetPaused("other", true)
	airflow.As("alice").SetPaused("nightly", true)
	f.waitForEvent("/team", "manual_pause firing dag/nightly")
	f.WriteFile("state.yaml", config+"pols: {}")
	f.waitForEvent("/team", "config_invalid firing ")
	f.WriteFile("state.yaml", config+"pools: {etl: 1}")
	f.waitForEvent("/team", "config_invalid resolved ")
	airflow.As("alice").SetPaused("nightly", false)
	f.waitForEvent("/team", "manual_pause resolved dag/nightly")

	f.assertEvents("/team", "drift notice variable/region", "manual_pause firing dag/nightly",
		"config_invalid firing ", "config_invalid resolved ", "manual_pause resolved dag/nightly")
	events := f.receiver.Events("/team")
	alertstest.AssertContains(t, events[0].Detail, "By: alice")
	alertstest.AssertContains(t, events[1].Detail, "paused by alice")
	alertstest.AssertContains(t, events[2].Detail, "unknown key `pols`")
	if output := service.Stop().Output(); strings.Contains(output, f.receiver.URL) {
		t.Errorf("the log shows the receiver's URL:\n%s", output)
	}
}

func TestObserveModeSendsAlertsWithoutWrites(t *testing.T) {
	t.Parallel()
	airflow := airflowtest.New(t, 3)
	airflow.SetDAGs(airflowtest.DAG{ID: "nightly", Tags: []string{"P3"}})
	f := newFixture(t, fakeAirflow{airflow})
	f.WriteFile("state.yaml", `alerts: {team: {webhook: "${env:HOOK}/team"}}`)
	service := f.startService("--observe")
	airflow.SetRuns(airflowtest.Run{DAG: "nightly", ID: "r1", State: "failed", End: time.Now()})
	f.waitForEvent("/team", "run_failed firing nightly/r1")
	service.Stop()
	if len(airflow.Writes()) > 0 {
		t.Errorf("--observe wrote %v, expected no write", airflow.Writes())
	}
}

func TestRunsAreNotPolledWithoutAlerts(t *testing.T) {
	t.Parallel()
	airflow := airflowtest.New(t, 3)
	f := newFixture(t, fakeAirflow{airflow})
	f.WriteFile("state.yaml", "pools: {etl: 1}")
	service := f.Start("-f", "state.yaml", "--listen", "")
	service.WaitForOutput("first pass done")
	service.Stop()
	for _, request := range airflow.Requests() {
		if strings.Contains(request.Path, "dagRuns") || strings.Contains(request.Path, "damper.alerts") {
			t.Errorf("unexpected request %s", request)
		}
	}
}

func TestEmailAuthenticatesOnlyOverTrustedTLS(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux reads CA certificates from SSL_CERT_FILE")
	}
	issuer := httptest.NewTLSServer(nil)
	defer issuer.Close()
	tlsConfig := &tls.Config{Certificates: issuer.TLS.Certificates}
	for _, scheme := range []string{"smtp", "smtps"} {
		for _, isTrusted := range []bool{true, false} {
			address, transcripts := alertstest.StartSMTPServer(t, tlsConfig, scheme == "smtps")
			f := newFixture(t)
			f.WriteFile("state.yaml", "alerts: {a: {email: a@example.com, from: b@example.com, username: u, password: hunter2, smtp: '"+scheme+"://"+address+"'}}")
			if isTrusted {
				f.Setenv("SSL_CERT_FILE", f.WriteFile("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}))))
			}
			result := f.Run("alerts", "test", "-f", "state.yaml")
			transcript := <-transcripts
			authCommand := "AUTH PLAIN " + base64.StdEncoding.EncodeToString([]byte("\x00u\x00hunter2"))
			if (result.Code == 0) != isTrusted || strings.Contains(transcript, authCommand) != isTrusted || strings.Contains(transcript, "damper_test") != isTrusted {
				t.Errorf("%s, trusted %t: %s\n%s", scheme, isTrusted, result.Output(), transcript)
			}
		}
	}
}

func TestAlertsTestSendsSampleToEachReceiver(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.WriteFile("state.yaml", `
alerts:
  team: {webhook: "${env:HOOK}/team", threshold: P2}
  chat: {slack: "${env:HOOK}/hunter2"}
  oncall: {pagerduty: "${env:UNSET}", api: "${env:HOOK}"}`)
	result := f.ExpectExit(1, "alerts", "test", "-f", "state.yaml")
	alertstest.AssertContains(t, result.Output(), "chat (slack): sent", "team (webhook): sent", "oncall (pagerduty): failed: resolve ${env:UNSET}: unset or empty", "1 of 3")
	if events := f.receiver.Events("/team"); len(events) != 1 || !events[0].IsTest || events[0].Priority != 2 {
		t.Errorf("events are %+v, expected one P2 test event", events)
	}
	alertstest.AssertContains(t, f.ExpectExit(1, "alerts", "test", "-f", "state.yaml", "tean").Stderr, "did you mean `team`?")
	f.ExpectExit(1, "alerts", "tset")

	f.receiver.RejectRequests(http.StatusNotFound)
	result = f.ExpectExit(1, "alerts", "test", "-f", "state.yaml", "chat", "--log-level", "debug")
	alertstest.AssertContains(t, result.Stdout, "404 Not Found")
	alertstest.AssertNotContains(t, result.Output(), "hunter2")
}
