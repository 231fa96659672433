package airflow

import (
	"context"
	"net/http"
	"slices"
	"strings"

	v1 "github.com/apache/airflow-client-go/airflow"
)

// airflow2Dialect implements dialect for /api/v1 with Apache's client library.
type airflow2Dialect struct {
	api     *v1.APIClient
	rest    restClient // for a pool's include_deferred, which the library lacks
	version Version
}

func newAirflow2Dialect(rest restClient, version Version) airflow2Dialect {
	config := v1.NewConfiguration()
	config.Servers = v1.ServerConfigurations{{URL: rest.baseURL}}
	config.HTTPClient = rest.httpClient
	return airflow2Dialect{api: v1.NewAPIClient(config), rest: rest, version: version}
}

// discardModel keeps only the HTTP response of a library call: the library's models
// lack fields, and it cannot decode Airflow's errors.
func discardModel[T any](_ T, resp *http.Response, err error) (*http.Response, error) {
	return resp, err
}

func (d airflow2Dialect) newResponse(resp *http.Response, err error) response {
	return response{resp: resp, err: err, redact: d.rest.redact}
}

func (d airflow2Dialect) listPools(ctx context.Context, bounds pageRange) response {
	return d.newResponse(discardModel(d.api.PoolApi.GetPools(ctx).OrderBy("id").Limit(int32(bounds.limit)).Offset(int32(bounds.offset)).Execute()))
}

func (d airflow2Dialect) getPool(ctx context.Context, name string) response {
	return d.newResponse(discardModel(d.api.PoolApi.GetPool(ctx, name).Execute()))
}

func (d airflow2Dialect) createPool(ctx context.Context, pool Pool) response {
	if d.version.HasIncludeDeferred {
		return d.rest.sendRequest(ctx, http.MethodPost, "/pools", nil, pool.encodeBody())
	}
	return d.newResponse(discardModel(d.api.PoolApi.PostPool(ctx).Pool(toPoolModel(pool)).Execute()))
}

func (d airflow2Dialect) updatePool(ctx context.Context, pool Pool, fields []string) response {
	if d.version.HasIncludeDeferred && slices.Contains(fields, "include_deferred") {
		// Airflow 2 uses only the last value of a repeated update_mask parameter.
		return d.rest.sendRequest(ctx, http.MethodPatch, formatObjectPath("pools", pool.Name), newUpdateMask(strings.Join(fields, ",")), pool.encodeBody())
	}
	fields = slices.DeleteFunc(slices.Clone(fields), func(field string) bool { return field == "include_deferred" })
	return d.newResponse(discardModel(d.api.PoolApi.PatchPool(ctx, pool.Name).UpdateMask(fields).Pool(toPoolModel(pool)).Execute()))
}

func (d airflow2Dialect) deletePool(ctx context.Context, name string) response {
	return d.newResponse(d.api.PoolApi.DeletePool(ctx, name).Execute())
}

func toPoolModel(pool Pool) v1.Pool {
	return v1.Pool{Name: &pool.Name, Slots: new(int32(pool.Slots)), Description: *v1.NewNullableString(&pool.Description)}
}

func (d airflow2Dialect) listVariables(ctx context.Context, bounds pageRange) response {
	// Order by key, because setting a variable assigns it a new id.
	return d.newResponse(discardModel(d.api.VariableApi.GetVariables(ctx).OrderBy("key").Limit(int32(bounds.limit)).Offset(int32(bounds.offset)).Execute()))
}

func (d airflow2Dialect) getVariable(ctx context.Context, key string) response {
	return d.newResponse(discardModel(d.api.VariableApi.GetVariable(ctx, key).Execute()))
}

func (d airflow2Dialect) createVariable(ctx context.Context, variable Variable) response {
	return d.newResponse(discardModel(d.api.VariableApi.PostVariables(ctx).Variable(toVariableModel(variable)).Execute()))
}

func (d airflow2Dialect) updateVariable(ctx context.Context, variable Variable) response {
	return d.newResponse(discardModel(d.api.VariableApi.PatchVariable(ctx, variable.Key).Variable(toVariableModel(variable)).Execute()))
}

func (d airflow2Dialect) updateVariableDescription(ctx context.Context, variable Variable) response {
	// The API requires the value field, although update_mask excludes it.
	model := toVariableModel(Variable{Key: variable.Key, Description: variable.Description})
	return d.newResponse(discardModel(d.api.VariableApi.PatchVariable(ctx, variable.Key).UpdateMask([]string{"description"}).Variable(model).Execute()))
}

func (d airflow2Dialect) deleteVariable(ctx context.Context, key string) response {
	return d.newResponse(d.api.VariableApi.DeleteVariable(ctx, key).Execute())
}

// toVariableModel relies on the library sorting the JSON fields: the audit log
// masks a secret value only if the key precedes it.
func toVariableModel(variable Variable) v1.Variable {
	return v1.Variable{Key: &variable.Key, Value: new(variable.Value.Reveal()), Description: *v1.NewNullableString(&variable.Description)}
}

func (d airflow2Dialect) listConnections(ctx context.Context, bounds pageRange) response {
	return d.newResponse(discardModel(d.api.ConnectionApi.GetConnections(ctx).OrderBy("id").Limit(int32(bounds.limit)).Offset(int32(bounds.offset)).Execute()))
}

func (d airflow2Dialect) getConnection(ctx context.Context, id string) response {
	return d.newResponse(discardModel(d.api.ConnectionApi.GetConnection(ctx, id).Execute()))
}

func (d airflow2Dialect) createConnection(ctx context.Context, connection Connection) response {
	return d.newResponse(discardModel(d.api.ConnectionApi.PostConnection(ctx).Connection(toConnectionModel(connection)).Execute()))
}

func (d airflow2Dialect) updateConnection(ctx context.Context, connection Connection) response {
	return d.newResponse(discardModel(d.api.ConnectionApi.PatchConnection(ctx, connection.ID).Connection(toConnectionModel(connection)).Execute()))
}

func (d airflow2Dialect) updateConnectionDescription(ctx context.Context, connection Connection) response {
	model := v1.Connection{ConnectionId: &connection.ID, Description: *v1.NewNullableString(&connection.Description)}
	return d.newResponse(discardModel(d.api.ConnectionApi.PatchConnection(ctx, connection.ID).UpdateMask([]string{"description"}).Connection(model).Execute()))
}

func (d airflow2Dialect) deleteConnection(ctx context.Context, id string) response {
	return d.newResponse(d.api.ConnectionApi.DeleteConnection(ctx, id).Execute())
}

func toConnectionModel(connection Connection) v1.Connection {
	fields := connection.toJSON()
	model := v1.Connection{ConnectionId: &fields.ID, ConnType: &fields.Type, Password: fields.Password}
	model.Description.Set(&fields.Description)
	model.Host.Set(fields.Host)
	model.Port.Set(fields.Port)
	model.Schema.Set(fields.Schema)
	model.Login.Set(fields.Login)
	if fields.Extra != nil {
		model.Extra.Set(fields.Extra)
	}
	return model
}

func (d airflow2Dialect) listDAGs(ctx context.Context, pattern string, bounds pageRange) response {
	request := d.api.DAGApi.GetDags(ctx).OrderBy("dag_id").Limit(int32(bounds.limit)).Offset(int32(bounds.offset))
	if pattern != "" {
		request = request.DagIdPattern(pattern)
	}
	return d.newResponse(discardModel(request.Execute()))
}

func (d airflow2Dialect) getDAGDetails(ctx context.Context, id string) response {
	return d.newResponse(discardModel(d.api.DAGApi.GetDagDetails(ctx, id).Execute()))
}

func (d airflow2Dialect) getTasks(ctx context.Context, id string) response {
	return d.newResponse(discardModel(d.api.DAGApi.GetTasks(ctx, id).Execute()))
}

func (d airflow2Dialect) setPaused(ctx context.Context, id string, isPaused bool) response {
	model := v1.DAG{IsPaused: *v1.NewNullableBool(&isPaused)}
	return d.newResponse(discardModel(d.api.DAGApi.PatchDag(ctx, id).UpdateMask([]string{"is_paused"}).DAG(model).Execute()))
}
