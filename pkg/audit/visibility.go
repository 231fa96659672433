package audit

import (
	"context"
	"errors"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/resource"
)

// ErrEventsHidden means that the audit log may omit, without an error, every event that has no dag_id.
var ErrEventsHidden = errors.New("the audit log shows this account no event of a pool, a variable or a connection; " +
	"this Airflow release shows those, and pauses of several DAGs, only to accounts that may read all audit logs")

// CheckVisibility returns ErrEventsHidden if the release hides events from some accounts,
// and the log contains no proof that the client's account is not one of them.
func CheckVisibility(ctx context.Context, client *airflow.Client) error {
	version, err := client.GetVersion(ctx)
	if err != nil || !version.AuditHidesEventsWithoutDAG {
		return err
	}
	events, _, err := client.ListEvents(ctx, newObjectEventQuery())
	if err == nil && len(events) == 0 {
		return ErrEventsHidden
	}
	return err
}

// newObjectEventQuery selects the writes of all kinds but DAGs.
func newObjectEventQuery() airflow.EventQuery {
	var query airflow.EventQuery
	for _, kind := range resource.FilterKinds(hasWriteEvents) {
		query.Kinds = append(query.Kinds, string(kind))
	}
	return query
}
