package airflow

import (
	"context"
	"fmt"
	"net/url"
	"strings"
)

// namedRow has the name of a pool, a variable, a connection or a DAG. Only one of its fields is set.
type namedRow struct {
	Pool       string `json:"name"`
	Variable   string `json:"key"`
	Connection string `json:"connection_id"`
	DAG        string `json:"dag_id"`
}

func (r namedRow) getName() string { return r.Pool + r.Variable + r.Connection + r.DAG }

// NameFilter identifies the query parameter by which one collection is searched.
type NameFilter struct{ collection, parameter, orderBy string }

// The filters.
var (
	PoolNames       = NameFilter{"pools", "pool_name_pattern", "id"}
	VariableNames   = NameFilter{"variables", "variable_key_pattern", "key"}
	ConnectionNames = NameFilter{"connections", "connection_id_pattern", "id"}
	DAGNames        = NameFilter{"dags", "dag_id_pattern", "dag_id"}
)

// SearchNames returns at least the names that contain text. It returns ErrUnsupported if the server would have to list all objects.
func (c *Client) SearchNames(ctx context.Context, filter NameFilter, text string) ([]string, error) {
	version, err := c.GetVersion(ctx)
	if err != nil {
		return nil, err
	}
	// The server evaluates text as ILIKE %text%, in which a backslash is an escape.
	if filter != DAGNames && !version.FiltersVariablesByKey || strings.Contains(text, `\`) {
		return nil, fmt.Errorf("search %s: %w", filter.collection, ErrUnsupported)
	}
	query := url.Values{"order_by": {filter.orderBy}, filter.parameter: {text}}
	rows, err := newPathPaginator("/"+filter.collection, query, filter.collection, namedRow.getName).listAll(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("search %s: %w", filter.collection, err)
	}
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row.getName()
	}
	return names, nil
}
