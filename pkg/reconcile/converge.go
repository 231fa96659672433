package reconcile

import (
	"context"
	"fmt"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

// pollBackoff is the delay between the passes of Converge.
var pollBackoff = backoff.Policy{Initial: 100 * time.Millisecond, Max: time.Second}

// Converge runs one pass, and then polls the pending objects until none is left or
// timeout has elapsed. The report includes the writes of all passes.
func (e *Engine) Converge(ctx context.Context, state *desired.State, options Options, timeout time.Duration) *Report {
	options.Resend = NewScope(AllObjects)
	report := e.RunOnce(ctx, state.At(e.readClock()), e.resolveScope(ctx, state, options), options)
	if e.DryRun || report.IsRefused {
		return report
	}
	options.Resend = nil
	options.Retry = nil
	options.Force = nil
	poller := *e
	poller.OnProgress = nil
	deadline := time.Now().Add(timeout)
	// Even with no timeout, an object that was just written is polled once.
	pending := report.SelectIDs(func(c *Change) bool { return c.Requeue && (c.Applied || timeout > 0) })
	for pollCount := 0; len(pending) > 0; pollCount++ {
		e.reportProgress("waiting for " + summarizeIDs(pending))
		if !backoff.Sleep(ctx, min(pollBackoff.Delay(pollCount), time.Until(deadline))) {
			break
		}
		scope := newPollScope(state, pending)
		options.Previous = report
		polled := poller.RunOnce(ctx, state.At(e.readClock()), scope, options)
		if ctx.Err() != nil {
			break
		}
		polled.retainWrites(report)
		if superseded := polled.SelectIDs(func(c *Change) bool { return c.State == StateSuperseded }); len(superseded) > 0 {
			polled.Errors = append(polled.Errors, PassError{Message: fmt.Sprintf("a newer configuration was applied while waiting for %s", superseded[0])})
		}
		report = report.Merge(polled, scope)
		if !time.Now().Before(deadline) {
			break
		}
		pending = report.SelectIDs(func(c *Change) bool { return c.Requeue })
	}
	return report
}

func (e *Engine) readClock() time.Time {
	if e.Now == nil {
		return time.Now()
	}
	return e.Now()
}

// retainWrites restores in r the writes that an earlier pass applied, with the current state and health.
func (r *Report) retainWrites(earlier *Report) {
	for i, current := range r.Changes {
		change, _ := earlier.Find(current.ID)
		if !change.Applied {
			continue
		}
		change.Capacity = mergeCapacity(change, current)
		change.State = current.State
		change.Reason = current.Reason
		change.Health = current.Health
		change.Requeue = current.Requeue
		r.Changes[i] = change
	}
}
