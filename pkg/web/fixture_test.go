package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
)

// newMonitorAfterPass returns a Monitor that has recorded one pass with the given changes.
func newMonitorAfterPass(changes ...reconcile.Change) *Monitor {
	monitor := New("test")
	monitor.OnRoleChange(report.RoleSolo, "")
	completePass(monitor, &reconcile.Report{Changes: changes})
	return monitor
}

func completePass(monitor *Monitor, passReport *reconcile.Report) {
	monitor.OnPassCompleted(passReport, passReport, time.Second)
}

func sendGet(monitor *Monitor, path string) (statusCode int, body string) {
	recorder := httptest.NewRecorder()
	monitor.newHandler().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
	return recorder.Code, recorder.Body.String()
}

func assertBodyContains(t *testing.T, monitor *Monitor, path string, substrings ...string) {
	t.Helper()
	_, body := sendGet(monitor, path)
	for _, substring := range substrings {
		if !strings.Contains(body, substring) {
			t.Errorf("GET %s: body does not contain %q", path, substring)
		}
	}
}

func assertBodyOmits(t *testing.T, monitor *Monitor, path string, substrings ...string) {
	t.Helper()
	_, body := sendGet(monitor, path)
	for _, substring := range substrings {
		if strings.Contains(body, substring) {
			t.Errorf("GET %s: body contains %q", path, substring)
		}
	}
}

func newPoolChanges(count int) []reconcile.Change {
	changes := make([]reconcile.Change, count)
	for i := range changes {
		changes[i] = reconcile.Change{
			ID: resource.KindPool.ID(fmt.Sprintf("p%04d", i)), State: reconcile.StateInSync, File: "main.yaml",
			Health: reconcile.Health{Counts: []reconcile.Usage{{Name: "slots", Current: i % 8, Total: 8}}},
		}
	}
	return changes
}
