// Package model defines the alert event that package alerts raises and package receivers sends.
package model

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
)

// Event is one notification. Its JSON is the webhook payload, and is also part of the stored alert state.
type Event struct {
	// ID is the same in every delivery of this event.
	ID string `json:"id"`
	// Key is shared by all events of one alert, including its resolution.
	Key      string        `json:"key"`
	Type     desired.Event `json:"event"`
	Status   Status        `json:"status"`
	Resolves desired.Event `json:"resolves,omitempty"`
	Time     time.Time     `json:"time"`
	Owner    string        `json:"owner,omitempty"`

	Priority    desired.Priority `json:"priority,omitempty"`
	DAG         string           `json:"dag_id,omitempty"`
	Run         string           `json:"run_id,omitempty"`
	Task        string           `json:"task_id,omitempty"`
	TryNumber   int              `json:"try_number,omitempty"`
	FailedTasks []string         `json:"failed_tasks,omitempty"`
	// Object is the kind/name ID of the object in a controller event.
	Object string `json:"object,omitempty"`

	Summary string `json:"summary"`
	Detail  string `json:"detail,omitempty"`
	URL     string `json:"url,omitempty"`
	IsTest  bool   `json:"test,omitempty"`

	// DAGTags is set only until the event is routed.
	DAGTags []string `json:"-"`
}

// Status is an event's role in the lifecycle of an alert.
type Status string

// The values of Status.
const (
	StatusFiring   Status = "firing" // a resolution will follow
	StatusResolved Status = "resolved"
	StatusNotice   Status = "notice" // the event belongs to no alert
)

// Severity is one of PagerDuty's severity levels, which are also conventional in Alertmanager.
type Severity string

// The values of Severity.
const (
	SeverityCritical Severity = "critical"
	SeverityError    Severity = "error"
	SeverityWarning  Severity = "warning"
	SeverityInfo     Severity = "info"
)

// Subject identifies the alert that the event belongs to, within one owner.
func (e Event) Subject() string {
	return strings.Join([]string{string(e.Type), e.DAG, e.Task, e.Object}, "/")
}

// WithIdentity returns the event with Key and ID set. keyScope separates controllers
// that share a receiver, and occurrence separates events with the same subject.
func (e Event) WithIdentity(keyScope, occurrence string) Event {
	e.Time = e.Time.UTC()
	e.Key = "damper-" + HashStrings(keyScope, e.Subject())
	e.ID = HashStrings(e.Key, e.Run, occurrence)
	return e
}

// HashStrings returns a 16-digit hash of parts. Stored IDs and keys depend on its output.
func HashStrings(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}

// FormatOccurrence formats a timestamp as the occurrence argument of WithIdentity.
func FormatOccurrence(timestamp time.Time) string { return timestamp.UTC().Format(time.RFC3339Nano) }

// IsFromController reports whether the controller raised the event, in which case the event cannot be read from
// Airflow again.
func (e Event) IsFromController() bool { return e.Run == "" }

// IsProblem reports whether the event is not a start, a success or a resolution.
func (e Event) IsProblem() bool {
	return e.Status != StatusResolved && e.Type != desired.RunStarted && e.Type != desired.RunSucceeded && e.Type != desired.TaskSucceeded
}

// Severity derives the event's severity from its type and priority.
func (e Event) Severity() Severity {
	switch {
	case e.Type == desired.TaskRetried || !e.IsProblem() && e.Status != StatusResolved || e.Priority > 3:
		return SeverityInfo
	case e.Priority == 1:
		return SeverityCritical
	case e.Priority == 2 || e.Type == desired.JobUnhealthy || e.Type == desired.ImportError || e.Type == desired.ConfigInvalid:
		return SeverityError
	}
	return SeverityWarning
}
