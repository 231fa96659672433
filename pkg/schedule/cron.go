// Package schedule parses cron expressions and evaluates recurring time windows.
package schedule

import (
	"errors"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// cronParser matches a day if its day of the month or its weekday matches, as crontab and Airflow do.
var cronParser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom)

// Cron is a five-field cron expression, or a preset such as @daily.
type Cron struct {
	text string
	spec *cron.SpecSchedule
}

// UnmarshalText parses an expression.
func (c *Cron) UnmarshalText(text []byte) error {
	expression := strings.Join(strings.Fields(string(text)), " ")
	if strings.Contains(expression, "TZ=") {
		return errors.New("set the time zone in `timezone`, not inside the cron expression")
	}
	parsedSchedule, err := cronParser.Parse(strings.ToLower(expression))
	spec, ok := parsedSchedule.(*cron.SpecSchedule)
	if err != nil || !ok {
		return errors.New(`expected a cron expression of minute, hour, day, month and weekday, such as "0 19 * * 1-5"`)
	}
	spec.Location = time.UTC
	// Start in a leap year, so that 29 February is found.
	if spec.Next(time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return errors.New("the cron expression matches no existing date")
	}
	*c = Cron{text: expression, spec: spec}
	return nil
}

func (c Cron) String() string { return c.text }

// CountTicks returns the number of matches in the interval (from, until], evaluated in UTC and capped at limit.
func (c Cron) CountTicks(from, until time.Time, limit int) int {
	tickCount := 0
	for tick := c.spec.Next(from); tickCount < limit && !tick.IsZero() && !tick.After(until); tick = c.spec.Next(tick) {
		tickCount++
	}
	return tickCount
}
