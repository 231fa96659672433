package web

import (
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
)

//go:embed overview.html
var overviewTemplateSource string

// overviewResponse is the response body of an Overview's /api/status, and the input of its template.
type overviewResponse struct {
	// Format is the schema version. It changes only if a field is removed or changes its meaning.
	Format       int                  `json:"format"`
	Version      string               `json:"version"`
	Ready        bool                 `json:"ready"`
	Environments []environmentSummary `json:"environments"`
}

// environmentSummary has the fields of statusResponse whose size does not depend on the number of objects.
type environmentSummary struct {
	Name string `json:"name"`
	// URL is the relative URL of the environment's page.
	URL        string       `json:"url"`
	Owner      string       `json:"owner,omitempty"`
	Role       report.Role  `json:"role"`
	RoleReason string       `json:"role_reason,omitempty"`
	Ready      bool         `json:"ready"`
	Config     configStatus `json:"files"`
	LastPassAt time.Time    `json:"last_pass,omitzero"`

	States map[reconcile.State]int `json:"states"`
	// DriftCount is the number of objects with an edit on the server that has not been reverted.
	DriftCount int              `json:"drift"`
	Errors     []string         `json:"errors"`
	Holds      []reconcile.Hold `json:"holds"`

	Heading     pageHeading `json:"-"`
	ObjectCount int         `json:"-"`
	// LastRepairAt is the time of the newest recent write that reverted an edit.
	LastRepairAt time.Time `json:"last_drift_repair,omitzero"`
}

func (o *Overview) buildResponse() overviewResponse {
	response := overviewResponse{Format: 1, Version: o.version, Ready: o.isReady(), Environments: []environmentSummary{}}
	for _, environment := range o.listEnvironments() {
		response.Environments = append(response.Environments, summarizeEnvironment(environment.name, environment.monitor.getSnapshot()))
	}
	return response
}

func summarizeEnvironment(name string, snapshot serviceSnapshot) environmentSummary {
	status := snapshot.buildStatus("")
	summary := environmentSummary{
		Name:        name,
		URL:         "environments/" + url.PathEscape(name) + "/",
		Owner:       status.Owner,
		Role:        status.Role,
		RoleReason:  status.RoleReason,
		Ready:       status.Ready,
		Config:      status.Config,
		LastPassAt:  status.LastPassAt,
		States:      status.States,
		Errors:      status.Errors,
		Holds:       status.Holds,
		Heading:     pageData{Status: status}.Heading(),
		ObjectCount: len(snapshot.mergedReport.Changes),
	}
	for _, change := range snapshot.mergedReport.Changes {
		if change.Cause == reconcile.CauseDrift && change.State != reconcile.StateInSync {
			summary.DriftCount++
		}
	}
	if index := slices.IndexFunc(status.RecentWrites, func(write appliedWrite) bool { return write.Cause == reconcile.CauseDrift }); index >= 0 {
		summary.LastRepairAt = status.RecentWrites[index].At
	}
	return summary
}

// FirstError returns the message that the overview shows below the state, or "".
func (s environmentSummary) FirstError() string {
	if messages := slices.Concat(s.Errors, s.Config.Errors); len(messages) > 0 {
		return messages[0]
	}
	return s.Config.FetchError
}

// Heading returns the most severe condition of the environments.
func (r overviewResponse) Heading() pageHeading {
	countBySeverity := map[severity]int{}
	standbyCount := 0
	for _, environment := range r.Environments {
		if environment.Role == report.RoleStandby {
			standbyCount++
		} else {
			countBySeverity[environment.Heading.Severity]++
		}
	}
	formatShare := func(count int, singularVerb, pluralVerb string) string {
		verb := pluralVerb
		if count == 1 {
			verb = singularVerb
		}
		return fmt.Sprintf("%d of %d environments %s", count, len(r.Environments), verb)
	}
	unsyncedCount := countBySeverity[severityWarning] + countBySeverity[""] // an environment has no severity before its first pass
	switch {
	case len(r.Environments) == 0:
		return pageHeading{severityWarning, "No environment matches --env"}
	case countBySeverity[severityError] > 0:
		return pageHeading{severityError, formatShare(countBySeverity[severityError], "needs", "need") + " attention"}
	case unsyncedCount > 0:
		return pageHeading{severityWarning, formatShare(unsyncedCount, "is", "are") + " not in sync yet"}
	case standbyCount > 0:
		return pageHeading{Text: formatShare(standbyCount, "is", "are") + " reconciled by another replica"}
	case countBySeverity[severityInfo] > 0:
		return pageHeading{severityInfo, "In sync, but some objects are not being reconciled"}
	}
	return pageHeading{severitySuccess, "All environments are in sync"}
}

func (o *Overview) newPageHandler() http.HandlerFunc {
	overviewTemplate := template.Must(template.New("overview").Funcs(templateFuncs).Parse(overviewTemplateSource))
	return func(w http.ResponseWriter, _ *http.Request) {
		writeHTML(w, overviewTemplate, o.buildResponse())
	}
}

func (o *Overview) serveStatus(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, o.buildResponse())
}
