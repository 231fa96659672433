package nomad

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// ErrJobBusy means that Nomad may still be scheduling a job.
var ErrJobBusy = errors.New("the job has a pending evaluation")

// DispatchJob creates a child of a parameterized job, and returns its ID. While a child with
// idempotencyToken exists, Nomad returns that child instead, so the request is safe to repeat.
func (c *Client) DispatchJob(ctx context.Context, namespace string, options *api.DispatchOptions, idempotencyToken string) (string, error) {
	writeOptions := newWriteOptions(ctx, namespace)
	writeOptions.IdempotencyToken = idempotencyToken
	response, _, err := c.api.Jobs().DispatchOpts(options, writeOptions)
	if err == nil && response.DispatchedJobID == "" {
		err = newMissingFieldError("DispatchedJobID")
	}
	if err != nil {
		return "", c.wrapError(ctx, operation{"dispatch job " + options.JobID, namespace, `"dispatch-job"`}, err)
	}
	return response.DispatchedJobID, nil
}

// PurgeJob removes a job that has no running allocations. It returns ErrJobBusy while an evaluation
// is pending, because a purge that is concurrent with a plan can crash Nomad 1.11.
func (c *Client) PurgeJob(ctx context.Context, namespace, id string) error {
	evaluations, err := c.ListEvaluations(ctx, namespace, id)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(evaluations, func(evaluation *api.Evaluation) bool { return evaluation.Status == api.EvalStatusPending }) {
		return ErrJobBusy
	}
	_, _, err = c.api.Jobs().Deregister(id, true, newWriteOptions(ctx, namespace))
	return c.wrapError(ctx, operation{"purge job " + id, namespace, `"purge-job"`}, err)
}
