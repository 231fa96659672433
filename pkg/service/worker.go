package service

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/transport"
)

const (
	// shutdownGracePeriod is how long the running passes may continue after a stop or a reload.
	shutdownGracePeriod = 5 * time.Second
	// maxPriorityObjectCount is the number of objects of one kind above which their pass is bulk work.
	maxPriorityObjectCount = 50
)

// worker runs the passes of one revision. It dispatches each key of queue to one of
// two lanes, which run concurrently, so that a repair never waits for a pass over many objects.
type worker struct {
	service        *Service
	revision       *revision
	queue          *reconcile.Queue
	priority, bulk lane
	// onStop is context.AfterFunc for the context of run.
	onStop func(callback func()) (unregister func() bool)

	// mu guards the remaining fields, and serialises the calls of the observers.
	mu      sync.Mutex
	history *reconcileHistory
	// unordered has the objects whose declarations are new in this revision. They must not be
	// written until its first pass has ordered it against other configurations, and then it is nil.
	unordered         reconcile.Scope
	fullPassStartedAt time.Time
	runningPasses     []*runningPass // in the order of their starts
}

// lane runs one pass at a time.
type lane struct {
	engine reconcile.Engine
	queue  *reconcile.Queue
}

func newWorker(service *Service, current *revision, history *reconcileHistory) *worker {
	w := &worker{
		service: service, revision: current, history: history, queue: reconcile.NewQueue(),
		priority:          lane{engine: *current.runtime.Engine, queue: reconcile.NewQueue()},
		bulk:              lane{engine: *current.runtime.BulkEngine, queue: reconcile.NewQueue()},
		unordered:         reconcile.NewScope(current.state.ListChangedKeys(history.state)...),
		fullPassStartedAt: history.lastFullPassAt,
	}
	w.priority.engine.Coordinator = reconcile.NewCoordinator()
	w.bulk.engine.Coordinator = w.priority.engine.Coordinator
	return w
}

// run processes the queue until ctx is canceled, which gives the passes that are writing
// shutdownGracePeriod to finish. Canceling termCtx aborts them immediately.
func (w *worker) run(ctx, termCtx context.Context) {
	passCtx, abortPasses := context.WithCancel(termCtx)
	defer abortPasses()
	context.AfterFunc(ctx, func() {
		w.queue.ShutDown()
		w.priority.queue.ShutDown()
		w.bulk.queue.ShutDown()
		time.AfterFunc(shutdownGracePeriod, abortPasses)
	})
	if w.revision.needsFullPass {
		w.history.resendUnwatchedKinds()
	}
	w.onStop = func(callback func()) func() bool { return context.AfterFunc(ctx, callback) }
	firstScope := w.selectFirstScope()
	defer w.saveQueuedKeys()
	var running sync.WaitGroup
	defer running.Wait()
	for _, task := range w.revision.runtime.Tasks {
		running.Go(func() { task(ctx, w.queue.Add) })
	}
	running.Go(func() { w.runLane(passCtx, &w.priority, &w.bulk) })
	running.Go(func() {
		bulkCtx := transport.WithBackgroundPriority(passCtx)
		w.runPass(bulkCtx, &w.bulk, &w.priority, firstScope)
		if w.revision.runtime.ResyncEngine != nil && ctx.Err() == nil {
			running.Go(func() { w.runResyncs(transport.WithBackgroundPriority(ctx)) })
		}
		w.runLane(bulkCtx, &w.bulk, &w.priority)
	})
	for scope := range w.queue.Batches() {
		w.mu.Lock()
		w.dispatchKeys(scope)
		w.mu.Unlock()
	}
}

// saveQueuedKeys leaves the keys that no pass has taken to the next worker.
func (w *worker) saveQueuedKeys() {
	w.history.queuedKeys = w.queue.TakeRemaining()
	maps.Copy(w.history.queuedKeys, w.priority.queue.TakeRemaining())
	maps.Copy(w.history.queuedKeys, w.bulk.queue.TakeRemaining())
}

func (w *worker) runLane(ctx context.Context, own, other *lane) {
	for scope := range own.queue.Batches() {
		w.runPass(ctx, own, other, scope)
	}
}

// selectFirstScope returns the objects on which the reload can have an effect: those whose declarations
// changed, and those that were not converged. Only a full pass clears an error or a warning.
func (w *worker) selectFirstScope() reconcile.Scope {
	merged := w.history.mergedReport
	if merged == nil || w.revision.needsFullPass || len(merged.Errors) > 0 || len(merged.Warnings) > 0 {
		return reconcile.NewScope(reconcile.AllObjects)
	}
	scope := reconcile.NewScope(merged.SelectIDs(func(c *reconcile.Change) bool {
		return c.State != reconcile.StateInSync && c.State != reconcile.StateKept
	})...)
	maps.Copy(scope, w.unordered)
	maps.Copy(scope, w.history.queuedKeys)
	return scope
}

// dispatchKeys requires mu.
func (w *worker) dispatchKeys(scope reconcile.Scope) {
	objectCounts := map[resource.Kind]int{}
	for key := range scope {
		objectCounts[key.Kind]++
		if key.Name == "" && w.history.mergedReport != nil {
			objectCounts[key.Kind] += len(w.history.mergedReport.SelectIDs(func(c *reconcile.Change) bool { return c.ID.Kind == key.Kind }))
		}
	}
	var priorityKeys, bulkKeys []resource.ID
	for key := range scope {
		if key == reconcile.AllObjects || objectCounts[key.Kind] > maxPriorityObjectCount || w.unordered.Overlaps(key) {
			bulkKeys = append(bulkKeys, key)
		} else {
			priorityKeys = append(priorityKeys, key)
		}
	}
	w.priority.queue.AddAll(priorityKeys)
	w.bulk.queue.AddAll(bulkKeys)
}

func (w *worker) pruneAllowedAt() time.Time { return w.revision.loadedAt.Add(reconcile.PruneDelay) }
