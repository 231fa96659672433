package alerts

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
)

type metrics struct {
	sentEvents    *prometheus.CounterVec
	sendFailures  *prometheus.CounterVec
	droppedEvents *prometheus.CounterVec
	// pollPosition has no labels. It is a vector so that the series is absent until the first poll.
	pollPosition *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	newReceiverCounter := func(name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"receiver"})
	}
	return &metrics{
		sentEvents:    newReceiverCounter("damper_alerts_sent_total", "Events that a receiver accepted."),
		sendFailures:  newReceiverCounter("damper_alert_send_failures_total", "Delivery attempts that failed."),
		droppedEvents: newReceiverCounter("damper_alerts_dropped_total", "Events that were dropped without delivery."),
		pollPosition: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "damper_runs_followed_timestamp_seconds",
			Help: "The time up to which DAG runs have been read.",
		}, nil),
	}
}

// initReceiverSeries creates a receiver's counters at zero, because increase() misses the first increment of an absent series.
func (m *metrics) initReceiverSeries(receiverName string) {
	for _, counter := range []*prometheus.CounterVec{m.sentEvents, m.sendFailures, m.droppedEvents} {
		counter.WithLabelValues(receiverName)
	}
}

var (
	priorityDAGsDesc    = prometheus.NewDesc("damper_priority_dags", "DAGs, by priority and by the state of their latest run.", []string{"priority", "state"}, nil)
	firingRunAlertsDesc = prometheus.NewDesc("damper_run_alerts_open", "DAGs that have failed and not succeeded since.", []string{"priority"}, nil)
	queueLengthDesc     = prometheus.NewDesc("damper_alerts_queued", "Events that are queued for a receiver.", []string{"receiver"}, nil)
	receiverFailingDesc = prometheus.NewDesc("damper_alert_receiver_failing", "1 if the last delivery attempt failed.", []string{"receiver"}, nil)

	runStateByEventType = map[desired.Event]string{
		desired.RunStarted:   airflow.StateRunning,
		desired.RunFailed:    airflow.StateFailed,
		desired.RunSucceeded: airflow.StateSuccess,
	}
)

// gaugeCollector computes the gauges at each scrape. A standby replica exports none.
type gaugeCollector struct{ manager *Manager }

func (gaugeCollector) Describe(output chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{priorityDAGsDesc, firingRunAlertsDesc, queueLengthDesc, receiverFailingDesc} {
		output <- desc
	}
}

func (c gaugeCollector) Collect(output chan<- prometheus.Metric) {
	config := c.manager.activeConfig.Load()
	if config == nil {
		return
	}
	state := c.manager.state
	state.mu.Lock()
	defer state.mu.Unlock()
	for name := range config.State.Alerts {
		failingValue := 0
		if c.manager.receiverStates.getOrCreate(name).isFailing.Load() {
			failingValue = 1
		}
		output <- newGauge(queueLengthDesc, len(state.persistent.Queues[name]), name)
		output <- newGauge(receiverFailingDesc, failingValue, name)
	}
	if WatchesRuns(config.State, config.Only) {
		collectRunGaugesLocked(state, output)
	}
}

func collectRunGaugesLocked(state *sharedState, output chan<- prometheus.Metric) {
	type seriesKey struct {
		priority  desired.Priority
		eventType desired.Event
	}
	dagCounts := map[seriesKey]int{}
	for _, run := range state.latestRuns {
		dagCounts[seriesKey{run.priority, run.eventType}]++
	}
	firingCounts := map[desired.Priority]int{}
	for _, alert := range state.persistent.FiringAlerts {
		if _, ok := state.latestRuns[alert.DAG]; !ok { // the DAG has not run since a restart
			dagCounts[seriesKey{alert.Priority, alert.Type}]++
		}
		firingCounts[alert.Priority]++
	}
	for priority := desired.Priority(1); priority <= desired.LowestPriority; priority++ {
		output <- newGauge(firingRunAlertsDesc, firingCounts[priority], priority.String())
		for eventType, runState := range runStateByEventType {
			output <- newGauge(priorityDAGsDesc, dagCounts[seriesKey{priority, eventType}], priority.String(), runState)
		}
	}
}

func newGauge(desc *prometheus.Desc, value int, labelValues ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labelValues...)
}
