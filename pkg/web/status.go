package web

import (
	"net/http"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/hosts"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
)

// statusResponse is the response body of /api/status. The status page is rendered from it too.
type statusResponse struct {
	// Format is the schema version. It changes only if a field is removed or changes its meaning.
	Format     int          `json:"format"`
	Version    string       `json:"version"`
	Owner      string       `json:"owner,omitempty"`
	Role       report.Role  `json:"role"`
	RoleReason string       `json:"role_reason,omitempty"`
	Ready      bool         `json:"ready"`
	Config     configStatus `json:"files"`
	LastPassAt time.Time    `json:"last_pass,omitzero"`
	// ResyncSeconds is the duration of the last read of all objects.
	ResyncSeconds float64 `json:"resync_seconds,omitzero"`

	States       map[reconcile.State]int `json:"states"`
	Errors       []string                `json:"errors"`
	Warnings     []string                `json:"warnings"`
	Holds        []reconcile.Hold        `json:"holds"`
	Hosts        []hostStatus            `json:"hosts"`
	RecentWrites []appliedWrite          `json:"recent"`
	Objects      []reconcile.Change      `json:"objects"`
}

type configStatus struct {
	LoadedAt time.Time `json:"loaded,omitzero"`
	Commit   string    `json:"commit,omitempty"`
	// Dirty is true if a loaded file differs from Commit.
	Dirty bool `json:"dirty,omitempty"`
	// Errors holds the errors of the last reload. If Errors is not empty, the active configuration differs from
	// the configuration on disk.
	Errors []string `json:"errors"`
	// FetchError is set while the repository of --git cannot be fetched.
	FetchError string `json:"fetch_error,omitempty"`
}

// hostStatus omits the address and the account of a host, which the page does not need.
type hostStatus struct {
	Name      string   `json:"name"`
	Pool      string   `json:"pool"`
	Size      int      `json:"size"`
	UsedSlots int      `json:"used"`
	OS        string   `json:"os,omitempty"`
	Queues    []string `json:"queues,omitempty"`
	Tags      []string `json:"tags,omitempty"`
}

// buildStatus sets every field except Objects.
func (s serviceSnapshot) buildStatus(version string) statusResponse {
	status := statusResponse{
		Format:        1,
		Version:       version,
		Owner:         s.state.FullOwner(),
		Role:          s.role,
		RoleReason:    s.roleReason,
		Ready:         s.isReady(),
		Config:        configStatus{LoadedAt: s.configLoadedAt, Commit: s.state.Revision.Commit, Dirty: s.state.Revision.Dirty, Errors: []string{}},
		LastPassAt:    s.lastPassAt,
		ResyncSeconds: s.mergedReport.ResyncDuration.Seconds(),
		States:        report.CountChanges(s.mergedReport).States,
		Errors:        cloneNonNil(report.ListErrors(s.mergedReport)),
		Warnings:      cloneNonNil(report.ListWarnings(s.mergedReport)),
		Holds:         cloneNonNil(s.listActiveHolds()),
		Hosts:         s.listHosts(),
		RecentWrites:  cloneNonNil(s.recentWrites),
	}
	if s.configErr != nil {
		status.Config.Errors = strings.Split(s.configErr.Error(), "\n")
	}
	if s.fetchErr != nil {
		status.Config.FetchError = s.fetchErr.Error()
	}
	return status
}

func (s serviceSnapshot) listHosts() []hostStatus {
	usedSlotsByPool := map[string]int{}
	for _, change := range s.mergedReport.Changes {
		if change.ID.Kind == resource.KindPool && len(change.Health.Counts) > 0 {
			usedSlotsByPool[change.ID.Name] = change.Health.Counts[0].Current
		}
	}
	statuses := []hostStatus{}
	for _, host := range s.state.FindHosts(hosts.Query{}) {
		poolName := s.state.Hosts[host.Name].Pool.Name
		statuses = append(statuses, hostStatus{
			Name:      host.Name,
			Pool:      poolName,
			Size:      host.Size,
			UsedSlots: usedSlotsByPool[poolName],
			OS:        host.OS,
			Queues:    host.Queues,
			Tags:      host.Tags,
		})
	}
	return statuses
}

func (m *Monitor) serveStatus(w http.ResponseWriter, r *http.Request) {
	filter, err := parseFilter(r.URL.Query())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	snapshot := m.getSnapshot()
	status := snapshot.buildStatus(m.version)
	matches := filter.selectChanges(snapshot.mergedReport.Changes)
	status.Objects = make([]reconcile.Change, len(matches))
	for i, change := range matches {
		status.Objects[i] = redactChange(*change)
	}
	writeJSON(w, status)
}

// cloneNonNil never returns nil, so that JSON encodes an empty slice as [] instead of null.
func cloneNonNil[T any](items []T) []T { return append([]T{}, items...) }
