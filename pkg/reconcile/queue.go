package reconcile

import (
	"iter"
	"maps"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/damper-ctl/damper/pkg/resource"
)

const (
	initialRetryDelay = 500 * time.Millisecond
	maxRetryDelay     = 30 * time.Second
)

// Queue is the work queue of a service. Its keys are IDs, whole kinds or AllObjects, and are deduplicated.
type Queue struct {
	workqueue.TypedRateLimitingInterface[resource.ID]

	// mu makes AddAll atomic, and guards remaining.
	mu        sync.Mutex
	remaining Scope // the keys that were queued at or after the shutdown
}

// NewQueue returns an empty queue, whose retries back off exponentially.
func NewQueue() *Queue {
	rateLimiter := workqueue.NewTypedItemExponentialFailureRateLimiter[resource.ID](initialRetryDelay, maxRetryDelay)
	return &Queue{TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(rateLimiter), remaining: Scope{}}
}

// Add queues one key.
func (q *Queue) Add(key resource.ID) { q.AddAll([]resource.ID{key}) }

// AddAll queues keys so that they are in the same batch.
func (q *Queue) AddAll(keys []resource.ID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, key := range keys {
		q.TypedRateLimitingInterface.Add(key)
		if q.ShuttingDown() {
			q.remaining[key] = true
		}
	}
}

// Batches waits for a key, and then yields all that are ready, so that bulk writes and
// guards see all of them together. It ends once the queue is shut down. Only one goroutine may use it.
func (q *Queue) Batches() iter.Seq[Scope] {
	return func(yield func(Scope) bool) {
		for {
			scope, isOpen := q.takeBatch()
			if !isOpen || !yield(scope) {
				return
			}
		}
	}
}

func (q *Queue) takeBatch() (scope Scope, isOpen bool) {
	scope = Scope{}
	q.takeKey(scope)
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.Len() > 0 {
		q.takeKey(scope)
	}
	if q.ShuttingDown() {
		maps.Copy(q.remaining, scope)
		return nil, false
	}
	return scope, true
}

// takeKey calls Done immediately, so that a key added during the pass triggers another pass.
func (q *Queue) takeKey(scope Scope) {
	if key, isShutDown := q.Get(); !isShutDown {
		q.Done(key)
		scope[key] = true
	}
}

// TakeRemaining returns the keys that no batch had. The queue must be shut down, and no longer in use. Delayed keys are lost.
func (q *Queue) TakeRemaining() Scope {
	q.takeBatch()
	return q.remaining
}
