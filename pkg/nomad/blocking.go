package nomad

import (
	"context"
	"time"

	"github.com/hashicorp/nomad/api"
)

// blockingQueryWait is below the idle timeout of common load balancers.
const blockingQueryWait = 45 * time.Second

func newBlockingQueryOptions(ctx context.Context, namespace string, index uint64) *api.QueryOptions {
	options := newQueryOptions(ctx, namespace)
	options.WaitIndex = index
	options.WaitTime = blockingQueryWait
	return options
}

// WaitForJobChanges blocks until a job or job summary is newer than index, or for about
// blockingQueryWait. It returns the jobs and the index for the next call.
func (c *Client) WaitForJobChanges(ctx context.Context, namespace string, index uint64) ([]*api.JobListStub, uint64, error) {
	jobs, meta, err := c.api.Jobs().List(newBlockingQueryOptions(ctx, namespace, index))
	if err != nil {
		return nil, 0, c.wrapError(ctx, operation{"watch Nomad jobs", namespace, `"list-jobs"`}, err)
	}
	return jobs, meta.LastIndex, nil
}

// WaitForVariableChanges is like WaitForJobChanges, for the variables whose paths begin with prefix.
func (c *Client) WaitForVariableChanges(ctx context.Context, namespace, prefix string, index uint64) ([]*api.VariableMetadata, uint64, error) {
	variables, meta, err := c.api.Variables().PrefixList(prefix, newBlockingQueryOptions(ctx, namespace, index))
	if err != nil {
		return nil, 0, c.wrapError(ctx, operation{"watch Nomad variables under " + prefix, namespace, `"list" on variables under damper/`}, err)
	}
	return variables, meta.LastIndex, nil
}
