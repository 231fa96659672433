package desired

import (
	"errors"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/textutil"
)

// Event is a type of event that a receiver can subscribe to.
type Event string

// The event types.
const (
	RunStarted     Event = "run_started"
	RunFailed      Event = "run_failed"
	RunSucceeded   Event = "run_succeeded"
	TaskFailed     Event = "task_failed"
	TaskRetried    Event = "task_retried"
	TaskSucceeded  Event = "task_succeeded"
	Drifted        Event = "drift"
	ManuallyPaused Event = "manual_pause"
	Contested      Event = "contested"
	JobUnhealthy   Event = "job_unhealthy"
	DemandAboveMax Event = "demand_above_max"
	ImportError    Event = "import_error"
	ConfigInvalid  Event = "config_invalid"
)

// Events lists all event types.
var Events = []Event{
	RunStarted, RunFailed, RunSucceeded, TaskFailed, TaskRetried, TaskSucceeded,
	Drifted, ManuallyPaused, Contested, JobUnhealthy, DemandAboveMax, ImportError, ConfigInvalid,
}

// UnmarshalText parses the name of an event type.
func (e *Event) UnmarshalText(text []byte) error {
	*e = Event(strings.ToLower(strings.TrimSpace(string(text))))
	if slices.Contains(Events, *e) {
		return nil
	}
	var eventNames []string
	for _, event := range Events {
		eventNames = append(eventNames, string(event))
	}
	return errors.New("unknown event" + textutil.FormatSuggestion(string(*e), eventNames))
}
