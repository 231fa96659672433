package desired

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/schedule"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Lifecycle is the restart and stop policy of `damper run`. The zero Lifecycle runs a workload once, to completion.
type Lifecycle struct {
	// MaxRestarts is the maximum number of restarts after consecutive failures, or unlimited. One more failure fails the run.
	MaxRestarts Restarts `yaml:"max_restarts"`
	// Backoff is the delay before a restart or a repeat. It doubles with each consecutive failure, up to 5m. The default is 1s.
	Backoff time.Duration `yaml:"backoff"`
	// Repeat starts the workload again when it succeeds.
	Repeat bool `yaml:"repeat"`
	// Runtime stops the workload after this duration, measured from its first start.
	Runtime time.Duration `yaml:"runtime"`
	// Until stops the workload at the next occurrence of this time of day, such as "23:00".
	Until *TimeOfDay `yaml:"until"`
	// Timezone is the IANA time zone of `until`, such as Europe/Berlin. The default is UTC.
	Timezone schedule.Zone `yaml:"timezone"`

	// FirstAttemptAt is when the first attempt was due, such as the start of the DAG run, or the zero time.
	FirstAttemptAt time.Time `yaml:"-"`
}

const maxBackoff = 5 * time.Minute

// Restarts is a restart count that may be Unlimited.
type Restarts int

// Unlimited disables the restart limit.
const Unlimited Restarts = math.MaxInt

// UnmarshalText parses a count, or "unlimited".
func (r *Restarts) UnmarshalText(text []byte) error {
	trimmedText := strings.TrimSpace(string(text))
	if strings.EqualFold(trimmedText, "unlimited") {
		*r = Unlimited
		return nil
	}
	count, err := strconv.Atoi(trimmedText)
	if err != nil || count < 0 {
		return errors.New("expected a whole number from 0, or unlimited")
	}
	*r = Restarts(count)
	return nil
}

// RestartDelay returns the delay before the next start, after failureCount consecutive failures.
func (l Lifecycle) RestartDelay(failureCount int) time.Duration {
	initialDelay := cmp.Or(l.Backoff, time.Second)
	return backoff.Policy{Initial: initialDelay, Max: max(initialDelay, maxBackoff)}.Delay(max(failureCount, 1))
}

// Deadline returns the stop time of a workload that first started at start, or the zero time if it has none.
func (l Lifecycle) Deadline(start time.Time) time.Time {
	var deadline time.Time
	if l.Runtime > 0 {
		deadline = start.Add(l.Runtime)
	}
	if l.Until != nil {
		deadline = schedule.Earliest(deadline, l.Until.findNextOccurrence(start.In(l.Timezone.Location())))
	}
	return deadline
}

// FindMissedDeadline returns the first occurrence of Until after FirstAttemptAt, and whether
// it is at or before start. Without this check, a task that starts just after
// the deadline would run until the next day's deadline.
func (l Lifecycle) FindMissedDeadline(start time.Time) (deadline time.Time, isMissed bool) {
	if l.Until == nil || l.FirstAttemptAt.IsZero() {
		return time.Time{}, false
	}
	deadline = l.Until.findNextOccurrence(l.FirstAttemptAt.In(l.Timezone.Location()))
	return deadline, !deadline.After(start)
}

// TimeOfDay is a wall-clock time, such as 23:00 or 23:00:30.
type TimeOfDay struct{ parsedTime time.Time }

// UnmarshalText parses HH:MM or HH:MM:SS.
func (t *TimeOfDay) UnmarshalText(text []byte) error {
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if parsedTime, err := time.Parse(layout, strings.TrimSpace(string(text))); err == nil {
			t.parsedTime = parsedTime
			return nil
		}
	}
	return errors.New(`expected a time of day from "00:00" to "23:59"`)
}

// findNextOccurrence returns the first occurrence of t after start, in the location of start.
func (t TimeOfDay) findNextOccurrence(start time.Time) time.Time {
	year, month, day := start.Date()
	hour, minute, second := t.parsedTime.Clock()
	for ; ; day++ {
		if nextOccurrence := time.Date(year, month, day, hour, minute, second, 0, start.Location()); nextOccurrence.After(start) {
			return nextOccurrence
		}
	}
}

// validateOnDemandKeys rejects keys, which only `damper run` uses, unless onDemand is true.
func validateOnDemandKeys(decoder *yamlnode.Decoder, node *yamlnode.Node, onDemand bool, keys ...string) {
	for _, key := range keys {
		if node.Has(key) && !onDemand {
			decoder.Errorf(node.Get(key).Pos, "`%s` is for `damper run`, so it needs `on_demand: true`", key)
		}
	}
}
