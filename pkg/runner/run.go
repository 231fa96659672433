// Package runner implements `damper run`. It runs a Nomad job, a Supervisor
// program or a local command to completion under a lifecycle policy (restarts,
// repetition and a deadline), and forwards the workload's output.
//
// Jobs and programs outlive this process. Their progress is stored on the
// server or host, so that a retry of the same Airflow task attaches to the
// running attempt instead of starting a second one. A workload that has
// parameters has one instance for each caller; any other has a single instance.
package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
)

// Workload is a job, program or command that Run can start repeatedly.
type Workload interface {
	// acquireClaim blocks until this process has exclusive use of the workload.
	// Changes to the returned state are persisted, so that a later Run can resume.
	acquireClaim(ctx context.Context) (*restartState, error)
	// runAttempt runs the workload once. When ctx is done, it stops the workload and waits for it to exit.
	runAttempt(ctx context.Context) (attemptResult, error)
	// waitForRestart blocks for delay, or until ctx is done.
	waitForRestart(ctx context.Context, delay time.Duration) error
	releaseClaim(ctx context.Context, outcome lifecycleOutcome) error
}

// lifecycleOutcome determines what a Workload retains for a retry.
type lifecycleOutcome struct {
	isComplete bool // the workload exited successfully by itself, and is not to be repeated
	resultLine string
	// reportResult writes the final message, and returns false if the caller will not receive the result.
	// releaseClaim calls it after its cleanup, immediately before it discards the result.
	reportResult func() bool
}

// noOutcome releases a claim under which nothing ran.
var noOutcome = lifecycleOutcome{reportResult: func() bool { return true }}

// restartState is the input of the lifecycle policy that persists across attempts.
type restartState struct {
	StartedAt           time.Time `json:"started"`
	ConsecutiveFailures int       `json:"failures,omitempty"`
}

// attemptResult describes how an attempt ended.
type attemptResult struct {
	exitCode      int
	failureReason string
	resultLine    string // see Output.EnableResultLine
	// stoppedExternally is true if another client stopped or replaced the workload, which must then not be restarted.
	stoppedExternally bool
	// canceled is true if Run stopped the workload, whose own exit code is then meaningless.
	canceled bool
}

// canceledBeforeStart is the result of an attempt that was stopped while it waited for capacity or ran prestart tasks.
var canceledBeforeStart = attemptResult{exitCode: 1, failureReason: "the workload never started running", canceled: true}

// Run runs workload until policy ends its lifecycle, and returns its exit code.
// When ctx is done, Run stops the workload and returns ctx's error. After any
// other error a job or program may still be running; the next Run attaches to it.
func Run(ctx context.Context, workload Workload, policy desired.Lifecycle, output *Output) (int, error) {
	calledAt := time.Now()
	restarts, err := workload.acquireClaim(ctx)
	if err != nil {
		return 0, err
	}
	// A resumed lifecycle is exempt: its deadline derives from its original start time.
	isResumed := restarts.StartedAt.Before(calledAt)
	if until, isMissed := policy.FindMissedDeadline(restarts.StartedAt); isMissed && !isResumed {
		refusal := fmt.Errorf("not started: the `until` deadline passed at %s; a new DAG run starts the workload", until.Format("2006-01-02 15:04 MST"))
		return 0, errors.Join(refusal, workload.releaseClaim(context.WithoutCancel(ctx), noOutcome))
	}
	deadlineCtx := ctx
	if deadline := policy.Deadline(restarts.StartedAt); !deadline.IsZero() {
		var cancel context.CancelFunc
		deadlineCtx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	result, err := runAttempts(deadlineCtx, workload, restarts, policy, output)
	if err != nil {
		return 0, err
	}
	isPastDeadline := deadlineCtx.Err() != nil
	var signalErr error
	outcome := lifecycleOutcome{
		isComplete: result.exitCode == 0 && !result.canceled && !policy.Repeat,
		resultLine: result.resultLine,
		reportResult: func() bool {
			signalErr = ctx.Err()
			// A closed output means that Airflow's task was killed.
			writeErr := output.writeStatus(describeResult(result, signalErr != nil, isPastDeadline))
			return signalErr == nil && writeErr == nil
		},
	}
	if err := workload.releaseClaim(context.WithoutCancel(ctx), outcome); errors.Is(err, errClaimLost) {
		return 0, err
	} else if err != nil {
		output.logf("warning: %v", err) // a failed cleanup does not change the result
	}
	if signalErr != nil {
		return 0, signalErr
	}
	if result.exitCode == 0 {
		output.writeResultLine(result.resultLine)
	}
	return result.exitCode, nil
}

func describeResult(result attemptResult, isSignaled, isPastDeadline bool) string {
	switch {
	case isSignaled:
		return "stopped by a signal"
	case result.exitCode != 0:
		return "failed: " + result.failureReason
	case isPastDeadline:
		return "lifecycle deadline reached"
	}
	return "succeeded"
}

// runAttempts runs workload until policy or ctx ends the lifecycle, and returns the result that determines the exit code.
func runAttempts(ctx context.Context, workload Workload, restarts *restartState, policy desired.Lifecycle, output *Output) (attemptResult, error) {
	var previousResult *attemptResult
	for {
		result, err := workload.runAttempt(ctx)
		switch {
		case result == canceledBeforeStart && previousResult != nil:
			return *previousResult, err
		case err != nil || result.stoppedExternally || result.canceled:
			return result, err
		case result.exitCode == 0 && !policy.Repeat:
			return result, nil
		case result.exitCode == 0:
			restarts.ConsecutiveFailures = 0
			output.logf("succeeded; repeating in %s", policy.RestartDelay(0))
		case restarts.ConsecutiveFailures >= int(policy.MaxRestarts):
			if policy.MaxRestarts > 0 {
				result.failureReason += fmt.Sprintf("; max_restarts (%d) reached", policy.MaxRestarts)
			}
			return result, nil
		default:
			restarts.ConsecutiveFailures++
			restartLabel := fmt.Sprint(restarts.ConsecutiveFailures)
			if policy.MaxRestarts != desired.Unlimited {
				restartLabel += fmt.Sprintf(" of %d", policy.MaxRestarts)
			}
			output.logf("failed: %s; restart %s in %s", result.failureReason, restartLabel, policy.RestartDelay(restarts.ConsecutiveFailures))
		}
		if err := workload.waitForRestart(ctx, policy.RestartDelay(restarts.ConsecutiveFailures)); err != nil || ctx.Err() != nil {
			return result, err
		}
		previousResult = &result
	}
}
