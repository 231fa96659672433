package schedule

import (
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // containers often have no time zone database
)

// Zone is an IANA time zone. The zero Zone is UTC.
type Zone struct{ location *time.Location }

// UnmarshalText loads a time zone by name.
func (z *Zone) UnmarshalText(text []byte) error {
	name := strings.TrimSpace(string(text))
	if strings.EqualFold(name, "UTC") {
		name = "UTC"
	}
	location, err := time.LoadLocation(name)
	// "Local" is rejected, because it would make the configuration depend on the machine.
	if err != nil || location == time.Local {
		return errors.New("expected a time zone such as UTC or Europe/Berlin; names are case-sensitive")
	}
	z.location = location
	return nil
}

// Location returns the zone as a time.Location.
func (z Zone) Location() *time.Location {
	if z.location == nil {
		return time.UTC
	}
	return z.location
}

func (z Zone) String() string { return z.Location().String() }
