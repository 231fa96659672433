package airflow

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"
)

// DAG is a DAG that Airflow has parsed and whose file still exists.
type DAG struct {
	ID           string
	Paused       bool
	Tags         []string // sorted
	Timetable    Timetable
	LastParsedAt time.Time // when Airflow last parsed the DAG's file
}

type dagJSON struct {
	timetableJSON
	ID           string    `json:"dag_id"`
	Paused       bool      `json:"is_paused"`
	LastParsedAt time.Time `json:"last_parsed_time"`
	Tags         []struct {
		Name string `json:"name"`
	} `json:"tags"`
}

func (j dagJSON) getKey() string { return j.ID }

func (j dagJSON) toDAG() DAG {
	dag := DAG{ID: j.ID, Paused: j.Paused, Timetable: j.toTimetable(), LastParsedAt: j.LastParsedAt}
	for _, tag := range j.Tags {
		dag.Tags = append(dag.Tags, tag.Name)
	}
	slices.Sort(dag.Tags)
	return dag
}

// ListDAGs returns the DAGs that the account is permitted to read.
func (c *Client) ListDAGs(ctx context.Context) ([]DAG, error) { return c.listDAGsByPattern(ctx, "") }

// listDAGsByPattern lists the DAGs whose IDs match ILIKE %pattern%.
func (c *Client) listDAGsByPattern(ctx context.Context, pattern string) ([]DAG, error) {
	rows, err := paginator[dagJSON]{
		rowsField: "dags",
		getKey:    dagJSON.getKey,
		requestPage: func(ctx context.Context, server *server, bounds pageRange) response {
			return server.dialect.listDAGs(ctx, pattern, bounds)
		},
	}.listAll(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("list DAGs: %w", err)
	}
	dags := make([]DAG, len(rows))
	for i, row := range rows {
		dags[i] = row.toDAG()
	}
	return dags, nil
}

// GetDAG returns one DAG. It returns ErrNotFound if the DAG is not parsed yet or its file was deleted.
// It uses the list endpoint, because a request by ID makes Airflow 3 deserialise the whole DAG.
func (c *Client) GetDAG(ctx context.Context, id string) (DAG, error) {
	dags, err := c.listDAGsByPattern(ctx, id)
	if i := slices.IndexFunc(dags, func(dag DAG) bool { return dag.ID == id }); i >= 0 {
		return dags[i], nil
	}
	return DAG{}, cmp.Or(err, fmt.Errorf("read DAG %q: %w", id, ErrNotFound))
}

// SetPaused pauses or unpauses DAGs. It sends one request for each DAG, because Airflow's
// batch endpoint matches substrings and updates only one page.
func (c *Client) SetPaused(ctx context.Context, ids []string, isPaused bool) []error {
	return c.writeAll(ctx, actionUpdate, "dags", ids, func(id string) objectWrite {
		return objectWrite{
			name:        id,
			expected:    responseFields{DAGID: &id, IsPaused: &isPaused},
			sendRequest: func(server *server) response { return server.dialect.setPaused(ctx, id, isPaused) },
		}
	})
}

// DAGDetails holds the fields that the list endpoint omits.
type DAGDetails struct {
	Catchup bool      `json:"catchup"`
	End     time.Time `json:"end_date"` // zero if the DAG has no end date
}

// GetDAGDetails returns a DAG's details. The request is far more expensive for the server than a list row.
func (c *Client) GetDAGDetails(ctx context.Context, id string) (DAGDetails, error) {
	details, err := c.fetchObjectJSON[DAGDetails](ctx, id, func(server *server) response { return server.dialect.getDAGDetails(ctx, id) })
	if err != nil {
		return DAGDetails{}, fmt.Errorf("read the details of DAG %q: %w", id, err)
	}
	return details, nil
}

// CountDAGs returns the number of DAGs, using a request for one row.
func (c *Client) CountDAGs(ctx context.Context) (int, error) {
	body, err := c.getJSON[struct {
		Total int `json:"total_entries"`
	}](ctx, "/dags", url.Values{"limit": {"1"}})
	if err != nil {
		return 0, fmt.Errorf("count DAGs: %w", err)
	}
	return body.Total, nil
}

// newAllDAGsQuery selects the DAGs whose IDs contain pattern, which may be empty, including those whose file was
// deleted or fails to import.
func (v Version) newAllDAGsQuery(pattern string) url.Values {
	activeFilter := "exclude_stale"
	if v.APIVersion == 1 {
		activeFilter = "only_active"
	}
	query := url.Values{"order_by": {"dag_id"}, activeFilter: {"false"}}
	if pattern != "" {
		query.Set("dag_id_pattern", pattern)
	}
	return query
}
