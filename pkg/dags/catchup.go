package dags

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/schedule"
)

const maxCountedRuns = 10_000

// addStartedRuns adds the runs that each unpause starts. Only a DAG's details have its
// `catchup` setting, so they are read only for the DAGs that are more than one run behind schedule.
func (h *Handler) addStartedRuns(ctx context.Context, now time.Time, unpauses []liveDAG) {
	var overdueIDs []string
	for _, unpause := range unpauses {
		if runCount, isCountable := countDueRuns(unpause.dag.Timetable, now); runCount > 1 || !isCountable {
			overdueIDs = append(overdueIDs, unpause.dag.ID)
		}
	}
	detailsByID, errorsByID := h.client.GetEach(ctx, overdueIDs, h.client.GetDAGDetails)
	for _, unpause := range unpauses {
		timetable := unpause.dag.Timetable
		details := detailsByID[unpause.dag.ID]
		var warnings []string
		if err := errorsByID[unpause.dag.ID]; err != nil {
			warnings = []string{"unpausing this DAG may start catch-up runs: " + err.Error()}
		} else if details.Catchup {
			warnings = formatCatchUpWarnings(timetable, schedule.Earliest(now, details.End))
		}
		unpause.object.Warnings = append(unpause.object.Warnings, warnings...)
		if len(warnings) == 0 && !timetable.NextRun.IsZero() && !timetable.NextRun.After(now) {
			unpause.object.Consequences = append(unpause.object.Consequences,
				"the unpause starts a run at once, because one has been due since "+reconcile.FormatTime(timetable.NextRun))
		}
	}
}

func formatCatchUpWarnings(timetable airflow.Timetable, until time.Time) []string {
	var runCountText string
	switch runCount, isCountable := countDueRuns(timetable, until); {
	case !isCountable:
		runCountText = "all the"
	case runCount <= 1:
		return nil
	case runCount >= maxCountedRuns:
		runCountText = fmt.Sprint(maxCountedRuns, " or more")
	default:
		runCountText = fmt.Sprint("about ", runCount)
	}
	return []string{fmt.Sprintf("unpausing this DAG starts %s catch-up runs, due since %s", runCountText, reconcile.FormatTime(timetable.NextRun))}
}

// countDueRuns counts the runs that are due by until.
// isCountable is false if a custom timetable has due runs.
func countDueRuns(timetable airflow.Timetable, until time.Time) (runCount int, isCountable bool) {
	switch {
	case timetable.NextRun.IsZero() || timetable.NextRun.After(until):
		return 0, true
	case timetable.Interval > 0:
		return 1 + int(until.Sub(timetable.NextRun)/timetable.Interval), true
	case timetable.Schedule == "@once", timetable.Schedule == "@continuous":
		return 1, true
	}
	var cron schedule.Cron
	if err := cron.UnmarshalText([]byte(strings.Replace(timetable.Schedule, "@quarterly", "0 0 1 */3 *", 1))); err != nil {
		return 0, false
	}
	return 1 + cron.CountTicks(timetable.NextRun, until, maxCountedRuns), true
}
