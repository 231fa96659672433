package target

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/planfile"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// NewSavedPlan returns the plan to save for the report of a dry run.
func (t *Target) NewSavedPlan(report *reconcile.Report) (planfile.File, error) {
	binding, err := t.newPlanBinding()
	if err != nil {
		return planfile.File{}, err
	}
	return planfile.New(binding, t.state.Revision.Commit, report), nil
}

func (t *Target) findSavedPlan() (planfile.File, error) {
	binding, err := t.newPlanBinding()
	if err != nil {
		return planfile.File{}, err
	}
	return t.options.SavedPlans.Find(binding)
}

func (t *Target) newPlanBinding() (planfile.Binding, error) {
	binding := planfile.Binding{Owner: t.state.Owner, Environment: t.state.Env}
	clients := t.newClientSet(clientOptions{})
	if t.usesAirflow() {
		client, err := clients.getAirflow()
		if err != nil {
			return binding, err
		}
		binding.Airflow = client.URL()
	}
	if t.usesNomad() {
		client, err := clients.getNomad()
		if err != nil {
			return binding, err
		}
		binding.Nomad = strings.TrimSuffix(client.Address(), "/") + " namespace " + client.Namespace()
	}
	return binding, nil
}
