package transport

import (
	"fmt"
	"sync"
)

// FailureBudget aborts one batch of operations after consecutive fatal errors. It is safe for concurrent use.
//
// It counts operations, not requests: a responsive server can still fail every write of a batch,
// and successful reads between those writes must not reset the count.
type FailureBudget struct {
	maxFailures  int
	isFatalError func(error) bool

	mu           sync.Mutex
	failureCount int // number of consecutive fatal errors
	lastErr      error
}

// NewFailureBudget returns a budget of maxFailures consecutive errors for which isFatalError returns true.
func NewFailureBudget(maxFailures int, isFatalError func(error) bool) *FailureBudget {
	return &FailureBudget{maxFailures: maxFailures, isFatalError: isFatalError}
}

// Check returns nil if the next operation may start. Otherwise the error wraps the last fatal error.
func (b *FailureBudget) Check() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failureCount < b.maxFailures {
		return nil
	}
	return fmt.Errorf("skipped after %d consecutive failures: %w", b.maxFailures, b.lastErr)
}

// Record counts the result of an operation. A success or a non-fatal error resets the count.
func (b *FailureBudget) Record(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil || !b.isFatalError(err) {
		b.failureCount = 0
		return
	}
	b.failureCount++
	b.lastErr = err
}
