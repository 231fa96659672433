// Package watch detects changes in Airflow and Nomad, and queues the affected objects for a reconcile.
package watch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/audit"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	// auditPollInterval, together with the DAG count and alert polls, keeps an idle service under 2 requests a second.
	auditPollInterval = 800 * time.Millisecond
	// permanentErrorPollInterval applies after a permanent error, such as a missing permission.
	permanentErrorPollInterval = 30 * time.Second
)

// AuditLogState is a service's position in one Airflow's audit log. It outlasts reloads,
// so that no event is lost between two configurations. Its zero value is ready to use.
type AuditLogState struct {
	readerMu   sync.Mutex // held during a poll; acquired before mu
	reader     auditReader
	visibility eventVisibility

	mu            sync.Mutex
	airflowURL    string // written under both mutexes, so either permits a read
	lastPollErr   error
	hidesEvents   bool
	scheduledKeys []scheduledKey
	resendKeys    reconcile.Scope
	// expectedWrites maps the service's own writes to the deadline for their audit events.
	expectedWrites map[resource.ID]time.Time
	holdCache      holdCache
}

// scheduledKey is a queue key with a due time.
type scheduledKey struct {
	key   resource.ID
	dueAt time.Time
	// needsResend is true if another account wrote the object, and may have changed a write-only value.
	needsResend bool
}

// AuditLogWatcher polls the audit log for one configuration.
type AuditLogWatcher struct {
	AuditLogState *AuditLogState
	Client        *airflow.Client
	Accounts      *audit.Accounts
	State         *desired.State
	Log           *zap.Logger
}

// Watch queues the objects that others write, until ctx is canceled.
func (w AuditLogWatcher) Watch(ctx context.Context, enqueue func(resource.ID)) {
	for {
		nextPollAt := time.Now().Add(auditPollInterval)
		if err := w.pollOnce(ctx); audit.IsPermanentError(err) {
			nextPollAt = time.Now().Add(permanentErrorPollInterval)
		}
		for _, key := range w.AuditLogState.takeDueKeys() {
			enqueue(key)
		}
		if !backoff.Sleep(ctx, time.Until(nextPollAt)) {
			return
		}
	}
}

func (s *AuditLogState) takeDueKeys() (keys []resource.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.scheduledKeys = slices.DeleteFunc(s.scheduledKeys, func(scheduled scheduledKey) bool {
		if now.Before(scheduled.dueAt) {
			return false
		}
		keys = append(keys, scheduled.key)
		if scheduled.needsResend {
			s.resendKeys[scheduled.key] = true
		}
		return true
	})
	return keys
}

// TakeResendKeys returns and clears the keys whose write-only values others may have changed.
// isComplete is false while the audit log is unavailable or hides events. The service calls it before each pass.
func (w AuditLogWatcher) TakeResendKeys(ctx context.Context, scope reconcile.Scope) (keys reconcile.Scope, isComplete bool) {
	state := w.AuditLogState
	state.mu.Lock()
	hasPolled := state.airflowURL == w.Client.URL()
	state.mu.Unlock()
	if !hasPolled { // every edit must be visible either to this pass or to a later poll
		_ = w.pollOnce(ctx)
	}
	state.mu.Lock()
	defer state.mu.Unlock()
	if scope.Contains(resource.KindVariable.ID("")) {
		// The pass lists the variables anyway, and a task can create a hold without an audit event.
		state.holdCache.needsRefresh = true
	}
	resendKeys := maps.Clone(state.resendKeys)
	clear(state.resendKeys)
	return resendKeys, state.isCompleteLocked()
}

// isCompleteLocked reports whether the last poll would have shown every edit. It requires mu.
func (s *AuditLogState) isCompleteLocked() bool { return s.lastPollErr == nil && !s.hidesEvents }

// pollOnce reads the new events and schedules their keys.
func (w AuditLogWatcher) pollOnce(ctx context.Context) error {
	state := w.AuditLogState
	state.readerMu.Lock()
	defer state.readerMu.Unlock()
	isNewServer := state.airflowURL != w.Client.URL()
	if isNewServer {
		state.reader = auditReader{}
		state.visibility = eventVisibility{}
	}
	events, hasGap, err := state.reader.readNewEvents(ctx, w.Client)
	if err != nil && ctx.Err() != nil {
		return err
	}
	if err == nil {
		state.visibility.update(ctx, w.Client, events)
		w.Accounts.ResolveOwnAccount(ctx)
	}
	w.Accounts.LearnFromEvents(events)

	state.mu.Lock()
	defer state.mu.Unlock()
	if isNewServer {
		state.airflowURL = w.Client.URL()
		state.resendKeys = reconcile.Scope{}
		state.holdCache = holdCache{}
	}
	switch {
	case err != nil && state.lastPollErr == nil:
		w.Log.Warn("audit log poll failed; drift is detected only by the periodic re-read", zap.Error(err))
	case err == nil && state.lastPollErr != nil:
		w.Log.Info("polling the Airflow audit log again")
		hasGap = true // the database may have been restored from a backup during the outage
	}
	state.lastPollErr = err
	switch {
	case state.visibility.isHidden && !state.hidesEvents:
		w.Log.Warn("audit log may be incomplete; edits and holds are detected only by the periodic re-read", zap.Error(audit.ErrEventsHidden))
	case !state.visibility.isHidden && state.hidesEvents:
		w.Log.Info("the Airflow audit log shows events of all kinds")
	}
	state.hidesEvents = state.visibility.isHidden
	if hasGap {
		state.scheduledKeys = append(state.scheduledKeys, scheduledKey{key: reconcile.AllObjects, needsResend: true})
		state.holdCache.Invalidate(0)
	}
	for _, event := range events {
		w.handleEventLocked(event)
	}
	maps.DeleteFunc(state.expectedWrites, func(_ resource.ID, deadline time.Time) bool { return time.Now().After(deadline) })
	return err
}
