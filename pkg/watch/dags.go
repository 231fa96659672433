package watch

import (
	"context"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const dagCountPollInterval = 3 * time.Second

// NewDAGWatcher returns a task that queues all DAGs when their count changes. Parsing a DAG
// writes no audit event, and the count costs one request however many DAGs are pending.
func NewDAGWatcher(client *airflow.Client) func(context.Context, func(resource.ID)) {
	return func(ctx context.Context, enqueue func(resource.ID)) {
		// Errors are ignored, because a pass receives and reports the same errors.
		lastCount, _ := client.CountDAGs(ctx)
		for backoff.Sleep(ctx, dagCountPollInterval) {
			if count, err := client.CountDAGs(ctx); err == nil && count != lastCount {
				lastCount = count
				enqueue(resource.KindDAG.ID(""))
			}
		}
	}
}
