package target

import (
	"context"
	"errors"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/connections"
	"github.com/damper-ctl/damper/pkg/dags"
	"github.com/damper-ctl/damper/pkg/pools"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/roles"
	"github.com/damper-ctl/damper/pkg/users"
	"github.com/damper-ctl/damper/pkg/variables"
)

// readWriter reads and writes the objects of one kind.
type readWriter interface {
	reconcile.Reader
	reconcile.Writer
}

// airflowKind is the implementation of one kind that Airflow stores.
type airflowKind struct {
	readWriter readWriter
	// isAbsent is true only if Airflow responds that the object does not exist. Any other error returns false.
	isAbsent func(ctx context.Context, name string) bool
	// searchNames is reconcile.Handler.SearchNames.
	searchNames func(ctx context.Context, text string) ([]string, error)
}

// newAirflowKinds has one entry for each kind in resource.ServerAirflow.Kinds().
// It is the only function in this package that must change for a new Airflow kind.
func (t *Target) newAirflowKinds(client *airflow.Client) map[resource.Kind]airflowKind {
	var dagFiles dags.FileChecker
	if t.state.DAGDirectory != "" {
		dagFiles = t.newDAGDirectory(client)
	}
	return map[resource.Kind]airflowKind{
		resource.KindPool:       newAirflowKind(pools.New(client), client.GetPool).withSearch(client, airflow.PoolNames),
		resource.KindVariable:   newAirflowKind(variables.New(client), client.GetVariable).withSearch(client, airflow.VariableNames),
		resource.KindConnection: newAirflowKind(connections.New(client), client.GetConnection).withSearch(client, airflow.ConnectionNames),
		resource.KindRole:       newAirflowKind(roles.New(client), client.GetRole),
		resource.KindUser:       newAirflowKind(users.New(client), client.GetUser),
		resource.KindDAG:        newAirflowKind(dags.New(client, dagFiles), client.GetDAG).withSearch(client, airflow.DAGNames),
	}
}

func newAirflowKind[T any](readWriter readWriter, getObject func(ctx context.Context, name string) (T, error)) airflowKind {
	return airflowKind{
		readWriter: readWriter,
		isAbsent: func(ctx context.Context, name string) bool {
			_, err := getObject(ctx, name)
			return errors.Is(err, airflow.ErrNotFound)
		},
	}
}

func (k airflowKind) withSearch(client *airflow.Client, filter airflow.NameFilter) airflowKind {
	k.searchNames = func(ctx context.Context, text string) ([]string, error) { return client.SearchNames(ctx, filter, text) }
	return k
}

// countRequired returns the number of objects of kind that the configuration
// declares, derives from other sections, or references.
func (t *Target) countRequired(kind resource.Kind) int {
	if kind == resource.KindPool {
		return t.state.CountDeclared(kind) + len(t.state.TaskPools())
	}
	return t.state.CountDeclaredOrDerived(kind)
}
