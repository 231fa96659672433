package reconcile

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Engine runs reconciliation passes, one at a time.
type Engine struct {
	Handlers []Handler
	// DryRun engines have no Writers, and report the plan without applying it.
	DryRun bool
	// Actor names this process in the history.
	Actor string
	// Capacity is nil unless counts follow the demand, or slots follow allocations.
	Capacity CapacityReader
	// Coordinator is shared by the engines that run passes concurrently. It is nil if there is only one.
	Coordinator *Coordinator
	// AuditLog, Review and OnProgress may be nil.
	AuditLog AuditLog
	// Review receives each plan before it is applied. If it returns an error, nothing is written.
	Review     func(Plan) error
	OnProgress func(activity string)
	// Now is the wall clock of Converge. If it is nil, that is time.Now.
	Now func() time.Time
}

// RunOnce observes the objects in scope, computes a plan and, unless it is a dry run, applies it under the apply lock.
func (e *Engine) RunOnce(ctx context.Context, state *desired.State, scope Scope, options Options) *Report {
	e = e.withCoordinator()
	reserved := e.Coordinator.beginPass()
	defer reserved.endPass()
	observed, plan := e.observeAndPlan(ctx, state, scope, options, reserved)
	if e.DryRun {
		return plan.DryRunReport()
	}
	// The locks are taken only now, so that a pass without writes neither writes nor waits.
	servers := plan.listServersToWrite(observed)
	locks := e.acquireLocks(ctx, state, servers)
	if e.isObservationStale(state, observed, servers, locks) {
		if len(servers) < len(observed.Records) {
			locks.release()
			locks = e.acquireLocks(ctx, state, slices.Collect(maps.Keys(observed.Records)))
		}
		observed, plan = e.observeAndPlan(locks.ctx, state, observed.Scope, options, reserved)
	}
	observed.lockErrors = locks.errs
	appliesOnlyHolds := len(plan.PendingHolds) > 0 && plan.Refusal == ""
	report := e.Apply(locks.ctx, state, observed, plan)
	if locks.ctx.Err() != nil && ctx.Err() == nil {
		report.Errors = append(report.Errors, PassError{Message: context.Cause(locks.ctx).Error()})
	}
	locks.release()
	if !appliesOnlyHolds {
		return report
	}
	// That pass wrote only holds, which may have paused or resumed DAGs. The objects need a new one.
	reserved.endPass()
	holdErrors := report.Errors
	options.SkipPendingHolds = true
	report = e.RunOnce(ctx, state, scope, options)
	report.Errors = append(report.Errors, holdErrors...)
	return report
}

// withCoordinator returns e, or a copy with a Coordinator of its own.
func (e *Engine) withCoordinator() *Engine {
	if e.Coordinator != nil {
		return e
	}
	engine := *e
	engine.Coordinator = NewCoordinator()
	return &engine
}

// observeAndPlan omits from the plan the objects that a concurrent pass writes.
func (e *Engine) observeAndPlan(ctx context.Context, state *desired.State, scope Scope, options Options, reserved *reservation) (Observation, Plan) {
	observed := e.Observe(ctx, state, scope, options)
	plan := ComputePlan(state, observed, options)
	for !e.DryRun {
		skipped := reserved.reserveObjects(plan.ListWrittenIDs())
		maps.Copy(skipped, options.skipped)
		if len(skipped) == len(options.skipped) {
			break
		}
		options.skipped = skipped
		plan = ComputePlan(state, observed, options)
	}
	if e.Review != nil && plan.Refusal == "" {
		if err := e.Review(plan); err != nil {
			plan.Refusal = err.Error()
		}
	}
	return observed, plan
}

func (e *Engine) findHandler(kind resource.Kind) Handler {
	return e.Handlers[slices.IndexFunc(e.Handlers, func(h Handler) bool { return h.Kind == kind })]
}

func (e *Engine) reportProgress(activity string) {
	if e.OnProgress != nil {
		e.OnProgress(activity)
	}
}
