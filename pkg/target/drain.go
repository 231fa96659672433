package target

import (
	"context"
	"errors"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/holds"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

// drainPollBackoff is the delay between the steps of a drain.
var drainPollBackoff = backoff.Policy{Initial: 250 * time.Millisecond, Max: 2 * time.Second}

// WaitForDrain advances the drain with id until all of its DAGs are paused, timeout has elapsed, or ctx is canceled.
// It passes the outcome of each step to onStep. It retries a failed step, and returns an error only if the last one failed.
func (t *Target) WaitForDrain(ctx context.Context, id resource.ID, timeout time.Duration, onStep func(holds.DrainProgress, error)) (holds.DrainProgress, error) {
	client, err := t.newClientSet(clientOptions{}).getAirflow()
	if err != nil {
		return holds.DrainProgress{}, err
	}
	holdStore := t.newAirflowHoldStore(client, store.NewAirflow(client))
	deadline := time.Now().Add(timeout)
	for stepCount := 0; ; stepCount++ {
		// A step is not interrupted, so that no pause is left without its check for a run that started concurrently.
		progress, err := holdStore.AdvanceDrain(context.WithoutCancel(ctx), id)
		if errors.Is(err, holds.ErrDrainEnded) || errors.Is(err, airflow.ErrForbidden) {
			return progress, err
		}
		onStep(progress, err)
		isDrained := err == nil && len(progress.DrainingDAGs) == 0
		if isDrained || !time.Now().Before(deadline) || !backoff.Sleep(ctx, min(drainPollBackoff.Delay(stepCount), time.Until(deadline))) {
			return progress, err
		}
	}
}
