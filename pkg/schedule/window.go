package schedule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Window is open from each match of `from` to the next match of `until`.
//
// It uses wall-clock time. A transition in an hour that a daylight saving change
// skips occurs at the change, and a transition in a repeated hour occurs once.
type Window struct {
	// From is a cron expression for when the window opens.
	From Cron `yaml:"from"`
	// Until is a cron expression for when the window closes, or a list in which any match closes it.
	Until []Cron `yaml:"until"`
	// Timezone is an IANA name such as Europe/Berlin. The default is UTC.
	Timezone Zone `yaml:"timezone"`
}

// IsOpen reports whether the window is open at instant.
func (w Window) IsOpen(instant time.Time) bool {
	nextSecond := w.toMonotonicWallTime(instant).Truncate(time.Second).Add(time.Second)
	lastOpened := w.From.spec.Prev(nextSecond)
	return !slices.ContainsFunc(w.Until, func(until Cron) bool { return !lastOpened.After(until.spec.Prev(nextSecond)) })
}

// NextWindowTransition returns the first time after instant at which the window may open or close.
func (w Window) NextWindowTransition(instant time.Time) time.Time {
	wallTime := w.toMonotonicWallTime(instant)
	nextMatch := w.From.spec.Next(wallTime)
	for _, until := range w.Until {
		nextMatch = Earliest(nextMatch, until.spec.Next(wallTime))
	}
	transition := instant.Add(nextMatch.Sub(w.toWallTime(instant)))
	_, nextOffsetChange := instant.In(w.Timezone.Location()).ZoneBounds()
	return Earliest(transition, nextOffsetChange)
}

// toWallTime returns the local wall-clock time at instant, represented as a UTC time.
func (w Window) toWallTime(instant time.Time) time.Time {
	_, offsetSeconds := instant.In(w.Timezone.Location()).Zone()
	return instant.UTC().Add(time.Duration(offsetSeconds) * time.Second)
}

// toMonotonicWallTime is like toWallTime, but does not advance during a repeated hour.
func (w Window) toMonotonicWallTime(instant time.Time) time.Time {
	lastOffsetChange, _ := instant.In(w.Timezone.Location()).ZoneBounds()
	wallTimeBeforeChange := w.toWallTime(lastOffsetChange.Add(-time.Second))
	wallTime := w.toWallTime(instant)
	if wallTimeBeforeChange.After(wallTime) {
		return wallTimeBeforeChange
	}
	return wallTime
}

func (w Window) String() string {
	until := make([]string, len(w.Until))
	for i, cron := range w.Until {
		until[i] = strconv.Quote(cron.String())
	}
	return fmt.Sprintf("from %q until %s %s", w.From, strings.Join(until, " or "), w.Timezone)
}

// FindOpenWindow returns the first of the windows that is open at instant.
func FindOpenWindow[W interface{ IsOpen(time.Time) bool }](windows []W, instant time.Time) (openWindow W, ok bool) {
	for _, window := range windows {
		if window.IsOpen(instant) {
			return window, true
		}
	}
	return openWindow, false
}

// Earliest returns the earlier of two times, where the zero time means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
