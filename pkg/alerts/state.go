package alerts

import "sync"

// sharedState is the state that all workers share. It persists across reloads.
// Throughout the package, a method whose name ends in Locked requires mu.
type sharedState struct {
	mu         sync.Mutex
	persistent *persistentState
	// revision counts the changes to persistent that must be saved promptly.
	revision int
	// needsCheckpoint is true if a cursor has advanced past events that follow the stored cursor.
	needsCheckpoint bool
	// changed is closed and replaced to wake the delivery workers.
	changed    chan struct{}
	conditions map[string]conditionState // keyed by subject
	latestRuns map[string]latestRun      // keyed by DAG ID
}

func newSharedState() *sharedState {
	return &sharedState{
		persistent: newPersistentState(),
		changed:    make(chan struct{}),
		conditions: map[string]conditionState{},
		latestRuns: map[string]latestRun{},
	}
}

func (s *sharedState) notifyWorkersLocked() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// recordChangeLocked schedules a save of the persistent state, and wakes the delivery workers.
func (s *sharedState) recordChangeLocked() {
	s.revision++
	s.notifyWorkersLocked()
}
