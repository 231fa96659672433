package desired

import (
	"errors"
	"strings"
)

// Drift is the policy for changes made to an object on the server.
type Drift string

// The drift policies. An empty Drift is equivalent to Revert.
const (
	Revert Drift = "revert"
	Keep   Drift = "keep"
)

// UnmarshalText parses revert or keep.
func (d *Drift) UnmarshalText(text []byte) error {
	*d = Drift(strings.ToLower(strings.TrimSpace(string(text))))
	if *d != Revert && *d != Keep {
		return errors.New("expected revert or keep")
	}
	return nil
}
