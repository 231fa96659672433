package airflow

import "context"

// dialect declares the requests that differ between the two APIs, or that use
// Apache's client library on Airflow 2. The responses of both APIs decode into the same types.
type dialect interface {
	listPools(ctx context.Context, bounds pageRange) response
	getPool(ctx context.Context, name string) response
	createPool(ctx context.Context, pool Pool) response
	updatePool(ctx context.Context, pool Pool, fields []string) response
	deletePool(ctx context.Context, name string) response

	listVariables(ctx context.Context, bounds pageRange) response
	getVariable(ctx context.Context, key string) response
	createVariable(ctx context.Context, variable Variable) response
	updateVariable(ctx context.Context, variable Variable) response
	updateVariableDescription(ctx context.Context, variable Variable) response
	deleteVariable(ctx context.Context, key string) response

	listConnections(ctx context.Context, bounds pageRange) response
	getConnection(ctx context.Context, id string) response
	createConnection(ctx context.Context, connection Connection) response
	updateConnection(ctx context.Context, connection Connection) response
	updateConnectionDescription(ctx context.Context, connection Connection) response
	deleteConnection(ctx context.Context, id string) response

	listDAGs(ctx context.Context, pattern string, bounds pageRange) response
	getDAGDetails(ctx context.Context, id string) response
	getTasks(ctx context.Context, id string) response
	setPaused(ctx context.Context, id string, paused bool) response
}

func newDialect(rest restClient, version Version) dialect {
	if version.APIVersion == 1 {
		return newAirflow2Dialect(rest, version)
	}
	return airflow3Dialect{rest: rest}
}
