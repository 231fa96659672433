package alerts

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/poll"
)

// retryEventRetention is how long the ID of a task_retried event is kept while the next try has not started.
const retryEventRetention = 24 * time.Hour

var (
	taskEventVerbs = map[desired.Event]string{desired.TaskFailed: "failed", desired.TaskRetried: "is retried", desired.TaskSucceeded: "succeeded"}
	taskEventTypes = slices.Collect(maps.Keys(taskEventVerbs))
)

// selectTaskStates returns the task instance states from which the subscribed events are derived.
func (p *runPoller) selectTaskStates() []string {
	if hasSubscriber(p.config.State, desired.TaskRetried) {
		return []string{airflow.StateUpForRetry, airflow.StateRunning, airflow.StateFailed, airflow.StateSuccess}
	}
	var states []string
	if hasSubscriber(p.config.State, desired.TaskFailed) {
		states = append(states, airflow.StateFailed)
	}
	if hasSubscriber(p.config.State, desired.TaskSucceeded) {
		states = append(states, airflow.StateSuccess)
	}
	return states
}

// pollTasks raises the new events of the task instances that query selects, and advances the task cursor to query.To.
func (p *runPoller) pollTasks(ctx context.Context, cursor poll.Cursor, query airflow.RunQuery) error {
	tasks, err := p.config.Airflow.ListTaskInstances(ctx, query)
	if err != nil {
		return err
	}
	events, retentionTimes := buildTaskEvents(p.config.keyScope(), tasks)
	events = slices.DeleteFunc(events, func(event model.Event) bool {
		return !cursor.Accepts(event.Time, pollPolicy) || !hasSubscriber(p.config.State, event.Type)
	})
	events = p.selectNewEvents(events)
	if _, err := p.tags.populateTags(ctx, events, false); err != nil {
		return err
	}

	p.state.mu.Lock()
	defer p.state.mu.Unlock()
	for _, event := range events {
		event.Priority = desired.PriorityFromTags(event.DAGTags)
		if event.Priority == 0 || !p.state.persistent.addSeenEvent(event) {
			continue
		}
		taskID, _, _ := strings.Cut(event.Task, "[") // strips the map index
		event.Summary = fmt.Sprintf("Task %s of %s DAG %s %s", event.Task, event.Priority, event.DAG, taskEventVerbs[event.Type])
		event.URL = p.config.Airflow.BuildUILink(p.airflowVersion, event.DAG, event.Run, taskID)
		p.router.raiseEventLocked(event)
	}
	for eventID, timestamp := range retentionTimes {
		p.state.persistent.SeenEvents.UpdateTimestamp(eventID, timestamp)
	}
	p.state.persistent.TaskCursor.Position = query.To
	if len(events) > 0 {
		p.state.needsCheckpoint = true
	}
	return nil
}

// buildTaskEvents returns all events of tasks. retentionTimes maps the ID
// of each task_retried event to the time at which its dedup window starts.
func buildTaskEvents(keyScope string, tasks []airflow.TaskInstance) (events []model.Event, retentionTimes map[string]time.Time) {
	retentionTimes = map[string]time.Time{}
	for _, task := range tasks {
		addEvent := func(eventType desired.Event, tryNumber int, timestamp time.Time) (eventID string) {
			event := model.Event{Type: eventType, Status: model.StatusNotice, Time: timestamp, DAG: task.DAG, Run: task.Run, Task: task.Name(), TryNumber: tryNumber}
			event = event.WithIdentity(keyScope, strconv.Itoa(tryNumber))
			events = append(events, event)
			return event.ID
		}
		// A short up_for_retry state can begin and end between two polls, but the next try number implies it.
		if task.Try > 1 {
			eventID := addEvent(desired.TaskRetried, task.Try-1, task.Start)
			retentionTimes[eventID] = task.Start
		}
		switch task.State {
		case airflow.StateUpForRetry:
			eventID := addEvent(desired.TaskRetried, task.Try, task.End)
			retentionTimes[eventID] = task.End.Add(retryEventRetention)
		case airflow.StateFailed:
			addEvent(desired.TaskFailed, task.Try, task.End)
		case airflow.StateSuccess:
			addEvent(desired.TaskSucceeded, task.Try, task.End)
		}
	}
	return events, retentionTimes
}
