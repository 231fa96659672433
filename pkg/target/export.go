package target

import (
	"context"
	"errors"

	"github.com/damper-ctl/damper/pkg/export"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Export returns the live objects that match selector, as damper YAML. It reads
// each server that has an address and stores a matching kind.
func (t *Target) Export(ctx context.Context, selector resource.Selector) ([]byte, error) {
	clients := t.newClientSet(clientOptions{})
	exporter := export.Exporter{Only: selector}
	var err error
	if t.hasAirflowAddress() && matchesServer(selector, resource.ServerAirflow) {
		exporter.Airflow, err = clients.getAirflow()
		if err != nil {
			return nil, err
		}
	}
	if t.hasNomadAddress() && matchesServer(selector, resource.ServerNomad) {
		exporter.Nomad, err = clients.getNomad()
		if err != nil {
			return nil, err
		}
	}
	if exporter.Airflow == nil && exporter.Nomad == nil {
		return nil, errors.New("no server to export from: set --airflow-url or AIRFLOW_URL, --nomad-address or NOMAD_ADDR, or pass a configuration with -f")
	}
	return exporter.Export(ctx)
}
