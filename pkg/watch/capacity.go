package watch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/autoscale"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	// The poll interval grows with the number of units between these bounds, which limits the load on Airflow.
	minCapacityPollInterval     = 500 * time.Millisecond
	maxCapacityPollInterval     = 2 * time.Second
	capacityPollIntervalPerUnit = 100 * time.Millisecond

	// capacityRefreshInterval is the minimum time between two passes over an object that has no new step.
	capacityRefreshInterval = 3 * time.Second
)

// CapacityWatcher polls the demand and the allocations. Airflow has no notification for a task that waits.
type CapacityWatcher struct {
	// Reader must be that of the engine, so that each poll is a sample of the scale-down window.
	Reader reconcile.CapacityReader
	State  *desired.State
	Only   resource.Selector
}

// unitPoller is the state of the polls of one unit.
type unitPoller struct {
	// mu is held during a poll, so that a slow unit skips polls and delays no other.
	mu           sync.Mutex
	lastEnqueued map[resource.ID]enqueuedSummary
}

type enqueuedSummary struct {
	summary autoscale.Summary
	at      time.Time
}

// Watch queues a job or a pool immediately when a new scaling step is due. It queues
// one at most every capacityRefreshInterval while a step remains due, or when its numbers change.
func (w CapacityWatcher) Watch(ctx context.Context, enqueue func(resource.ID)) {
	pollersByJob := map[resource.ID]*unitPoller{}
	var polls sync.WaitGroup
	defer polls.Wait()
	for interval := time.Duration(0); backoff.Sleep(ctx, interval); {
		units := slices.DeleteFunc(autoscale.ListUnits(w.State.At(time.Now())), func(unit autoscale.Unit) bool {
			return !slices.ContainsFunc(unit.IDs, w.Only.Matches)
		})
		for _, unit := range units {
			poller := pollersByJob[unit.JobID()]
			if poller == nil {
				poller = &unitPoller{lastEnqueued: map[resource.ID]enqueuedSummary{}}
				pollersByJob[unit.JobID()] = poller
			}
			if poller.mu.TryLock() {
				polls.Go(func() {
					defer poller.mu.Unlock()
					w.pollUnit(ctx, unit, poller, enqueue)
				})
			}
		}
		interval = min(max(time.Duration(len(units))*capacityPollIntervalPerUnit, minCapacityPollInterval), maxCapacityPollInterval)
	}
}

// pollUnit ignores read errors, which are part of the summaries. The pass that they cause reports them.
func (w CapacityWatcher) pollUnit(ctx context.Context, unit autoscale.Unit, poller *unitPoller, enqueue func(resource.ID)) {
	observed := w.Reader.ReadUnit(ctx, unit)
	for _, id := range unit.IDs {
		summary := observed.Summarize(id)
		last := poller.lastEnqueued[id]
		hasNewStep := summary.IsStepDue && summary.Step != last.summary.Step
		needsRefresh := summary.IsStepDue || summary.Status != last.summary.Status
		if w.Only.Matches(id) && (hasNewStep || needsRefresh && time.Since(last.at) >= capacityRefreshInterval) {
			poller.lastEnqueued[id] = enqueuedSummary{summary: summary, at: time.Now()}
			enqueue(id)
		}
	}
}
