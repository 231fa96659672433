package watch

import (
	"slices"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/audit"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Airflow masks each secret that it has loaded, even inside a name, and Airflow 2's UI logs a delete without a name.
func TestEventsWithoutCompleteNameQueueWhatTheyMayAffect(t *testing.T) {
	client := airflowtest.New(t, 2).Client()
	allVariables := resource.KindVariable.ID("")
	for _, test := range []struct {
		account, kind string
		maskedNames   []string
		expectedKeys  []resource.ID
	}{
		{"ann", "variable", nil, []resource.ID{reconcile.AllObjects, allVariables}},
		{"damper", "variable", []string{"damper.hold.dag/***_backup"}, []resource.ID{reconcile.AllObjects, allVariables}},
		{"damper", "variable", []string{"***.***.dag/a"}, []resource.ID{reconcile.AllObjects}},
		{"ann", "variable", []string{"***_url"}, []resource.ID{allVariables}},
		{"damper", "variable", []string{"damper.apply.***/-"}, nil},
		{"damper", "pool", []string{"d***mper.lock.3973e022e932"}, nil},
	} {
		state := &desired.State{}
		watcher := AuditLogWatcher{AuditLogState: &AuditLogState{}, Client: client, Accounts: audit.NewAccounts(client, state), State: state}
		watcher.handleEventLocked(airflow.Event{Account: test.account, Kind: test.kind, MaskedNames: test.maskedNames})
		if actual := watcher.AuditLogState.takeDueKeys(); !slices.Equal(actual, test.expectedKeys) {
			t.Errorf("%+v: queued keys = %v", test, actual)
		}
	}
}
