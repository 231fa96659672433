// Package alerts notifies receivers of the runs of DAGs tagged P1 to P5, and of conditions that the controller
// detects.
//
// The receivers' queues and the cursors into Airflow are stored in one record, so an event that a crash removes
// from a queue is read from Airflow again.
package alerts

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

// defaultPollInterval keeps an idle service under 2 requests a second.
const defaultPollInterval = 3500 * time.Millisecond

// Config is the input of one Run. The service builds a new one at each reload.
type Config struct {
	State *desired.State
	Only  resource.Selector
	// Airflow is nil if the configuration does not use Airflow.
	Airflow *airflow.Client
	// Store persists the alert state in a record of at most MaxRecordBytes. If it is nil, the state is kept in memory only.
	Store          store.Store
	MaxRecordBytes int
	// PollInterval is the delay between polls of Airflow. Zero selects the default.
	PollInterval time.Duration
}

// keyScope separates this controller's alert keys from the keys of other controllers that share a receiver.
func (c Config) keyScope() string {
	if owner := c.State.FullOwner(); owner != "" || c.Airflow == nil {
		return cmp.Or(owner, c.State.Env)
	}
	return c.Airflow.URL()
}

// buildControllerKeyScope also separates the environments without an owner that share
// one Airflow, so that the resolution of one does not close the incident of another.
func (c Config) buildControllerKeyScope() string {
	if c.State.Owner == "" && c.State.Env != "" && c.Airflow != nil {
		return c.keyScope() + " " + c.State.Env
	}
	return c.keyScope()
}

// WatchesRuns reports whether DAG runs must be polled: for a receiver or, if `alerts` is empty, only for the gauges.
func WatchesRuns(state *desired.State, only resource.Selector) bool {
	if state.Alerts == nil || !only.MatchesKind(resource.KindDAG) {
		return false
	}
	return len(state.Alerts) == 0 || hasSubscriber(state, slices.Concat(runEventTypes, taskEventTypes)...)
}

// Manager evaluates, stores and delivers alerts. It keeps its state across reloads, and implements service.Observer.
type Manager struct {
	log            *zap.Logger
	metrics        *metrics
	inbox          *inbox
	state          *sharedState
	lastSync       *syncState
	receiverStates *receiverStates

	activeConfig atomic.Pointer[Config] // nil outside Run
	draining     sync.WaitGroup         // the deliveries that are still in flight after Run returns
}

// New returns a Manager, and registers its metrics.
func New(registry prometheus.Registerer, log *zap.Logger) *Manager {
	counters := newMetrics(registry)
	manager := &Manager{
		log:            log,
		metrics:        counters,
		inbox:          newInbox(),
		state:          newSharedState(),
		lastSync:       &syncState{},
		receiverStates: &receiverStates{log: log, metrics: counters, byName: map[string]*receiverState{}},
	}
	registry.MustRegister(gaugeCollector{manager: manager})
	return manager
}

// Run polls, evaluates and delivers until ctx is canceled. It does not wait for in-flight deliveries; Close does.
func (m *Manager) Run(ctx context.Context, config Config) {
	config.PollInterval = cmp.Or(config.PollInterval, defaultPollInterval)
	startedAt := time.Now()
	stateStore := m.newStateStore(config)
	m.lastSync.latestStore.Store(stateStore)
	stateStore.loadState(ctx) // controller events are delivered even if loadState fails
	m.activeConfig.Store(&config)

	var deliveryWorkers sync.WaitGroup
	for _, receiver := range config.State.Alerts {
		worker := m.newDeliveryWorker(config, receiver)
		deliveryWorkers.Go(func() { worker.runDeliveryLoop(ctx) })
	}

	router := &router{config: config.State, state: m.state, receiverStates: m.receiverStates}
	tags := newTagCache(config.Airflow)
	evaluator := &evaluator{config: config, log: m.log, inbox: m.inbox, state: m.state, router: router, tags: tags}
	var workers sync.WaitGroup
	workers.Go(func() { evaluator.runEvaluationLoop(ctx) })
	workers.Go(func() { stateStore.runSaveLoop(ctx) })
	if WatchesRuns(config.State, config.Only) {
		poller := &runPoller{config: config, log: m.log, metrics: m.metrics, state: m.state, router: router, tags: tags, startedAt: startedAt}
		workers.Go(func() { poller.runPollLoop(ctx, stateStore.loaded) })
	}
	workers.Wait()

	m.activeConfig.Store(nil)
	m.metrics.pollPosition.Reset()
	stateStore.flushState(ctx) // save before the next leader reads the record
	m.draining.Go(func() {
		deliveryWorkers.Wait()
		m.lastSync.latestStore.Load().flushState(ctx)
	})
}

// Close waits for in-flight deliveries, so that the next start does not repeat them.
func (m *Manager) Close() { m.draining.Wait() }
