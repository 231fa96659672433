package nomad

import (
	"context"
	"io"
	"net/url"
	"strconv"

	"github.com/hashicorp/nomad/api"
)

// ListAllocations lists the allocations of a namespace, without task states.
func (c *Client) ListAllocations(ctx context.Context, namespace string) ([]*api.AllocationListStub, error) {
	options := newQueryOptions(ctx, namespace)
	options.Params = map[string]string{"task_states": "false"}
	stubs, _, err := c.api.Allocations().List(options)
	return stubs, c.wrapError(ctx, operation{"list allocations", namespace, `"read-job"`}, err)
}

// ListJobAllocations lists a job's allocations, newest first, with task events.
func (c *Client) ListJobAllocations(ctx context.Context, namespace, id string) ([]*api.AllocationListStub, error) {
	stubs, _, err := c.api.Jobs().Allocations(id, false, newQueryOptions(ctx, namespace))
	return stubs, c.wrapError(ctx, operation{"list the allocations of job " + id, namespace, `"read-job"`}, err)
}

// ListDeployments lists the deployments of a namespace, newest first. The result may include
// those of a purged job with the same ID; compare JobCreateIndex.
func (c *Client) ListDeployments(ctx context.Context, namespace string) ([]*api.Deployment, error) {
	deployments, _, err := c.api.Deployments().List(newQueryOptions(ctx, namespace))
	return deployments, c.wrapError(ctx, operation{"list deployments", namespace, `"read-job"`}, err)
}

// ListJobDeployments lists a job's deployments, newest first.
func (c *Client) ListJobDeployments(ctx context.Context, namespace, id string) ([]*api.Deployment, error) {
	deployments, _, err := c.api.Jobs().Deployments(id, false, newQueryOptions(ctx, namespace))
	return deployments, c.wrapError(ctx, operation{"list the deployments of job " + id, namespace, `"read-job"`}, err)
}

// ListEvaluations lists a job's evaluations, newest first. The result may include those of a
// purged job with the same ID.
func (c *Client) ListEvaluations(ctx context.Context, namespace, id string) ([]*api.Evaluation, error) {
	evaluations, _, err := c.api.Jobs().Evaluations(id, newQueryOptions(ctx, namespace))
	return evaluations, c.wrapError(ctx, operation{"list the evaluations of job " + id, namespace, `"read-job"`}, err)
}

// ReadLogTail returns at most the last maxBytes of a task's stream, "stdout" or "stderr".
func (c *Client) ReadLogTail(ctx context.Context, alloc *api.AllocationListStub, task, stream string, maxBytes int) (string, error) {
	options := newQueryOptions(ctx, alloc.Namespace)
	options.Params = map[string]string{"task": task, "type": stream, "origin": api.OriginEnd, "offset": strconv.Itoa(maxBytes), "plain": "true"}
	var content []byte
	body, err := c.api.Raw().Response("/v1/client/fs/logs/"+url.PathEscape(alloc.ID), options)
	if err == nil {
		defer body.Close()
		content, err = io.ReadAll(body)
	}
	return string(content), c.wrapError(ctx, operation{"read the log of task " + task, alloc.Namespace, `"read-logs"`}, err)
}
