package airflow

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// The DAG run and task instance states that damper queries.
const (
	StateScheduled  = "scheduled"
	StateQueued     = "queued"
	StateRunning    = "running"
	StateSuccess    = "success"
	StateFailed     = "failed"
	StateUpForRetry = "up_for_retry"
)

const (
	microsecondLayout = "2006-01-02T15:04:05.000000Z07:00"
	// minBisectDuration is the shortest time range that listUpdatedRows splits.
	minBisectDuration = 100 * time.Millisecond
)

// Run is a DAG run. Start and End are zero until the run starts and ends.
type Run struct {
	DAG   string    `json:"dag_id"`
	ID    string    `json:"dag_run_id"`
	State string    `json:"state"`
	Start time.Time `json:"start_date"`
	End   time.Time `json:"end_date"`
}

// TaskInstance is the latest try of a task in a run.
type TaskInstance struct {
	DAG      string    `json:"dag_id"`
	Run      string    `json:"dag_run_id"`
	Task     string    `json:"task_id"`
	MapIndex int       `json:"map_index"` // -1 unless the task is mapped
	Try      int       `json:"try_number"`
	State    string    `json:"state"`
	Start    time.Time `json:"start_date"`
	End      time.Time `json:"end_date"`

	Pool      string `json:"pool"`
	PoolSlots int    `json:"pool_slots"`
	// Hostname is the result of hostname_callable in the latest try that has started.
	Hostname string `json:"hostname"`
}

func (t TaskInstance) getKey() string { return t.DAG + "/" + t.Run + "/" + t.Name() }

// Name returns the task ID, with the map index if the task is mapped.
func (t TaskInstance) Name() string {
	if t.MapIndex < 0 {
		return t.Task
	}
	return t.Task + "[" + strconv.Itoa(t.MapIndex) + "]"
}

// RunQuery selects the rows whose state is in States and whose updated_at is between From and To.
// end_date is unsuitable: a manual state change does not update it, and Airflow 3 treats a null end_date as the current time.
type RunQuery struct {
	From, To time.Time
	States   []string
}

// ListRuns returns the runs of all DAGs that match query. The result may contain duplicates.
func (c *Client) ListRuns(ctx context.Context, query RunQuery) ([]Run, error) {
	getKey := func(run Run) string { return run.DAG + "/" + run.ID }
	runs, err := c.listUpdatedRows(ctx, "/dags/~/dagRuns", "dag_runs", getKey, query)
	if err != nil {
		return nil, fmt.Errorf("list DAG runs: %w", err)
	}
	return runs, nil
}

// ListTaskInstances returns the task instances of all DAGs that match query. The result may contain duplicates.
func (c *Client) ListTaskInstances(ctx context.Context, query RunQuery) ([]TaskInstance, error) {
	instances, err := c.listUpdatedRows(ctx, allTaskInstancesPath, "task_instances", TaskInstance.getKey, query)
	if err != nil {
		return nil, fmt.Errorf("list task instances: %w", err)
	}
	return instances, nil
}

// listUpdatedRows bisects the time range if the pages are inconsistent. With a busy scheduler every
// retry of the whole range could fail, but a row that is updated leaves the range permanently.
func (c *Client) listUpdatedRows[T any](ctx context.Context, path, rowsField string, getKey func(T) string, query RunQuery) ([]T, error) {
	server, err := c.getServer(ctx)
	if err != nil {
		return nil, err
	}
	values := url.Values{
		"updated_at_gte": {query.From.UTC().Format(microsecondLayout)},
		"updated_at_lte": {query.To.UTC().Format(microsecondLayout)},
		"state":          server.version.encodeListParameter(query.States),
	}
	if !server.version.FiltersRunsByUpdatedAt {
		return nil, fmt.Errorf("filtering by updated_at requires Airflow 2.6; the server is %s", server.version)
	}
	if server.version.APIVersion > 1 {
		values.Set("order_by", "id") // /api/v1 orders runs by id by default, and cannot order task instances
	}
	rows, err := newPathPaginator(path, values, rowsField, getKey).listOnce(ctx, c, server)
	duration := query.To.Sub(query.From)
	if !errors.Is(err, ErrInconsistent) || duration < minBisectDuration {
		return rows, err
	}
	midpoint := query.From.Add(duration / 2)
	rows, err = c.listUpdatedRows(ctx, path, rowsField, getKey, RunQuery{query.From, midpoint, query.States})
	if err != nil {
		return nil, err
	}
	laterRows, err := c.listUpdatedRows(ctx, path, rowsField, getKey, RunQuery{midpoint, query.To, query.States})
	return append(rows, laterRows...), err
}

// GetDAGTags returns, by ID, the tags of the DAGs whose IDs contain pattern, which may be empty. Unlike ListDAGs,
// it includes DAGs whose file was deleted or fails to import, which is a common cause of a failed run.
func (c *Client) GetDAGTags(ctx context.Context, pattern string) (map[string][]string, error) {
	version, err := c.GetVersion(ctx)
	if err != nil {
		return nil, err
	}
	query := version.newAllDAGsQuery(pattern)
	rows, err := newPathPaginator("/dags", query, "dags", dagJSON.getKey).listAll(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("list the tags of DAGs: %w", err)
	}
	tags := make(map[string][]string, len(rows))
	for _, row := range rows {
		tags[row.ID] = row.toDAG().Tags
	}
	return tags, nil
}

// MeasureClockSkew returns the server's time minus the local time, or zero if the difference is within the measurement error.
func (c *Client) MeasureClockSkew(ctx context.Context) (time.Duration, error) {
	server, err := c.getServer(ctx)
	if err != nil {
		return 0, err
	}
	// The Date header has a resolution of 1s, and some servers cache it for another 1s.
	earliestTime := time.Now().Add(-3 * time.Second)
	versionResponse := server.rest.sendGet(ctx, "/version", nil)
	if err := versionResponse.checkError(); err != nil {
		return 0, fmt.Errorf("read Airflow's clock: %w", err)
	}
	date, err := http.ParseTime(versionResponse.resp.Header.Get("Date"))
	if err == nil && (date.Before(earliestTime) || time.Until(date) > time.Second) {
		return time.Until(date), nil
	}
	return 0, nil
}

// BuildUILink returns the URL of a run in Airflow's UI, or of a task in that run if task is not empty.
func (c *Client) BuildUILink(version Version, dag, run, task string) string {
	link := c.url + formatObjectPath("dags", dag)
	if version.APIVersion == 1 {
		query := url.Values{"dag_run_id": {run}}
		if task != "" {
			query.Set("task_id", task)
		}
		return link + "/grid?" + query.Encode()
	}
	link += formatObjectPath("runs", run)
	if task != "" {
		link += formatObjectPath("tasks", task)
	}
	return link
}
