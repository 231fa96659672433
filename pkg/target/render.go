package target

import (
	"context"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/dagfiles"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// ConvergeDAGFiles reconciles the DAG files in directory and no other kind. A
// read-only target only plans. It calls no server, so holds do not apply.
func (t *Target) ConvergeDAGFiles(ctx context.Context, directory dagfiles.OutputDirectory, options reconcile.Options) *reconcile.Report {
	handler := reconcile.Handler{Kind: resource.KindDAGFile, Reader: directory}
	if !t.options.ReadOnly {
		handler.Writer = directory
	}
	engine := reconcile.Engine{DryRun: t.options.ReadOnly, Handlers: []reconcile.Handler{handler}}
	return engine.Converge(ctx, t.state, options, 0)
}

// newDAGDirectory returns the handler of `dag_folder`. client is nil if no Airflow is configured.
func (t *Target) newDAGDirectory(client *airflow.Client) dagfiles.OutputDirectory {
	return dagfiles.OutputDirectory{Path: string(t.state.DAGDirectory), RenderFiles: dagfiles.Render, Airflow: client}
}
