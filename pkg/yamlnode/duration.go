package yamlnode

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

var errInvalidDuration = errors.New("expected a duration such as 30s, 5m, 2h or 7d")

// ParseDuration parses a non-negative Go duration, which may start with a number of days: 7d, 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	var days time.Duration
	if count, rest, ok := strings.Cut(text, "d"); ok {
		dayCount, err := strconv.ParseUint(count, 10, 16)
		if err != nil {
			return 0, errInvalidDuration
		}
		days = time.Duration(dayCount) * 24 * time.Hour
		text = "0s" + rest
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || days+duration < 0 {
		return 0, errInvalidDuration
	}
	return days + duration, nil
}
