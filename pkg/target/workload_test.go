package target

import (
	"errors"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/workloads"
)

func TestOpenWorkloadSearchesAirflowAndNomadForProgram(t *testing.T) {
	airflowServer := airflowtest.New(t, 3)
	nomadServer := startEmptyNomad(t)
	env := newAirflowEnvironment(airflowServer, "damper")
	env["NOMAD_ADDR"] = nomadServer.url
	_, err := New(nil, Options{Getenv: env.getenv}).OpenWorkload(t.Context(), resource.KindProgram.ID("feed"), RunOptions{}, nil)
	if !errors.Is(err, workloads.ErrUnpublished) {
		t.Errorf("error = %v, expected ErrUnpublished", err)
	}
	if len(airflowServer.Requests()) == 0 || len(nomadServer.listScopes()) == 0 {
		t.Errorf("Airflow requests = %v, Nomad scopes = %v; expected requests to both", airflowServer.Requests(), nomadServer.listScopes())
	}
}

func TestOpenWorkloadRequiresAddressForPublishedProgram(t *testing.T) {
	_, err := New(nil, Options{}).OpenWorkload(t.Context(), resource.KindProgram.ID("feed"), RunOptions{}, nil)
	assertErrorContains(t, err, "set AIRFLOW_URL or NOMAD_ADDR")
}

func TestOpenWorkloadRejectsOwnerThatDiffersFromConfig(t *testing.T) {
	_, err := New(loadState(t, "owner: data"), Options{}).OpenWorkload(t.Context(), resource.KindProgram.ID("feed"), RunOptions{Owner: "finance"}, nil)
	assertErrorContains(t, err, `--owner is finance, but the configuration's owner is "data"`)
}

func TestFormatCallerIDRequiresDAGRunID(t *testing.T) {
	env := environment{"AIRFLOW_CTX_DAG_ID": "daily", "AIRFLOW_CTX_TASK_ID": "load"}
	target := New(nil, Options{Getenv: env.getenv})
	if actual := target.formatCallerID(-1); actual != "" {
		t.Errorf("caller ID without a run ID = %q, expected an empty string", actual)
	}
	env["AIRFLOW_CTX_DAG_RUN_ID"] = "run1"
	if actual := target.formatCallerID(-1); actual != "daily load run1" {
		t.Errorf(`caller ID = %q, expected "daily load run1"`, actual)
	}
}
