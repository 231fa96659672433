package airflow

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const allTaskInstancesPath = "/dags/~/dagRuns/~/taskInstances"

// TaskFilter selects the task instances that are in one of States. An empty Pool or Queue matches all.
type TaskFilter struct {
	Pool   string
	Queue  string
	States []string
}

func newTaskPaginator(server *server, filter TaskFilter) paginator[TaskInstance] {
	query := url.Values{"state": server.version.encodeListParameter(filter.States)}
	// Airflow 2 splits these parameters at commas, so only ListTasks can match a name that has one.
	if filter.Pool != "" && (server.version.APIVersion > 1 || !strings.Contains(filter.Pool, ",")) {
		query.Set("pool", filter.Pool)
	}
	if filter.Queue != "" {
		query.Set("queue", filter.Queue)
	}
	if server.version.APIVersion > 1 {
		query.Set("order_by", "id")
	}
	return newPathPaginator(allTaskInstancesPath, query, "task_instances", TaskInstance.getKey)
}

// CountTasks returns the number of task instances that match filter, using a request for one row.
func (c *Client) CountTasks(ctx context.Context, filter TaskFilter) (int, error) {
	server, err := c.getServer(ctx)
	if err != nil {
		return 0, err
	}
	firstPage, err := newTaskPaginator(server, filter).readPage(ctx, server, pageRange{limit: 1})
	if err != nil {
		return 0, fmt.Errorf("count task instances: %w", err)
	}
	return firstPage.totalCount, nil
}

// ListTasks returns the task instances that match filter.
func (c *Client) ListTasks(ctx context.Context, filter TaskFilter) ([]TaskInstance, error) {
	server, err := c.getServer(ctx)
	if err != nil {
		return nil, err
	}
	instances, err := newTaskPaginator(server, filter).listAll(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("list task instances: %w", err)
	}
	return slices.DeleteFunc(instances, func(instance TaskInstance) bool { return filter.Pool != "" && instance.Pool != filter.Pool }), nil
}

// ListPausedDAGIDs returns the sorted IDs of the paused DAGs, including those whose file was deleted. See ReportsScheduledSlots.
func (c *Client) ListPausedDAGIDs(ctx context.Context) ([]string, error) {
	version, err := c.GetVersion(ctx)
	if err != nil {
		return nil, err
	}
	query := version.newAllDAGsQuery("")
	query.Set("paused", "true")
	rows, err := newPathPaginator("/dags", query, "dags", dagJSON.getKey).listAll(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("list paused DAGs: %w", err)
	}
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	slices.Sort(ids)
	return ids, nil
}
