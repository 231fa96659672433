package watch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/audit"
	"github.com/damper-ctl/damper/pkg/resource"
)

// visibilityCheckInterval is how long a change of the account's role can go unnoticed.
const visibilityCheckInterval = 30 * time.Second

// eventVisibility tracks whether the audit log hides events from the service's account. Its zero value is ready to use.
type eventVisibility struct {
	isHidden  bool
	checkedAt time.Time
}

// update takes the new events of a successful poll. If the check fails, the next poll repeats it.
func (v *eventVisibility) update(ctx context.Context, client *airflow.Client, events []airflow.Event) {
	isObjectEvent := func(event airflow.Event) bool { return event.Kind != "" && event.Kind != string(resource.KindDAG) }
	switch {
	case slices.ContainsFunc(events, isObjectEvent):
		*v = eventVisibility{checkedAt: time.Now()}
	case time.Since(v.checkedAt) >= visibilityCheckInterval:
		err := audit.CheckVisibility(ctx, client)
		v.isHidden = err != nil
		if err == nil || errors.Is(err, audit.ErrEventsHidden) {
			v.checkedAt = time.Now()
		}
	}
}
