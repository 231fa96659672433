package desired

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	teamKey           = "team"
	maxTeamNameLength = 50
)

// Team is the name of a team in Airflow's multi-team mode. The empty name stands for no team.
type Team string

// UnmarshalText validates the name.
func (t *Team) UnmarshalText(text []byte) error {
	*t = Team(text)
	if utf8.RuneCount(text) > maxTeamNameLength || strings.ContainsFunc(string(text), unicode.IsControl) {
		return fmt.Errorf("expected a team name of at most %d characters, without control characters", maxTeamNameLength)
	}
	return nil
}
