package airflow

import (
	"context"
	"net/http"
	"net/url"
)

// airflow3Dialect implements dialect for /api/v2.
type airflow3Dialect struct{ rest restClient }

func newOrderedPageQuery(orderField string, bounds pageRange) url.Values {
	return newPageQuery(url.Values{"order_by": {orderField}}, bounds)
}

// newUpdateMask encodes fields as a repeated parameter, which Airflow 3 requires.
func newUpdateMask(fields ...string) url.Values { return url.Values{"update_mask": fields} }

func (d airflow3Dialect) listPools(ctx context.Context, bounds pageRange) response {
	return d.rest.sendGet(ctx, "/pools", newOrderedPageQuery("id", bounds))
}

func (d airflow3Dialect) getPool(ctx context.Context, name string) response {
	return d.rest.sendGet(ctx, formatObjectPath("pools", name), nil)
}

func (d airflow3Dialect) createPool(ctx context.Context, pool Pool) response {
	return d.rest.sendRequest(ctx, http.MethodPost, "/pools", nil, pool.encodeBody())
}

func (d airflow3Dialect) updatePool(ctx context.Context, pool Pool, fields []string) response {
	return d.rest.sendRequest(ctx, http.MethodPatch, formatObjectPath("pools", pool.Name), newUpdateMask(fields...), pool.encodeBody())
}

func (d airflow3Dialect) deletePool(ctx context.Context, name string) response {
	return d.rest.sendRequest(ctx, http.MethodDelete, formatObjectPath("pools", name), nil, nil)
}

func (d airflow3Dialect) listVariables(ctx context.Context, bounds pageRange) response {
	return d.rest.sendGet(ctx, "/variables", newOrderedPageQuery("key", bounds))
}

func (d airflow3Dialect) getVariable(ctx context.Context, key string) response {
	return d.rest.sendGet(ctx, formatObjectPath("variables", key), nil)
}

func (d airflow3Dialect) createVariable(ctx context.Context, variable Variable) response {
	return d.rest.sendRequest(ctx, http.MethodPost, "/variables", nil, variable.encodeBody())
}

func (d airflow3Dialect) updateVariable(ctx context.Context, variable Variable) response {
	return d.rest.sendRequest(ctx, http.MethodPatch, formatObjectPath("variables", variable.Key), nil, variable.encodeBody())
}

func (d airflow3Dialect) updateVariableDescription(ctx context.Context, variable Variable) response {
	// The API requires the value field, although update_mask excludes it.
	body := Variable{Key: variable.Key, Description: variable.Description, Team: variable.Team}.encodeBody()
	return d.rest.sendRequest(ctx, http.MethodPatch, formatObjectPath("variables", variable.Key), newUpdateMask(variable.Team.appendField("description")...), body)
}

func (d airflow3Dialect) deleteVariable(ctx context.Context, key string) response {
	return d.rest.sendRequest(ctx, http.MethodDelete, formatObjectPath("variables", key), nil, nil)
}

func (d airflow3Dialect) listConnections(ctx context.Context, bounds pageRange) response {
	return d.rest.sendGet(ctx, "/connections", newOrderedPageQuery("id", bounds))
}

func (d airflow3Dialect) getConnection(ctx context.Context, id string) response {
	return d.rest.sendGet(ctx, formatObjectPath("connections", id), nil)
}

func (d airflow3Dialect) createConnection(ctx context.Context, connection Connection) response {
	return d.rest.sendRequest(ctx, http.MethodPost, "/connections", nil, connection.encodeBody())
}

func (d airflow3Dialect) updateConnection(ctx context.Context, connection Connection) response {
	return d.rest.sendRequest(ctx, http.MethodPatch, formatObjectPath("connections", connection.ID), nil, connection.encodeBody())
}

func (d airflow3Dialect) updateConnectionDescription(ctx context.Context, connection Connection) response {
	// The API requires the conn_type field, although update_mask excludes it.
	body := marshalBody(struct {
		ID          string `json:"connection_id"`
		Type        string `json:"conn_type"`
		Description string `json:"description"`
		Team        Team   `json:"team_name,omitzero"`
	}{connection.ID, "generic", connection.Description, connection.Team})
	return d.rest.sendRequest(ctx, http.MethodPatch, formatObjectPath("connections", connection.ID), newUpdateMask(connection.Team.appendField("description")...), body)
}

func (d airflow3Dialect) deleteConnection(ctx context.Context, id string) response {
	return d.rest.sendRequest(ctx, http.MethodDelete, formatObjectPath("connections", id), nil, nil)
}

func (d airflow3Dialect) listDAGs(ctx context.Context, pattern string, bounds pageRange) response {
	query := newOrderedPageQuery("dag_id", bounds)
	if pattern != "" {
		query.Set("dag_id_pattern", pattern)
	}
	return d.rest.sendGet(ctx, "/dags", query)
}

func (d airflow3Dialect) getDAGDetails(ctx context.Context, id string) response {
	return d.rest.sendGet(ctx, formatObjectPath("dags", id)+"/details", nil)
}

func (d airflow3Dialect) getTasks(ctx context.Context, id string) response {
	return d.rest.sendGet(ctx, formatObjectPath("dags", id)+"/tasks", nil)
}

func (d airflow3Dialect) setPaused(ctx context.Context, id string, isPaused bool) response {
	return d.rest.sendRequest(ctx, http.MethodPatch, formatObjectPath("dags", id), newUpdateMask("is_paused"), marshalBody(map[string]bool{"is_paused": isPaused}))
}
