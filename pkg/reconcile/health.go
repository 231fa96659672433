package reconcile

// Health is the runtime condition of an object. The zero value is healthy.
type Health struct {
	Level  HealthLevel `json:"level,omitempty"`
	Reason string      `json:"reason,omitempty"`
	Detail []string    `json:"detail,omitempty"` // such as the last output lines of a failed task
	Counts []Usage     `json:"counts,omitempty"`
}

// HealthLevel classifies a Health.
type HealthLevel string

// The health levels.
const (
	HealthOK          HealthLevel = ""
	HealthProgressing HealthLevel = "progressing" // may become healthy without a write, so --once waits
	HealthFailed      HealthLevel = "broken"
)

// Usage is a current count and its total: the running allocations of a group, or the occupied slots of a pool.
type Usage struct {
	Name    string `json:"name"`
	Current int    `json:"have"`
	Total   int    `json:"of"`
}
