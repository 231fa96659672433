package web

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
)

func TestReadinessRequiresCompletedPassOrStandbyRole(t *testing.T) {
	monitor := New("test")
	failedReport := &reconcile.Report{Errors: []reconcile.PassError{{Kind: resource.KindPool, Message: "cannot reach Airflow"}}}
	assertProbes := func(phase string, expectedReadiness int) {
		t.Helper()
		liveness, _ := sendGet(monitor, "/healthz")
		readiness, _ := sendGet(monitor, "/readyz")
		if readiness != expectedReadiness || liveness != http.StatusOK {
			t.Errorf("%s: /healthz = %d, /readyz = %d; expected 200 and %d", phase, liveness, readiness, expectedReadiness)
		}
		assertBodyContains(t, monitor, "/", "</html>")
	}
	assertProbes("before the first pass", http.StatusServiceUnavailable)
	monitor.OnRoleChange(report.RoleLeader, "")
	completePass(monitor, failedReport)
	assertProbes("with an unreachable server", http.StatusOK)
	assertBodyContains(t, monitor, "/metrics", `damper_unreadable{kind="pool"} 1`, "damper_errors 1")

	monitor.OnRoleChange(report.RoleStandby, "")
	completePass(monitor, failedReport)
	assertProbes("as a standby", http.StatusOK)
	assertBodyContains(t, monitor, "/metrics", `damper_role{role="standby"} 1`)
	assertBodyOmits(t, monitor, "/metrics", "damper_errors", "damper_objects")
	monitor.OnRoleChange(report.RoleLeader, "")
	assertProbes("after becoming the leader", http.StatusServiceUnavailable)
}

func TestConfigErrorIsReportedUntilReloadSucceeds(t *testing.T) {
	monitor := newMonitorAfterPass()
	monitor.OnConfigLoaded(&desired.State{}, errors.New("a.yaml:1:1: first\nb.yaml:2:1: second"))
	assertBodyContains(t, monitor, "/", "The configuration is invalid", "b.yaml:2:1: second")
	assertBodyContains(t, monitor, "/metrics", "damper_files_broken 1")
	monitor.OnConfigLoaded(&desired.State{}, nil)
	assertBodyContains(t, monitor, "/", "Everything is in sync")
	assertBodyContains(t, monitor, "/metrics", "damper_files_broken 0")
	assertBodyOmits(t, monitor, "/api/status", "null")
}

func TestResponsesOmitValuesAndLogs(t *testing.T) {
	var changes []reconcile.Change
	for _, kind := range []resource.Kind{resource.KindVariable, resource.KindConnection, resource.KindJob, resource.KindProgram, resource.KindDAGFile} {
		for _, state := range []reconcile.State{reconcile.StateOutOfSync, reconcile.StateInSync} {
			changes = append(changes, reconcile.Change{
				ID: kind.ID("a"), State: state, Action: reconcile.ActionUpdate, Applied: state == reconcile.StateInSync,
				Diffs:  []reconcile.FieldDiff{{Field: "the_field", Old: new("private"), New: new("private too")}},
				Health: reconcile.Health{Detail: []string{"a private log line"}},
			})
		}
	}
	monitor := newMonitorAfterPass(changes...)
	assertBodyContains(t, monitor, "/", "the_field")
	assertBodyOmits(t, monitor, "/", "private")
	assertBodyContains(t, monitor, "/api/status", "the_field")
	assertBodyOmits(t, monitor, "/api/status", "private")
	assertBodyContains(t, monitor, "/api/status?q=private", `"objects":[]`)
	if changes[0].Diffs[0].Old == nil {
		t.Error("the monitor mutated the report, which other observers share")
	}
}

func TestPageEscapesUntrustedText(t *testing.T) {
	const untrustedText = "\"></title><script>`<script>`\u202e"
	id := resource.KindPool.ID(untrustedText)
	monitor := New("test")
	monitor.OnRoleChange(report.RoleUnlocked, untrustedText)
	monitor.OnConfigLoaded(&desired.State{Owner: untrustedText}, errors.New(untrustedText))
	completePass(monitor, &reconcile.Report{
		Changes: []reconcile.Change{{
			ID: id, State: reconcile.StateFailed, Reason: untrustedText, File: untrustedText, Warnings: []string{untrustedText}, Applied: true, Edit: &reconcile.Edit{By: untrustedText},
			Health: reconcile.Health{Counts: []reconcile.Usage{{Name: untrustedText, Total: -1}}},
		}},
		Holds:  []reconcile.Hold{{ID: id, Until: time.Now().Add(time.Hour), Reason: untrustedText, By: untrustedText}, {ID: id, Reason: "expired"}},
		Errors: []reconcile.PassError{{Message: untrustedText}}, Warnings: []string{untrustedText},
	})
	assertBodyContains(t, monitor, "/", "&lt;script&gt;", "0/∞", "</html>")
	assertBodyOmits(t, monitor, "/", "<script>", "\u202e", "expired")
	assertBodyOmits(t, monitor, "/?q=%22%3E%3Cscript%3E", "<script>")
}

func TestFilterSelectsByQueryKindAndState(t *testing.T) {
	monitor := newMonitorAfterPass(
		reconcile.Change{ID: resource.KindPool.ID("ETL"), State: reconcile.StateInSync, File: "teams/a.yaml"},
		reconcile.Change{ID: resource.KindVariable.ID("etl_day"), State: reconcile.StateFailed, Reason: "refused"},
		reconcile.Change{ID: resource.KindVariable.ID("région"), State: reconcile.StateInSync},
	)
	for query, expected := range map[string]string{
		"": "ETL etl_day région", "q=+etl": "ETL etl_day", "q=etl+refused": "etl_day", "q=variable/*n": "région", "q=*day": "etl_day",
		"q=R%C3%89G": "région", "q=teams/": "ETL", "q=[": "", "kind=variable&state=in_sync": "région",
	} {
		var status statusResponse
		_, body := sendGet(monitor, "/api/status?"+query)
		if err := json.Unmarshal([]byte(body), &status); err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, change := range status.Objects {
			names = append(names, change.ID.Name)
		}
		if actual := strings.Join(names, " "); actual != expected {
			t.Errorf("query %q selected %q, expected %q", query, actual, expected)
		}
	}
	for _, path := range []string{"/api/status?state=faild", "/?kind=pools", "/?q=" + strings.Repeat("a+", maxQueryBytes)} {
		if statusCode, _ := sendGet(monitor, path); statusCode != http.StatusBadRequest {
			t.Errorf("GET %s: status %d, expected 400", path, statusCode)
		}
	}
}

func TestPageAndMetricsSizeIsBounded(t *testing.T) {
	changes := newPoolChanges(5000)
	changes[4321].State = reconcile.StateFailed
	monitor := newMonitorAfterPass(changes...)
	assertBodyContains(t, monitor, "/?kind=pool", "1 object needs attention", "p4321", "1–100 of 5000", `href="?kind=pool&amp;page=2"`)
	assertBodyOmits(t, monitor, "/?kind=pool", "p0100")
	assertBodyContains(t, monitor, "/?page=999", "p4999", "4901–5000 of 5000")
	assertBodyOmits(t, monitor, "/?page=999", "Next")
	if _, body := sendGet(monitor, "/"); len(body) > 50_000 {
		t.Errorf("page has %d bytes, expected at most 50000", len(body))
	}
	assertBodyContains(t, monitor, "/metrics", `damper_objects{kind="pool",state="in_sync"} 4999`)
	assertBodyOmits(t, monitor, "/metrics", "p4321")
}

func TestWritesAreListedAndCounted(t *testing.T) {
	changes := newPoolChanges(2 * maxRecentWrites)
	for i := range changes {
		changes[i].Action = reconcile.ActionCreate
		changes[i].Applied = true
	}
	monitor := newMonitorAfterPass(changes...)
	completePass(monitor, &reconcile.Report{Changes: []reconcile.Change{
		{ID: resource.KindPool.ID("etl"), Action: reconcile.ActionUpdate, Cause: reconcile.CauseDrift, Applied: true, Edit: &reconcile.Edit{By: "ann"},
			Diffs:  []reconcile.FieldDiff{{Field: "slots", Old: new("2"), New: new("8")}},
			Health: reconcile.Health{Counts: []reconcile.Usage{{Name: "slots", Current: 1, Total: 2}}}},
		{ID: resource.KindConnection.ID("routine"), Action: reconcile.ActionResend, Applied: true},
		{ID: resource.KindJob.ID("refused"), Action: reconcile.ActionCreate, State: reconcile.StateFailed},
	}})
	if recentWrites := monitor.getSnapshot().recentWrites; len(recentWrites) != maxRecentWrites || recentWrites[0].ID.Name != "etl" || recentWrites[1].ID.Name != "p0000" {
		t.Errorf("%d recent writes, starting with %v; expected 100, starting with etl and p0000", len(recentWrites), recentWrites[:2])
	}
	assertBodyContains(t, monitor, "/", "slots 2 → 8; reverts an edit by ann", "1/8")
	assertBodyOmits(t, monitor, "/", "1/2")
	assertBodyContains(t, monitor, "/metrics", `damper_writes_total{kind="pool"} 201`, `damper_drift_repairs_total{kind="pool"} 1`, `damper_writes_total{kind="connection"} 0`, `damper_write_failures_total{kind="job"} 1`)
}

func TestLoopbackListenerRejectsOtherHostHeaders(t *testing.T) {
	server, err := newMonitorAfterPass().Listen("127.0.0.1:0", zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	for host, isAllowed := range map[string]bool{
		server.Addr: true, "LOCALHOST:9000": true, "[::1]:8484": true,
		"example.com:8484": false, "localhost.example.com": false, "127.0.0.1.example.com": false,
	} {
		request, _ := http.NewRequest(http.MethodGet, "http://"+server.Addr+"/api/status", nil)
		request.Host = host
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if (response.StatusCode == http.StatusOK) != isAllowed {
			t.Errorf("Host %s: status %s, expected isAllowed = %v", host, response.Status, isAllowed)
		}
	}
}

func BenchmarkServe5000(b *testing.B) {
	handler := newMonitorAfterPass(newPoolChanges(5000)...).newHandler()
	for name, path := range map[string]string{"page": "/", "filtered": "/?q=p49", "status": "/api/status", "metrics": "/metrics"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
			}
		})
	}
}

func TestCommitIsShownOnPageAndInMetric(t *testing.T) {
	monitor := newMonitorAfterPass()
	commit := strings.Repeat("ab", 20)
	monitor.OnConfigLoaded(&desired.State{Revision: desired.Revision{Commit: commit, Dirty: true}}, nil)
	assertBodyContains(t, monitor, "/", "<code>abababababab-dirty</code>")
	assertBodyContains(t, monitor, "/api/status", `"commit":"`+commit+`","dirty":true`)
	assertBodyContains(t, monitor, "/metrics", `damper_config_info{commit="`+commit+`",dirty="true"} 1`)
}

func TestPageLabelsDataLossAndReplacedSecrets(t *testing.T) {
	monitor := newMonitorAfterPass(
		reconcile.Change{ID: resource.KindVariable.ID("cursor"), State: reconcile.StatePending, Destructive: true, DataLoss: []string{"the live value"}},
		reconcile.Change{ID: resource.KindConnection.ID("db"), State: reconcile.StateInSync, Action: reconcile.ActionUpdate, Applied: true, ReplacedSecrets: []string{"password"}},
	)
	assertBodyContains(t, monitor, "/", "destructive: would lose the live value", "replaced the secret in <code>password</code>")
}
