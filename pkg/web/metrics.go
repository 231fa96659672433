package web

import (
	"math"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
)

// passMetrics accumulates the results of passes. No label contains an object name, so the number of series is fixed.
type passMetrics struct {
	writes        *prometheus.CounterVec
	writeFailures *prometheus.CounterVec
	driftRepairs  *prometheus.CounterVec
	passDuration  prometheus.Histogram
}

// newProcessRegistry returns the metrics that belong to no environment.
func newProcessRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

func (m *Monitor) registerMetrics() {
	m.Registry = prometheus.NewRegistry()
	m.Registry.MustRegister(gaugeCollector{monitor: m})
	factory := promauto.With(m.Registry)
	newCounterByKind := func(name, help string) *prometheus.CounterVec {
		counter := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"kind"})
		for _, kind := range resource.Kinds {
			counter.WithLabelValues(string(kind)) // start at 0: increase() ignores the first increment of an absent series
		}
		return counter
	}
	m.metrics = passMetrics{
		writes:        newCounterByKind("damper_writes_total", "Objects written, excluding precautionary resends of write-only values."),
		writeFailures: newCounterByKind("damper_write_failures_total", "Writes that failed or were rejected."),
		driftRepairs:  newCounterByKind("damper_drift_repairs_total", "Writes that reverted an edit made on a server."),
		passDuration: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "damper_pass_duration_seconds", Help: "Duration of reconcile passes.", Buckets: prometheus.ExponentialBuckets(0.025, 3, 9),
		}),
	}
}

func (m passMetrics) recordPass(passReport *reconcile.Report, duration time.Duration) {
	m.passDuration.Observe(duration.Seconds())
	for _, change := range passReport.Changes {
		kind := string(change.ID.Kind)
		switch {
		case isEffectiveWrite(change):
			m.writes.WithLabelValues(kind).Inc()
			if change.Cause == reconcile.CauseDrift {
				m.driftRepairs.WithLabelValues(kind).Inc()
			}
		case !change.Applied && change.Action != reconcile.ActionNone && change.State == reconcile.StateFailed:
			m.writeFailures.WithLabelValues(kind).Inc()
		}
	}
}

// gaugeCollector computes the gauges at each scrape, from the same snapshot as the status page.
type gaugeCollector struct{ monitor *Monitor }

// Describe sends no descriptor. That makes the collector unchecked, so Collect may omit the gauges that a standby has no data for.
func (gaugeCollector) Describe(chan<- *prometheus.Desc) {}

func (c gaugeCollector) Collect(metrics chan<- prometheus.Metric) {
	sendGauge := func(name, help string, value int64, labels prometheus.Labels) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, float64(value))
	}
	snapshot := c.monitor.getSnapshot()
	sendGauge("damper_info", "The running version, and the owner in its configuration.", 1, prometheus.Labels{"version": c.monitor.version, "owner": snapshot.state.FullOwner()})
	if revision := snapshot.state.Revision; revision.Commit != "" {
		labels := prometheus.Labels{"commit": revision.Commit, "dirty": strconv.FormatBool(revision.Dirty)}
		sendGauge("damper_config_info", "The git commit of the active configuration.", 1, labels)
	}
	for _, role := range report.Roles {
		sendGauge("damper_role", "1 for the current role of this replica.", boolToInt(role == snapshot.role), prometheus.Labels{"role": string(role)})
	}
	sendGauge("damper_files_broken", "1 while the configuration is invalid and the last valid one remains active.", boolToInt(snapshot.configErr != nil), nil)
	sendGauge("damper_git_fetch_failing", "1 while the repository of --git cannot be fetched and the last valid commit remains active.", boolToInt(snapshot.fetchErr != nil), nil)
	if snapshot.lastPassAt.IsZero() {
		return
	}
	sendGauge("damper_last_pass_timestamp_seconds", "Unix time at which the last pass completed.", snapshot.lastPassAt.Unix(), nil)
	sendGauge("damper_resync_duration_seconds", "Duration of the last read of all objects, rounded up.", int64(math.Ceil(snapshot.mergedReport.ResyncDuration.Seconds())), nil)
	sendGauge("damper_errors", "Errors that affect more than one object, such as an unreachable server or a blocked prune.", int64(len(report.ListErrors(snapshot.mergedReport))), nil)
	sendGauge("damper_holds", "Active holds.", int64(len(snapshot.listActiveHolds())), nil)
	sendCapacityGauges(snapshot.mergedReport, sendGauge)

	type kindAndState struct {
		kind  resource.Kind
		state reconcile.State
	}
	objectCounts := map[kindAndState]int64{}
	var desiredAllocations, missingAllocations int64
	for _, change := range snapshot.mergedReport.Changes {
		objectCounts[kindAndState{change.ID.Kind, change.State}]++
		if change.ID.Kind != resource.KindJob {
			continue
		}
		for _, group := range change.Health.Counts {
			desiredAllocations += int64(group.Total)
			missingAllocations += int64(max(0, group.Total-group.Current))
		}
	}
	sendGauge("damper_allocations_desired", "Desired allocations of the declared jobs.", desiredAllocations, nil)
	sendGauge("damper_allocations_missing", "Desired allocations that are not healthy on their job's current version.", missingAllocations, nil)
	for _, kind := range resource.Kinds {
		sendGauge("damper_unreadable", "1 while the objects of a kind cannot be read.", boolToInt(snapshot.mergedReport.HasReadError(kind)), prometheus.Labels{"kind": string(kind)})
		for _, state := range reconcile.States {
			sendGauge("damper_objects", "Objects by kind and state.", objectCounts[kindAndState{kind, state}], prometheus.Labels{"kind": string(kind), "state": string(state)})
		}
	}
}

func boolToInt(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
