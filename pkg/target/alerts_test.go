package target

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
)

func TestSendSampleAlertsValidatesNamesBeforeSending(t *testing.T) {
	receiver := alertstest.New(t)
	target := New(loadState(t, "alerts: {team: {webhook: '"+receiver.URL+"/team'}, oncall: {webhook: '"+receiver.URL+"/oncall'}}"), Options{})

	_, err := target.SendSampleAlerts(t.Context(), []string{"oncall", "taem"})
	assertErrorContains(t, err, `no receiver "taem"`)
	if requests := receiver.Requests(); len(requests) > 0 {
		t.Fatalf("requests = %v, expected none", requests)
	}

	results, err := target.SendSampleAlerts(t.Context(), nil)
	requireNoError(t, err)
	for _, result := range results {
		requireNoError(t, result.Err)
	}
	if len(results) != 2 || len(receiver.Requests()) != 2 {
		t.Errorf("%d results and %d requests, expected 2 of each", len(results), len(receiver.Requests()))
	}
}
