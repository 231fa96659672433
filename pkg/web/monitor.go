// Package web exposes a running service over HTTP: health checks, metrics, a JSON
// status and a read-only status page, all derived from the reports of its passes.
package web

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
)

const maxRecentWrites = 100

// Monitor records the events of the service of one environment, and serves its status over HTTP.
type Monitor struct {
	// Registry is served at /metrics. Other packages may register collectors with it.
	Registry *prometheus.Registry

	version string
	metrics passMetrics
	history capacityHistory
	// overviewName is the name of the environment in an Overview, or "" if the Monitor is served alone.
	overviewName string

	mu       sync.Mutex
	snapshot serviceSnapshot
}

// serviceSnapshot is the status of the service at one time. The values that it
// points to are replaced and never mutated, so a slow HTTP client cannot block a pass.
type serviceSnapshot struct {
	role           report.Role
	roleReason     string
	state          *desired.State
	configLoadedAt time.Time
	configErr      error // the error of the last reload
	fetchErr       error // set while the git repository cannot be fetched
	mergedReport   *reconcile.Report
	lastPassAt     time.Time      // zero until the first pass completes
	recentWrites   []appliedWrite // newest first
}

// appliedWrite is an applied change with the time of its pass.
type appliedWrite struct {
	At time.Time `json:"at"`
	reconcile.Change
}

// New returns a Monitor with the role RoleStarting.
func New(version string) *Monitor {
	monitor := &Monitor{
		version:  version,
		snapshot: serviceSnapshot{role: report.RoleStarting, state: &desired.State{}, mergedReport: &reconcile.Report{}},
	}
	monitor.registerMetrics()
	return monitor
}

// OnConfigLoaded implements service.Observer.
func (m *Monitor) OnConfigLoaded(state *desired.State, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.snapshot.state = state
	m.snapshot.configErr = err
	if err == nil {
		m.snapshot.configLoadedAt = time.Now()
	}
}

// OnFetchStatusChange implements service.Service.OnFetchStatusChange.
func (m *Monitor) OnFetchStatusChange(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.snapshot.fetchErr = err
}

// OnPassCompleted implements service.Observer.
func (m *Monitor) OnPassCompleted(passReport, mergedReport *reconcile.Report, duration time.Duration) {
	m.metrics.recordPass(passReport, duration)
	var writes []appliedWrite
	for _, change := range passReport.Changes {
		if isEffectiveWrite(change) && len(writes) < maxRecentWrites {
			writes = append(writes, appliedWrite{At: passReport.Time, Change: redactChange(change)})
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(writes) > 0 {
		m.snapshot.recentWrites = slices.Concat(writes, takeFirst(m.snapshot.recentWrites, maxRecentWrites-len(writes)))
	}
	// A standby receives only the report of a pass that was canceled when the leader lock was lost.
	if m.snapshot.role != report.RoleStandby {
		m.snapshot.mergedReport = mergedReport
		m.snapshot.lastPassAt = time.Now()
		m.history.recordReport(mergedReport, m.snapshot.lastPassAt)
	}
}

// OnRoleChange records a new role. A standby reads no server, so its report would become stale and is discarded.
func (m *Monitor) OnRoleChange(role report.Role, reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.snapshot.role = role
	m.snapshot.roleReason = reason
	if role == report.RoleStandby {
		m.snapshot.mergedReport = &reconcile.Report{}
		m.snapshot.lastPassAt = time.Time{}
		m.history.clearSeries()
	}
}

func (m *Monitor) getSnapshot() serviceSnapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.snapshot
}

// isReady does not depend on the health of the servers, because the status page must be reachable during an outage.
// A standby is ready; otherwise a rolling update would never complete.
func (s serviceSnapshot) isReady() bool {
	return s.role == report.RoleStandby || !s.lastPassAt.IsZero()
}

func (s serviceSnapshot) listActiveHolds() []reconcile.Hold {
	return slices.DeleteFunc(slices.Clone(s.mergedReport.Holds), func(hold reconcile.Hold) bool { return time.Until(hold.Until) <= 0 })
}

func takeFirst[T any](items []T, maxCount int) []T { return items[:min(maxCount, len(items))] }
