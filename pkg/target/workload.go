package target

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/jobs"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/runner"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/supervisor"
	"github.com/damper-ctl/damper/pkg/supervisor/programspec"
	"github.com/damper-ctl/damper/pkg/workloads"
)

// WorkloadHandle is an on-demand job or program that is ready for runner.Run.
type WorkloadHandle struct {
	Workload  runner.Workload
	Lifecycle desired.Lifecycle

	supervisorClient *supervisor.Client // nil for a job
}

// Close closes the connection to a program's supervisord. It does not stop the workload.
func (h *WorkloadHandle) Close() {
	if h.supervisorClient != nil {
		h.supervisorClient.Close()
	}
}

// RunOptions are the arguments of one `damper run`.
type RunOptions struct {
	Owner    string            // an empty Owner matches any owner
	Params   map[string]string // as given, without defaults
	MapIndex int               // negative unless the caller is a mapped Airflow task
}

// OpenWorkload finds the definition of the on-demand job or program id, and
// connects to its server.
func (t *Target) OpenWorkload(ctx context.Context, id resource.ID, options RunOptions, output *runner.Output) (*WorkloadHandle, error) {
	clients := t.newClientSet(clientOptions{})
	definition, err := t.findWorkload(ctx, clients, id, options.Owner)
	if err != nil {
		return nil, err
	}
	request, err := t.newRunRequest(definition, options)
	if err != nil {
		return nil, err
	}
	for _, warning := range definition.Warnings {
		t.options.Logger.Warn(warning.Message)
	}
	if definition.Program != nil {
		return t.openProgram(ctx, definition, request, output)
	}
	client, err := clients.getNomad()
	if err != nil {
		return nil, err
	}
	job, err := runner.NewJob(ctx, client, jobs.New(client), definition.Job, request, output)
	if err != nil {
		return nil, err
	}
	return &WorkloadHandle{Workload: job, Lifecycle: definition.Lifecycle}, nil
}

func (t *Target) openProgram(ctx context.Context, definition *desired.Workload, request runner.Request, output *runner.Output) (*WorkloadHandle, error) {
	client, err := t.connectSupervisor(ctx, programspec.NewClientConfig(definition.Program.ResolvedHost, definition.Supervisor))
	if err != nil {
		return nil, err
	}
	program, err := runner.NewProgram(client, definition.Program, request, output)
	if err != nil {
		client.Close()
		return nil, err
	}
	return &WorkloadHandle{Workload: program, Lifecycle: definition.Lifecycle, supervisorClient: client}, nil
}

func (t *Target) newRunRequest(definition *desired.Workload, options RunOptions) (runner.Request, error) {
	request := runner.Request{Caller: t.formatCallerID(options.MapIndex), TryNumber: t.options.getenv("AIRFLOW_CTX_TRY_NUMBER")}
	values, err := definition.Params.ResolveValues(options.Params)
	if len(definition.Params) > 0 {
		request.Params = values
	}
	return request, err
}

// AirflowRunVariable is set only in the environment of an Airflow task.
const AirflowRunVariable = "AIRFLOW_CTX_DAG_RUN_ID"

// formatCallerID identifies the Airflow task instance that started this process.
// The result is the same for every try, and is "" outside Airflow.
func (t *Target) formatCallerID(mapIndex int) string {
	getenv := t.options.getenv
	runID := getenv(AirflowRunVariable)
	if runID == "" {
		return ""
	}
	taskID := getenv("AIRFLOW_CTX_TASK_ID")
	if mapIndex >= 0 {
		taskID = fmt.Sprintf("%s[%d]", taskID, mapIndex)
	}
	return getenv("AIRFLOW_CTX_DAG_ID") + " " + taskID + " " + runID
}

// findWorkload returns the definition in the configuration or, if there is no configuration, the published definition.
func (t *Target) findWorkload(ctx context.Context, clients clientSet, id resource.ID, owner string) (*desired.Workload, error) {
	if !t.hasConfiguration {
		definition, err := t.findPublishedWorkload(ctx, clients, id, owner)
		if errors.Is(err, workloads.ErrUnpublished) {
			return nil, fmt.Errorf("%w; apply a configuration that declares it `on_demand`, or pass that configuration with -f", err)
		}
		return definition, err
	}
	if owner != "" && owner != t.state.FullOwner() {
		return nil, fmt.Errorf("--owner is %s, but the configuration's owner is %q", owner, t.state.FullOwner())
	}
	return t.state.FindWorkload(id)
}

// findPublishedWorkload searches Nomad for a job. For a program, it searches Airflow and then Nomad.
func (t *Target) findPublishedWorkload(ctx context.Context, clients clientSet, id resource.ID, owner string) (*desired.Workload, error) {
	searchAirflow := id.Kind == resource.KindProgram && t.hasAirflowAddress()
	searchNomad := id.Kind != resource.KindProgram || t.hasNomadAddress()
	if !searchAirflow && !searchNomad {
		return nil, errors.New("no address for the server that stores the published definition: set AIRFLOW_URL or NOMAD_ADDR, or pass -f")
	}
	sources := reference.Sources{Getenv: t.options.getenv, Stores: t.options.SecretStores}
	if searchAirflow {
		client, err := clients.getAirflow()
		if err != nil {
			return nil, err
		}
		definition, err := workloads.LookupDefinition(ctx, store.NewAirflow(client), id, owner, sources)
		if !searchNomad || !errors.Is(err, workloads.ErrUnpublished) {
			return definition, err
		}
	}
	client, err := clients.getNomad()
	if err != nil {
		return nil, err
	}
	namespaces, err := listSearchNamespaces(ctx, client, owner)
	if err != nil {
		return nil, err
	}
	var definition *desired.Workload
	for _, namespace := range namespaces {
		definition, err = workloads.LookupDefinition(ctx, store.NewNomad(client, namespace), id, owner, sources)
		if !errors.Is(err, workloads.ErrUnpublished) {
			break
		}
	}
	return definition, err
}

// listSearchNamespaces returns at least one namespace to search for a published definition. If owner is set, owner
// identifies the definition, so the controller may have published the definition in a namespace other than the
// client's.
func listSearchNamespaces(ctx context.Context, client *nomad.Client, owner string) ([]string, error) {
	if owner == "" {
		return []string{client.Namespace()}, nil
	}
	namespaces, err := store.ListNomadNamespaces(ctx, client, store.WorkloadTable)
	if err != nil {
		return nil, err
	}
	if len(namespaces) == 0 || slices.Contains(namespaces, client.Namespace()) {
		namespaces = slices.Insert(namespaces, 0, client.Namespace())
	}
	return namespaces, nil
}
