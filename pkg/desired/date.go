package desired

import (
	"errors"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/schedule"
)

// Date is a date with an optional time. Without a UTC offset, it is in the DAG's time zone.
type Date struct {
	parsedTime time.Time
	hasOffset  bool
}

// UnmarshalText parses an ISO 8601 date.
func (d *Date) UnmarshalText(text []byte) error {
	normalizedText := strings.Replace(strings.ToUpper(strings.TrimSpace(string(text))), " ", "T", 1)
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", time.RFC3339} {
		if parsedTime, err := time.Parse(layout, normalizedText); err == nil && parsedTime.Year() > 1 {
			*d = Date{parsedTime: parsedTime, hasOffset: strings.Contains(layout, "Z")}
			return nil
		}
	}
	return errors.New("expected a date such as 2024-01-31 or 2024-01-31T06:00")
}

// In returns the date in zone.
func (d Date) In(zone schedule.Zone) time.Time {
	if d.hasOffset {
		return d.parsedTime.In(zone.Location())
	}
	year, month, day := d.parsedTime.Date()
	hour, minute, second := d.parsedTime.Clock()
	return time.Date(year, month, day, hour, minute, second, 0, zone.Location())
}
