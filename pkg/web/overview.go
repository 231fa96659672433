package web

import (
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"go.uber.org/zap"
)

// environmentLabel distinguishes the metrics of the environments of an Overview.
const environmentLabel = "environment"

// Overview serves the Monitors of several environments: a summary at the root, and each Monitor under /environments/NAME/.
type Overview struct {
	version string

	mu           sync.Mutex
	environments []monitoredEnvironment // replaced and never mutated
	wasReady     bool
}

type monitoredEnvironment struct {
	name    string
	monitor *Monitor
	handler http.Handler
}

// NewOverview returns an Overview without environments.
func NewOverview(version string) *Overview { return &Overview{version: version} }

// SetEnvironments sets the environments and their order. A name that was already present keeps its Monitor.
func (o *Overview) SetEnvironments(names []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	environments := make([]monitoredEnvironment, len(names))
	for i, name := range names {
		environment, found := findEnvironment(o.environments, name)
		if !found {
			monitor := New(o.version)
			monitor.overviewName = name
			environment = monitoredEnvironment{name: name, monitor: monitor, handler: monitor.newMux()}
		}
		environments[i] = environment
	}
	o.wasReady = o.isReadyLocked()
	o.environments = environments
}

// GetMonitor returns the Monitor of a name that was passed to the last call of SetEnvironments.
func (o *Overview) GetMonitor(name string) *Monitor {
	environment, _ := findEnvironment(o.listEnvironments(), name)
	return environment.monitor
}

func findEnvironment(environments []monitoredEnvironment, name string) (monitoredEnvironment, bool) {
	index := slices.IndexFunc(environments, func(environment monitoredEnvironment) bool { return environment.name == name })
	if index < 0 {
		return monitoredEnvironment{}, false
	}
	return environments[index], true
}

func (o *Overview) listEnvironments() []monitoredEnvironment {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.environments
}

// isReady is true from the time at which any environment is ready, so that a
// slow, invalid, new or removed environment does not make the pages of the others unreachable.
func (o *Overview) isReady() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.wasReady = o.isReadyLocked()
	return o.wasReady
}

func (o *Overview) isReadyLocked() bool {
	return o.wasReady || slices.ContainsFunc(o.environments, func(environment monitoredEnvironment) bool {
		return environment.monitor.getSnapshot().isReady()
	})
}

// Listen serves HTTP on address until the returned server is closed.
func (o *Overview) Listen(address string, log *zap.Logger) (*http.Server, error) {
	return startServer(address, o.newHandler(), log)
}

func (o *Overview) newHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", o.serveReadiness)
	mux.HandleFunc("GET /api/status", o.serveStatus)
	mux.HandleFunc("GET /{$}", o.newPageHandler())
	mux.HandleFunc("GET /environments/{name}/{path...}", o.serveEnvironment)
	return addProcessRoutes(mux, prometheus.GathererFunc(o.gatherMetrics))
}

func (o *Overview) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if o.isReady() {
		fmt.Fprintln(w, "ready")
	} else {
		http.Error(w, "no environment has completed its first pass", http.StatusServiceUnavailable)
	}
}

func (o *Overview) serveEnvironment(w http.ResponseWriter, r *http.Request) {
	environment, found := findEnvironment(o.listEnvironments(), r.PathValue("name"))
	if !found {
		http.Error(w, "this service has no environment of that name", http.StatusNotFound)
		return
	}
	request := r.Clone(r.Context())
	request.URL.Path = "/" + r.PathValue("path")
	request.URL.RawPath = ""
	environment.handler.ServeHTTP(w, request)
}

// gatherMetrics builds a registry for each scrape, so that the series of a removed environment disappear.
func (o *Overview) gatherMetrics() ([]*dto.MetricFamily, error) {
	registry := prometheus.NewRegistry()
	for _, environment := range o.listEnvironments() {
		labels := prometheus.Labels{environmentLabel: environment.name}
		if err := prometheus.WrapRegistererWith(labels, registry).Register(environment.monitor.Registry); err != nil {
			return nil, fmt.Errorf("collect the metrics of environment %q: %w", environment.name, err)
		}
	}
	return registry.Gather()
}
