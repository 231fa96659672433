package target

import (
	"context"
	"errors"

	"github.com/damper-ctl/damper/pkg/applyrecord"
	"github.com/damper-ctl/damper/pkg/audit"
	"github.com/damper-ctl/damper/pkg/history"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// ReadHistory returns the applies on each server that has an address, and the edits in Airflow.
// With a configuration it returns the applies of its owner and environment, and otherwise the applies of all owners.
func (t *Target) ReadHistory(ctx context.Context, query history.Query) (history.History, error) {
	result := history.History{Entries: []history.Entry{}}
	clients := t.newClientSet(clientOptions{})
	var stores []*applyrecord.Store
	if t.hasAirflowAddress() {
		client, err := clients.getAirflow()
		if err != nil {
			return result, err
		}
		stores = append(stores, applyrecord.NewAirflow(client, ""))
		if matchesServer(query.Only, resource.ServerAirflow) {
			result.AddEdits(ctx, query, client)
			// AddEdits has already reported any other error of the audit log.
			if err := audit.CheckVisibility(ctx, client); errors.Is(err, audit.ErrEventsHidden) {
				result.Warnings = append(result.Warnings, "edits may be missing: "+err.Error())
			}
		}
	}
	if t.hasNomadAddress() {
		client, err := clients.getNomad()
		if err != nil {
			return result, err
		}
		query.DefaultNamespace = client.Namespace()
		stores = append(stores, applyrecord.NewNomad(newNomadRecordStore(client), ""))
	}
	if len(stores) == 0 {
		return result, errors.New("no server to read the history from: set AIRFLOW_URL or NOMAD_ADDR, or pass -f")
	}
	for _, records := range stores {
		byKey, err := records.ListAll(ctx)
		if err != nil {
			return result, err
		}
		for key, record := range byKey {
			if !t.hasConfiguration || key == reconcile.NewRecordKey(t.state) {
				result.AddApplies(query, records.Server(), key, record)
			}
		}
	}
	result.Sort()
	return result, nil
}
