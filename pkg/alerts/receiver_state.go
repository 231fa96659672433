package alerts

import (
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

const dropLogInterval = time.Minute

// receiverState is the delivery state of one receiver. It persists across reloads, because a request may still be
// in flight.
type receiverState struct {
	// workerMu is held by the receiver's deliveryWorker, so that the next worker waits for the in-flight request.
	workerMu       sync.Mutex
	isFailing      atomic.Bool
	dropLogLimiter rate.Sometimes
}

// receiverStates holds the receiverState of every receiver that has been used.
type receiverStates struct {
	log     *zap.Logger
	metrics *metrics

	mu     sync.Mutex
	byName map[string]*receiverState
}

func (r *receiverStates) getOrCreate(name string) *receiverState {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName[name] == nil {
		r.byName[name] = &receiverState{dropLogLimiter: rate.Sometimes{Interval: dropLogInterval}}
	}
	return r.byName[name]
}

// recordDrops counts and logs events that will never be delivered to a receiver.
func (r *receiverStates) recordDrops(name string, eventCount int, reason string) {
	r.metrics.droppedEvents.WithLabelValues(name).Add(float64(eventCount))
	r.getOrCreate(name).dropLogLimiter.Do(func() {
		r.log.Error("dropping alerts", zap.String("receiver", name), zap.String("reason", reason))
	})
}
