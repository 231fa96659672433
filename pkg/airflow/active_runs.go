package airflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
)

// activeRunStates are the states of a DAG run that has not ended.
var activeRunStates = []string{"queued", StateRunning}

// ListActiveRuns returns the queued and running runs of the DAGs in dagIDs, sorted by DAG and ID.
// Unless the runs change faster than their pages can be read, the request count is independent of dagIDs.
func (c *Client) ListActiveRuns(ctx context.Context, dagIDs []string) ([]Run, error) {
	if len(dagIDs) == 0 {
		return nil, nil
	}
	runs, err := c.listActiveRunsOf(ctx, "~")
	if errors.Is(err, ErrInconsistent) {
		runsByDAG, errorsByDAG := c.GetEach(ctx, dagIDs, c.listActiveRunsOf)
		runs = slices.Concat(slices.Collect(maps.Values(runsByDAG))...)
		err = selectFirstError(errorsByDAG)
	}
	if err != nil {
		return nil, fmt.Errorf("list active DAG runs: %w", err)
	}
	sortedIDs := slices.Sorted(slices.Values(dagIDs))
	runs = slices.DeleteFunc(runs, func(run Run) bool {
		_, isRequested := slices.BinarySearch(sortedIDs, run.DAG)
		return !isRequested
	})
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Or(cmp.Compare(a.DAG, b.DAG), cmp.Compare(a.ID, b.ID)) })
	return runs, nil
}

// listActiveRunsOf accepts the dagID ~, which selects all DAGs.
func (c *Client) listActiveRunsOf(ctx context.Context, dagID string) ([]Run, error) {
	version, err := c.GetVersion(ctx)
	if err != nil {
		return nil, err
	}
	query := url.Values{"state": version.encodeListParameter(activeRunStates), "order_by": {"id"}}
	getKey := func(run Run) string { return run.DAG + "/" + run.ID }
	return newPathPaginator(formatObjectPath("dags", dagID)+"/dagRuns", query, "dag_runs", getKey).listAll(ctx, c)
}

// selectFirstError returns the error with the lowest name, or nil.
func selectFirstError(errorsByName map[string]error) error {
	if len(errorsByName) == 0 {
		return nil
	}
	return errorsByName[slices.Min(slices.Collect(maps.Keys(errorsByName)))]
}
