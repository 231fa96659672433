package runner

import (
	"context"
	"errors"
	"time"
)

var (
	errClaimLost        = errors.New("another `damper run` process has attached to the workload")
	errManagedElsewhere = errors.New("`damper run` does not modify it")
)

// backend runs a workload outside this process: in Nomad or under supervisord.
type backend interface {
	// startAttempt starts the workload, labeled with attemptID.
	startAttempt(ctx context.Context, attemptID string) error
	// getStatus returns errManagedElsewhere if the controller or another client runs the workload.
	getStatus(ctx context.Context, attemptID string) (attemptStatus, error)
	// listStreams lists the log streams of the attempt that getStatus last read.
	listStreams(ctx context.Context) ([]logStream, error)
	// stopAttempt requests a stop. It may return before the workload exits.
	stopAttempt(ctx context.Context) error
	// cleanUpAttempt removes the resources of a finished attempt.
	cleanUpAttempt(ctx context.Context) error
	// listAbandonedInstances returns the workload's other instances whose progress record is older than abandonedAfter.
	listAbandonedInstances(ctx context.Context) ([]backend, error)

	// loadProgress returns nil if no record is stored.
	loadProgress(ctx context.Context) (*progressRecord, error)
	// swapProgress replaces the record that was last loaded or swapped, or deletes it if next is nil.
	// It returns errClaimLost if the stored record has changed since that load or swap.
	swapProgress(ctx context.Context, next *progressRecord) error
}

// attemptStatus is the observed state of an attempt.
type attemptStatus struct {
	exists  bool // the backend accepted the attempt and still lists it
	started bool // at least one main process has started
	active  bool // pending, running or stopping
	// result is valid once active is false. A failure while active is true means that the remaining processes must be stopped.
	result        attemptResult
	pendingReason string // the reason that the attempt has not started
	// maxLogDelay is how long after the exit output can still appear.
	maxLogDelay time.Duration
}

// newFailure returns the result of a failure that has no process exit code.
func newFailure(reason string) attemptResult {
	return attemptResult{exitCode: 1, failureReason: reason}
}

// newExternalStop returns the result of an attempt that another client stopped, removed or replaced.
func newExternalStop(reason string) attemptResult {
	return attemptResult{exitCode: 1, failureReason: reason, stoppedExternally: true}
}
