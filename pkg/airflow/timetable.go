package airflow

import (
	"cmp"
	"regexp"
	"strconv"
	"time"
)

// Timetable is a DAG's schedule and next run time.
type Timetable struct {
	// Schedule is a cron expression, a preset such as @daily, or the name of a
	// timetable. It is empty if Interval is set.
	Schedule string
	Interval time.Duration
	NextRun  time.Time // due time of the next run, possibly in the past; zero if no run is scheduled
}

type timetableJSON struct {
	// Airflow 3
	Summary  string    `json:"timetable_summary"`
	RunAfter time.Time `json:"next_dagrun_run_after"`

	// Airflow 2
	Interval struct {
		Type    string `json:"__type"`
		Value   string `json:"value"`
		Days    int    `json:"days"`
		Seconds int    `json:"seconds"`
	} `json:"schedule_interval"`
	CreateAfter time.Time `json:"next_dagrun_create_after"`

	// IntervalEnd is the only time that is set while the DAG is at max_active_runs.
	IntervalEnd time.Time `json:"next_dagrun_data_interval_end"`
}

// timedeltaPattern matches a formatted Python timedelta: "1:00:00" or "2 days, 0:30:00".
var timedeltaPattern = regexp.MustCompile(`^(?:(\d+) days?, )?(\d+):(\d\d):(\d\d)$`)

func (j timetableJSON) toTimetable() Timetable {
	const day = 24 * time.Hour
	timetable := Timetable{NextRun: cmp.Or(j.RunAfter, j.CreateAfter, j.IntervalEnd)}
	match := timedeltaPattern.FindStringSubmatch(j.Summary)
	switch {
	case j.Interval.Type == "TimeDelta":
		timetable.Interval = time.Duration(j.Interval.Days)*day + time.Duration(j.Interval.Seconds)*time.Second
	case match != nil:
		for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
			count, _ := strconv.Atoi(match[i+1]) // an absent days group parses as 0
			timetable.Interval += time.Duration(count) * unit
		}
	default:
		timetable.Schedule = cmp.Or(j.Interval.Value, j.Summary)
	}
	return timetable
}
