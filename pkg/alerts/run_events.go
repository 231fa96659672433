package alerts

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/poll"
)

const (
	maxFailedTasks = 20
	// failedTasksTimeout limits how long the query for the names of failed tasks delays an alert.
	failedTasksTimeout = 10 * time.Second
)

var (
	runEventVerbs = map[desired.Event]string{desired.RunStarted: "started", desired.RunFailed: "failed", desired.RunSucceeded: "succeeded"}
	runEventTypes = slices.Collect(maps.Keys(runEventVerbs))
)

// latestRun is the newest run event of a DAG.
type latestRun struct {
	priority  desired.Priority
	eventType desired.Event
	timestamp time.Time
}

// processRuns raises the new events of runs, and advances the run cursor to newPosition.
func (p *runPoller) processRuns(ctx context.Context, cursor poll.Cursor, runs []airflow.Run, newPosition time.Time) error {
	events := p.selectNewEvents(p.buildRunEvents(cursor, runs))
	tagsOfAllDAGs, err := p.tags.populateTags(ctx, events, p.hasFiringRunAlert())
	if err != nil {
		return err
	}
	for i := range events {
		event := &events[i]
		event.Priority = desired.PriorityFromTags(event.DAGTags)
		event.Summary = fmt.Sprintf("%s DAG %s %s", event.Priority, event.DAG, runEventVerbs[event.Type])
		event.URL = p.config.Airflow.BuildUILink(p.airflowVersion, event.DAG, event.Run, "")
	}
	p.populateFailedTasks(ctx, events, runs)
	if ctx.Err() != nil {
		return ctx.Err()
	}

	p.state.mu.Lock()
	defer p.state.mu.Unlock()
	for _, event := range events {
		p.raiseRunEventLocked(event)
	}
	if len(tagsOfAllDAGs) > 0 {
		p.removeUnprioritizedDAGsLocked(tagsOfAllDAGs)
	}
	p.state.persistent.RunCursor.Position = newPosition
	if len(events) > 0 {
		p.state.needsCheckpoint = true
	}
	p.metrics.pollPosition.WithLabelValues().Set(float64(newPosition.Add(-p.clockSkew).Unix()))
	return nil
}

// buildRunEvents returns the start and end events of runs that may be new.
func (p *runPoller) buildRunEvents(cursor poll.Cursor, runs []airflow.Run) []model.Event {
	p.state.mu.Lock()
	defer p.state.mu.Unlock()
	keyScope := p.config.keyScope()
	var events []model.Event
	for _, run := range runs {
		newEvent := func(eventType desired.Event, status model.Status, timestamp time.Time) model.Event {
			event := model.Event{Type: eventType, Status: status, Time: timestamp, DAG: run.DAG, Run: run.ID}
			return event.WithIdentity(keyScope, model.FormatOccurrence(timestamp))
		}
		if cursor.Accepts(run.Start, pollPolicy) {
			events = append(events, newEvent(desired.RunStarted, model.StatusNotice, run.Start))
		}
		alert, _ := p.findRunAlertLocked(run.DAG)
		switch {
		case run.State == airflow.StateFailed && cursor.Accepts(run.End, pollPolicy):
			events = append(events, newEvent(desired.RunFailed, model.StatusFiring, run.End))
		case run.State == airflow.StateSuccess && alert.Run == run.ID:
			// A run whose state is set manually keeps its end time, so this success may be old, or may have the ID
			// of an earlier success.
			event := newEvent(desired.RunSucceeded, model.StatusNotice, run.End)
			if p.state.persistent.SeenEvents.Contains(event.ID) {
				event.ID = model.HashStrings(event.ID, alert.ID)
			}
			events = append(events, event)
		case run.State == airflow.StateSuccess && cursor.Accepts(run.End, pollPolicy):
			events = append(events, newEvent(desired.RunSucceeded, model.StatusNotice, run.End))
		}
	}
	return events
}

func (p *runPoller) hasFiringRunAlert() bool {
	p.state.mu.Lock()
	defer p.state.mu.Unlock()
	for _, alert := range p.state.persistent.FiringAlerts {
		if alert.Type == desired.RunFailed {
			return true
		}
	}
	return false
}

func (p *runPoller) findRunAlertLocked(dagID string) (alert firingAlert, isFiring bool) {
	subject := model.Event{Type: desired.RunFailed, DAG: dagID}.Subject()
	alert, isFiring = p.state.persistent.FiringAlerts[subject]
	return alert, isFiring
}

func (p *runPoller) raiseRunEventLocked(event model.Event) {
	alert, isFiring := p.findRunAlertLocked(event.DAG)
	isResolution := isFiring && event.Type == desired.RunSucceeded && (event.Run == alert.Run || !event.Time.Before(alert.Time))
	// An event without a priority is not recorded as seen, because the cached tags may be stale.
	if event.Priority == 0 && !isResolution {
		return
	}
	if !p.state.persistent.addSeenEvent(event) {
		return
	}
	if !event.Time.Before(p.state.latestRuns[event.DAG].timestamp) {
		p.state.latestRuns[event.DAG] = latestRun{priority: event.Priority, eventType: event.Type, timestamp: event.Time}
	}
	if !isResolution {
		p.router.raiseEventLocked(event)
		return
	}
	event.Summary = fmt.Sprintf("Resolved: %s DAG %s succeeded", alert.Priority, event.DAG)
	p.router.resolveAlertLocked(alert, event)
}

// removeUnprioritizedDAGsLocked drops the latest run, and resolves the alert, of each DAG that was deleted or has no priority tag.
func (p *runPoller) removeUnprioritizedDAGsLocked(tagsByDAG map[string][]string) {
	for dagID := range p.state.latestRuns {
		if desired.PriorityFromTags(tagsByDAG[dagID]) == 0 {
			delete(p.state.latestRuns, dagID)
		}
	}
	for _, alert := range p.state.persistent.FiringAlerts {
		if alert.Type == desired.RunFailed && desired.PriorityFromTags(tagsByDAG[alert.DAG]) == 0 {
			p.router.withdrawAlertLocked(alert, fmt.Sprintf("Resolved: DAG %s was deleted, or no longer has a priority tag", alert.DAG))
		}
	}
}

// populateFailedTasks sets FailedTasks in the run failures that have a subscriber, with one query.
// If the query fails, the events are sent without the field.
func (p *runPoller) populateFailedTasks(ctx context.Context, events []model.Event, runs []airflow.Run) {
	type runKey struct{ dagID, runID string }
	failures := map[runKey]*model.Event{}
	for i, event := range events {
		if event.Type == desired.RunFailed && event.Priority > 0 && len(findSubscribers(p.config.State, event)) > 0 {
			failures[runKey{event.DAG, event.Run}] = &events[i]
		}
	}
	if len(failures) == 0 {
		return
	}
	now := time.Now().Add(p.clockSkew)
	query := airflow.RunQuery{From: now, To: now.Add(rescanOverlap), States: []string{airflow.StateFailed}}
	for _, run := range runs {
		from := cmp.Or(run.Start, run.End).Add(-rescanOverlap)
		if failures[runKey{run.DAG, run.ID}] != nil && from.Before(query.From) {
			query.From = from
		}
	}
	queryCtx, cancel := context.WithTimeout(ctx, failedTasksTimeout)
	defer cancel()
	tasks, err := p.config.Airflow.ListTaskInstances(queryCtx, query)
	if err != nil && ctx.Err() == nil {
		p.log.Warn("list task instances failed; run_failed alerts are sent without failed_tasks", zap.Error(err))
	}
	for _, task := range tasks {
		if event := failures[runKey{task.DAG, task.Run}]; event != nil {
			event.FailedTasks = append(event.FailedTasks, task.Name())
		}
	}
	for _, event := range failures {
		event.FailedTasks = mergeSorted(event.FailedTasks)
		if len(event.FailedTasks) > maxFailedTasks {
			event.Detail = fmt.Sprintf("%d more tasks failed.", len(event.FailedTasks)-maxFailedTasks)
			event.FailedTasks = slices.Clone(event.FailedTasks[:maxFailedTasks])
		}
	}
}
