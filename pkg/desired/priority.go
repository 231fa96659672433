package desired

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Priority ranges from 1 (P1, the highest) to 5. Zero means no priority.
type Priority int

// LowestPriority is P5.
const LowestPriority Priority = 5

// PriorityFromTags returns the highest priority among tags, because Airflow does not preserve the order of a DAG's tags.
func PriorityFromTags(tags []string) Priority {
	for priority := Priority(1); priority <= LowestPriority; priority++ {
		if slices.ContainsFunc(tags, func(tag string) bool { return strings.EqualFold(strings.TrimSpace(tag), priority.String()) }) {
			return priority
		}
	}
	return 0
}

func (p Priority) String() string { return "P" + strconv.Itoa(int(p)) }

// MarshalText formats the priority as P1 to P5.
func (p Priority) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText parses P1 to P5. The prefix P is optional.
func (p *Priority) UnmarshalText(text []byte) error {
	*p = PriorityFromTags([]string{string(text), "P" + string(text)})
	if *p == 0 {
		return errors.New("expected a priority from P1 to P5")
	}
	return nil
}
