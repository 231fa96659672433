// Package capacity reads the demand and the allocations that package autoscale decides on.
package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/autoscale"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// JobReader reads the task groups and allocations of a Nomad job.
type JobReader interface {
	ReadAllocations(context.Context, *desired.Job) autoscale.Job
}

// Reader implements reconcile.CapacityReader. It is safe for concurrent use.
type Reader struct {
	airflow    *airflow.Client
	jobs       JobReader
	history    *History
	pausedLoad *pausedLoad
}

var _ reconcile.CapacityReader = (*Reader)(nil)

// NewReader returns a Reader that adds each demand that it reads to history. history is nil unless the process is a service.
func NewReader(client *airflow.Client, jobs JobReader, history *History) *Reader {
	return &Reader{airflow: client, jobs: jobs, history: history, pausedLoad: &pausedLoad{client: client, scansByPool: map[string]scan{}}}
}

// ReadUnit reads both servers concurrently. It sends three requests to Nomad, and one to Airflow for each pool and queue.
func (r *Reader) ReadUnit(ctx context.Context, unit autoscale.Unit) autoscale.Observation {
	observed := autoscale.Observation{Unit: unit, Pools: map[string]autoscale.Pool{}, Demands: map[string]autoscale.Demand{}}
	var job autoscale.Job
	var jobRead sync.WaitGroup
	jobRead.Go(func() { job = r.jobs.ReadAllocations(ctx, unit.Job) })
	for _, name := range unit.ListPools() {
		observed.Pools[name] = r.readPool(ctx, name, unit.FollowsPool(name))
	}
	for group, settings := range unit.Groups {
		observed.Demands[group] = r.readDemand(ctx, settings.Source(), observed)
	}
	jobRead.Wait()
	observed.Job = job
	if r.history != nil {
		r.history.addSamples(observed)
	}
	return observed
}

func (r *Reader) readPool(ctx context.Context, name string, isDemandSource bool) autoscale.Pool {
	version, err := r.airflow.GetVersion(ctx)
	if err != nil {
		return autoscale.Pool{Err: err}
	}
	live, err := r.airflow.GetPool(ctx, name)
	if err != nil && !errors.Is(err, airflow.ErrNotFound) {
		return autoscale.Pool{Err: err}
	}
	pool := autoscale.Pool{Exists: err == nil, Slots: live.Slots, MinSlots: version.MinPoolSlots(), OccupiedSlots: live.OccupiedSlots(), WaitingSlots: live.Scheduled}
	switch {
	case !isDemandSource:
	case !version.ReportsScheduledSlots:
		pool.DemandErr = fmt.Errorf("read the demand for pool %q: that requires Airflow 2.6; the server is %s", name, version)
	default:
		pausedSlots, err := r.pausedLoad.countSlots(ctx, name, live.Scheduled)
		pool.WaitingSlots -= pausedSlots
		pool.DemandErr = err
	}
	return pool
}

func (r *Reader) readDemand(ctx context.Context, source desired.DemandSource, observed autoscale.Observation) autoscale.Demand {
	if source.Queue != "" {
		taskCount, err := r.airflow.CountTasks(ctx, newActiveTaskFilter(source))
		return autoscale.Demand{Amount: taskCount, Err: err}
	}
	pool := observed.Pools[source.Pool]
	switch {
	case pool.Err != nil || pool.DemandErr != nil:
		return autoscale.Demand{Err: cmp.Or(pool.Err, pool.DemandErr)}
	case !pool.Exists && !slices.Contains(observed.Unit.IDs, resource.KindPool.ID(source.Pool)):
		return autoscale.Demand{Err: fmt.Errorf("read the demand: pool %q neither exists nor is declared", source.Pool)}
	}
	return autoscale.Demand{Amount: pool.OccupiedSlots + pool.WaitingSlots}
}

// ReadTasks adds the task lists that the decisions about observed need.
func (r *Reader) ReadTasks(ctx context.Context, observed autoscale.Observation) {
	for group, settings := range observed.Unit.Groups {
		if observed.DecideCount(group).NeedsTasks {
			demand := observed.Demands[group]
			demand.Tasks = r.listTasks(ctx, settings.Source())
			observed.Demands[group] = demand
		}
	}
}

func (r *Reader) listTasks(ctx context.Context, source desired.DemandSource) *autoscale.TaskList {
	// One listing has both states, so that a task which starts during the read is not missed.
	instances, err := r.airflow.ListTasks(ctx, newActiveTaskFilter(source))
	tasks := &autoscale.TaskList{Err: err}
	for _, instance := range instances {
		if instance.State == airflow.StateRunning {
			tasks.Hostnames = append(tasks.Hostnames, instance.Hostname)
		} else {
			tasks.QueuedCount++ // its hostname is empty, or that of an earlier try
		}
	}
	return tasks
}

func newActiveTaskFilter(source desired.DemandSource) airflow.TaskFilter {
	return airflow.TaskFilter{Pool: source.Pool, Queue: source.Queue, States: []string{airflow.StateQueued, airflow.StateRunning}}
}
