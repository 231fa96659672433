package airflow

import (
	"context"
	"time"
)

// singleFlightLock is a cancellable mutex that shares the holder's error with the
// waiters, so that they do not each repeat a failed operation.
type singleFlightLock struct {
	semaphore chan struct{} // capacity 1; guards the fields below
	lastErr   error
	failedAt  time.Time
}

func newSingleFlightLock() singleFlightLock {
	return singleFlightLock{semaphore: make(chan struct{}, 1)}
}

// runLocked calls operation under the lock. If an operation failed after shareErrorsAfter, it returns that error instead.
func (l *singleFlightLock) runLocked(ctx context.Context, shareErrorsAfter time.Time, operation func() error) error {
	select {
	case l.semaphore <- struct{}{}:
		defer func() { <-l.semaphore }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.failedAt.After(shareErrorsAfter) {
		return l.lastErr
	}
	err := operation()
	if err != nil && ctx.Err() == nil {
		l.lastErr = err
		l.failedAt = time.Now()
	}
	return err
}
