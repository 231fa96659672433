package alerts

import (
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// inbox buffers the service's callbacks for the evaluator, so that a pass never waits for alerting.
type inbox struct {
	updated chan struct{} // capacity 1

	mu        sync.Mutex
	isEnabled bool // the configuration has an `alerts` section
	pending   evaluationInput
}

// evaluationInput is what the service has reported since the previous evaluation.
type evaluationInput struct {
	configErr    error             // of the latest load, even if that load preceded the previous evaluation
	fetchErr     error             // set while the git repository cannot be fetched
	mergedReport *reconcile.Report // nil if no pass has completed
	reverts      []revertEvent
}

func newInbox() *inbox { return &inbox{updated: make(chan struct{}, 1)} }

func (b *inbox) signalUpdate() {
	select {
	case b.updated <- struct{}{}:
	default:
	}
}

func (b *inbox) takeInput() evaluationInput {
	b.mu.Lock()
	defer b.mu.Unlock()
	input := b.pending
	b.pending = evaluationInput{configErr: input.configErr, fetchErr: input.fetchErr}
	return input
}

// OnConfigLoaded implements service.Observer.
func (m *Manager) OnConfigLoaded(state *desired.State, err error) {
	m.inbox.mu.Lock()
	defer m.inbox.mu.Unlock()
	m.inbox.isEnabled = state.Alerts != nil
	m.inbox.pending.configErr = err
	m.inbox.signalUpdate()
}

// OnFetchStatusChange implements service.Service.OnFetchStatusChange.
func (m *Manager) OnFetchStatusChange(err error) {
	m.inbox.mu.Lock()
	defer m.inbox.mu.Unlock()
	m.inbox.pending.fetchErr = err
	m.inbox.signalUpdate()
}

// OnPassCompleted implements service.Observer.
func (m *Manager) OnPassCompleted(passReport, mergedReport *reconcile.Report, _ time.Duration) {
	m.inbox.mu.Lock()
	defer m.inbox.mu.Unlock()
	if !m.inbox.isEnabled {
		return
	}
	m.inbox.pending.reverts = append(m.inbox.pending.reverts, buildRevertEvents(passReport)...)
	m.inbox.pending.mergedReport = mergedReport
	m.inbox.signalUpdate()
}
