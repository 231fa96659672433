package web

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
)

func assertOverviewResponse(t *testing.T, overview *Overview, path string, expectedCode int, substring string) string {
	t.Helper()
	recorder := httptest.NewRecorder()
	overview.newHandler().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
	if recorder.Code != expectedCode || !strings.Contains(recorder.Body.String(), substring) {
		t.Errorf("GET %s: status %d, expected %d with %q:\n%s", path, recorder.Code, expectedCode, substring, recorder.Body)
	}
	return recorder.Body.String()
}

func TestOverviewSummarizesEnvironmentsAndStaysReady(t *testing.T) {
	overview := NewOverview("test")
	overview.SetEnvironments([]string{"staging", "prod"})
	assertOverviewResponse(t, overview, "/readyz", http.StatusServiceUnavailable, "no environment")
	assertOverviewResponse(t, overview, "/", http.StatusOK, "2 of 2 environments are not in sync yet")

	completePass(overview.GetMonitor("prod"), &reconcile.Report{Changes: []reconcile.Change{
		{ID: resource.KindPool.ID("etl"), State: reconcile.StateOutOfSync, Cause: reconcile.CauseDrift},
		{ID: resource.KindPool.ID("reverted"), State: reconcile.StateInSync, Cause: reconcile.CauseDrift, Applied: true},
	}})
	overview.GetMonitor("staging").OnConfigLoaded(&desired.State{}, errors.New("main.yaml:1:1: invalid"))
	assertOverviewResponse(t, overview, "/", http.StatusOK, "1 of 2 environments needs attention")
	assertOverviewResponse(t, overview, "/api/status", http.StatusOK, `"drift":1`)
	assertOverviewResponse(t, overview, "/environments/prod/api/status?q=etl", http.StatusOK, "pool/etl")
	assertOverviewResponse(t, overview, "/environments/staging/readyz", http.StatusServiceUnavailable, "first pass")

	overview.SetEnvironments([]string{"dev"})
	overview.GetMonitor("dev").OnRoleChange(report.RoleSolo, "")
	assertOverviewResponse(t, overview, "/readyz", http.StatusOK, "ready")
	assertOverviewResponse(t, overview, "/environments/prod/", http.StatusNotFound, "no environment")
}

func TestOverviewTreatsNamesAsText(t *testing.T) {
	const name = "eu/\"><script>?#\u202e"
	overview := NewOverview("test")
	overview.SetEnvironments([]string{name})
	var response overviewResponse
	if err := json.Unmarshal([]byte(assertOverviewResponse(t, overview, "/api/status", http.StatusOK, "environments")), &response); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"/", "/" + response.Environments[0].URL} {
		if page := assertOverviewResponse(t, overview, path, http.StatusOK, "&lt;script&gt;"); strings.Contains(page, "<script>") || strings.Contains(page, "\u202e") {
			t.Errorf("GET %s: the page contains the unescaped name", path)
		}
	}
	assertOverviewResponse(t, overview, "/metrics", http.StatusOK, `damper_files_broken{environment="eu/\"`)
}
