package alerts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/alerts/receivers"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	maxRetryDelay = time.Minute
	// pollsPerResend is the interval at which firing alerts are resent, in units of Config.PollInterval.
	pollsPerResend = 20
	// resolutionResendPeriod is how long Alertmanager expects a resolution to be resent, in case it restarts
	// before it has sent the notification.
	resolutionResendPeriod = 5 * time.Minute
)

// deliveryWorker delivers one receiver's queue in order.
type deliveryWorker struct {
	receiver       *desired.Receiver
	retryPolicy    backoff.Policy
	resendInterval time.Duration
	log            *zap.Logger
	errorLog       errorLogger
	metrics        *metrics
	state          *sharedState
	receiverStates *receiverStates

	// recentResolutions is keyed by model.Event.Key. It is empty unless the receiver needs resends.
	recentResolutions map[string]deliveredEvent
}

type deliveredEvent struct {
	event       model.Event
	deliveredAt time.Time
}

func (m *Manager) newDeliveryWorker(config Config, receiver *desired.Receiver) *deliveryWorker {
	log := m.log.With(zap.String("receiver", receiver.Name))
	return &deliveryWorker{
		receiver:       receiver,
		retryPolicy:    backoff.Policy{Initial: config.PollInterval / 3, Max: maxRetryDelay},
		resendInterval: pollsPerResend * config.PollInterval,
		log:            log,
		errorLog:       errorLogger{log: log, failureMessage: "alert delivery failed", recoveryMessage: "alert delivery recovered"},
		metrics:        m.metrics,
		state:          m.state,
		receiverStates: m.receiverStates,

		recentResolutions: map[string]deliveredEvent{},
	}
}

// runDeliveryLoop sends queued events until ctx is canceled.
func (w *deliveryWorker) runDeliveryLoop(ctx context.Context) {
	receiverState := w.receiverStates.getOrCreate(w.receiver.Name)
	receiverState.workerMu.Lock()
	defer receiverState.workerMu.Unlock()
	w.metrics.initReceiverSeries(w.receiver.Name)
	if err := receivers.CheckSecrets(w.receiver); err != nil {
		w.recordAttempt(err)
		return
	}
	var resendTicks <-chan time.Time
	if receivers.NeedsResend(w.receiver) {
		resendTicks = time.Tick(w.resendInterval)
		w.resendAlerts(ctx)
	}
	limiter := receivers.NewRateLimiter(w.receiver)
	failureCount := 0
	for ctx.Err() == nil {
		event, stateChanged := w.peekQueue()
		if event == nil {
			select {
			case <-ctx.Done():
			case <-stateChanged:
			case <-resendTicks:
				w.resendAlerts(ctx)
			}
			continue
		}
		if limiter.Wait(ctx) != nil {
			return
		}
		shouldRetry, rejection := w.deliverEvent(ctx, *event)
		if rejection.NeedsNewConfig {
			return // a reload starts a new worker
		}
		if !shouldRetry {
			failureCount = 0
			continue
		}
		failureCount++
		backoff.Sleep(ctx, max(w.retryPolicy.Delay(failureCount), rejection.RetryAfter))
	}
}

// peekQueue returns the first queued event or, if the queue is empty, a channel that is closed at the next state change.
func (w *deliveryWorker) peekQueue() (*model.Event, <-chan struct{}) {
	w.state.mu.Lock()
	defer w.state.mu.Unlock()
	if queue := w.state.persistent.Queues[w.receiver.Name]; len(queue) > 0 {
		return new(queue[0].Event), nil
	}
	return nil, w.state.changed
}

// deliverEvent sends event once, and dequeues it unless the error is transient.
func (w *deliveryWorker) deliverEvent(ctx context.Context, event model.Event) (shouldRetry bool, rejection receivers.RejectionError) {
	// A canceled request may have been received, and would then be sent twice.
	err := receivers.Send(context.WithoutCancel(ctx), w.receiver, event)
	w.recordAttempt(err)
	rejection, _ = errors.AsType[receivers.RejectionError](err)
	if err != nil && !rejection.IsPermanent {
		return true, rejection
	}
	delete(w.recentResolutions, event.Key)
	if err == nil && event.Status == model.StatusResolved && receivers.NeedsResend(w.receiver) {
		w.recentResolutions[event.Key] = deliveredEvent{event: event, deliveredAt: time.Now()}
	}
	w.state.mu.Lock()
	defer w.state.mu.Unlock()
	if err == nil {
		w.metrics.sentEvents.WithLabelValues(w.receiver.Name).Inc()
		w.log.Info("sent an alert", zap.String("event", string(event.Type)), zap.String("summary", event.FormatTitle()))
	} else {
		w.receiverStates.recordDrops(w.receiver.Name, 1, fmt.Sprintf("event %s was rejected permanently: %v", event.ID, err))
	}
	w.state.persistent.removeEvents(w.receiver.Name, func(queued queuedEvent) bool { return queued.ID == event.ID })
	w.state.recordChangeLocked()
	return false, rejection
}

// resendAlerts prevents the receiver from expiring the alerts that were delivered to it, and from losing their
// resolutions.
func (w *deliveryWorker) resendAlerts(ctx context.Context) {
	maps.DeleteFunc(w.recentResolutions, func(_ string, resolution deliveredEvent) bool {
		return time.Since(resolution.deliveredAt) > resolutionResendPeriod
	})
	var events []model.Event
	for _, resolution := range w.recentResolutions {
		events = append(events, resolution.event)
	}
	w.state.mu.Lock()
	for _, alert := range w.state.persistent.FiringAlerts {
		if slices.Contains(alert.NotifiedReceivers, w.receiver.Name) {
			events = append(events, alert.Event)
		}
	}
	w.state.mu.Unlock()
	if len(events) == 0 {
		return
	}
	err := receivers.Resend(ctx, w.receiver, events)
	if ctx.Err() == nil {
		w.recordAttempt(err)
	}
}

func (w *deliveryWorker) recordAttempt(err error) {
	w.errorLog.logResult(err)
	if err != nil {
		w.metrics.sendFailures.WithLabelValues(w.receiver.Name).Inc()
	}
	w.receiverStates.getOrCreate(w.receiver.Name).isFailing.Store(err != nil)
}
