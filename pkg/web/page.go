package web

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
)

// These limits make the size of the page independent of the number of objects.
const (
	maxTableRows = 100
	maxPanelRows = 8
)

var (
	//go:embed assets
	assets embed.FS
	//go:embed page.html
	pageTemplateSource string
	//go:embed capacity.html
	capacityTemplateSource string
)

// pageData is the input of the page template.
type pageData struct {
	// OverviewName is set if the page is that of one environment of an Overview.
	OverviewName string

	Status      statusResponse
	Filter      objectFilter
	ObjectCount int
	StateCounts []stateCount
	Kinds       []resource.Kind
	Table       tablePage

	Jobs             []objectUsage
	HasMoreJobs      bool
	Capacity         capacityView
	RecentWrites     []appliedWrite
	Hosts            []hostStatus
	OmittedHostCount int
}

type stateCount struct {
	State reconcile.State
	Count int
}

// objectUsage is the allocation count of one task group of a job, or the slot usage of a pool.
type objectUsage struct {
	ID resource.ID
	reconcile.Usage
}

func (u objectUsage) computeUtilization() float64 {
	if u.Total < 0 { // an unlimited pool
		return 0
	}
	return float64(u.Current) / float64(max(1, u.Total))
}

// tablePage is one page of the objects that match the filter.
type tablePage struct {
	Rows        []*reconcile.Change
	FirstRow    int // 1-based
	LastRow     int
	MatchCount  int
	PreviousURL string
	NextURL     string
}

// getPageTemplate parses on first use, so that commands without an HTTP server do not parse the template at startup.
var getPageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(templateFuncs).Parse(pageTemplateSource + capacityTemplateSource))
})

// RootURL returns the relative URL of the routes that a process has once.
func (p pageData) RootURL() string {
	if p.OverviewName != "" {
		return "../../"
	}
	return "./"
}

func (m *Monitor) newPageHandler() http.HandlerFunc {
	pageTemplate := getPageTemplate()
	return func(w http.ResponseWriter, r *http.Request) {
		filter, err := parseFilter(r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		pageNumber, _ := strconv.Atoi(r.URL.Query().Get("page")) // an invalid number selects the first page
		snapshot := m.getSnapshot()
		data := pageData{
			OverviewName: m.overviewName,
			Status:       snapshot.buildStatus(m.version),
			Filter:       filter,
			Table:        paginateChanges(snapshot.mergedReport.Changes, filter, pageNumber),
			Capacity:     buildCapacityView(snapshot.mergedReport, &m.history, time.Now()),
		}
		data.summarizeChanges(snapshot.mergedReport.Changes)
		writeHTML(w, pageTemplate, data)
	}
}

// summarizeChanges sets the counts, the kinds and the panels, which include objects that the filter excludes.
func (p *pageData) summarizeChanges(changes []reconcile.Change) {
	p.ObjectCount = len(changes)
	for _, state := range reconcile.States {
		if count := p.Status.States[state]; count > 0 || state == p.Filter.State {
			p.StateCounts = append(p.StateCounts, stateCount{state, count})
		}
	}
	var jobs []objectUsage
	listedKinds := map[resource.Kind]bool{p.Filter.Kind: true}
	for _, change := range changes {
		listedKinds[change.ID.Kind] = true
		if change.ID.Kind != resource.KindJob {
			continue
		}
		for _, usage := range change.Health.Counts {
			jobs = append(jobs, objectUsage{change.ID, usage})
		}
	}
	p.Kinds = slices.DeleteFunc(slices.Clone(resource.Kinds), func(kind resource.Kind) bool { return !listedKinds[kind] })

	// The panel is truncated, so it starts with the most missing allocations.
	slices.SortStableFunc(jobs, func(a, b objectUsage) int { return cmp.Compare(b.Total-b.Current, a.Total-a.Current) })
	p.Jobs = takeFirst(jobs, maxPanelRows)
	p.HasMoreJobs = len(jobs) > maxPanelRows
	p.RecentWrites = takeFirst(p.Status.RecentWrites, maxPanelRows)
	p.Hosts = takeFirst(p.Status.Hosts, maxTableRows)
	p.OmittedHostCount = len(p.Status.Hosts) - len(p.Hosts)
}

// paginateChanges returns one page of the changes that match filter, in the order of reconcile.States.
func paginateChanges(changes []reconcile.Change, filter objectFilter, pageNumber int) tablePage {
	matches := filter.selectChanges(changes)
	slices.SortStableFunc(matches, func(a, b *reconcile.Change) int {
		return cmp.Compare(slices.Index(reconcile.States, a.State), slices.Index(reconcile.States, b.State))
	})
	pageCount := max(1, (len(matches)+maxTableRows-1)/maxTableRows)
	pageNumber = min(max(pageNumber, 1), pageCount)
	offset := (pageNumber - 1) * maxTableRows
	rows := takeFirst(matches[offset:], maxTableRows)
	page := tablePage{Rows: rows, FirstRow: offset + 1, LastRow: offset + len(rows), MatchCount: len(matches)}
	if pageNumber > 1 {
		page.PreviousURL = filter.BuildURL("page", strconv.Itoa(pageNumber-1))
	}
	if pageNumber < pageCount {
		page.NextURL = filter.BuildURL("page", strconv.Itoa(pageNumber+1))
	}
	return page
}

// pageHeading is the overall status at the top of the page.
type pageHeading struct {
	Severity severity
	Text     string
}

// Heading returns the most severe condition of the service.
func (p pageData) Heading() pageHeading {
	countBySeverity := map[severity]int{}
	for state, count := range p.Status.States {
		countBySeverity[getSeverity(state)] += count
	}
	switch {
	case p.Status.Role == report.RoleStandby:
		return pageHeading{Text: "Standby replica"}
	case p.Status.Config.LoadedAt.IsZero() && p.Status.LastPassAt.IsZero() && len(p.Status.Config.Errors) > 0:
		return pageHeading{severityError, "The configuration is invalid"}
	case p.Status.LastPassAt.IsZero():
		return pageHeading{Text: "Reading the servers"}
	case len(p.Status.Errors) > 0:
		return pageHeading{severityError, "The last pass had errors"}
	case countBySeverity[severityError] > 0:
		return pageHeading{severityError, formatObjectCount(countBySeverity[severityError], "needs", "need") + " attention"}
	case len(p.Status.Config.Errors) > 0:
		return pageHeading{severityError, "The configuration is invalid"}
	case p.Status.Config.FetchError != "":
		return pageHeading{severityError, "The git repository cannot be fetched"}
	case countBySeverity[severityWarning] > 0:
		return pageHeading{severityWarning, formatObjectCount(countBySeverity[severityWarning], "is", "are") + " not in sync yet"}
	case countBySeverity[severityInfo] > 0:
		return pageHeading{severityInfo, "In sync, but " + formatObjectCount(countBySeverity[severityInfo], "is", "are") + " not being reconciled"}
	}
	return pageHeading{severitySuccess, "Everything is in sync"}
}

func formatObjectCount(count int, singularVerb, pluralVerb string) string {
	if count == 1 {
		return "1 object " + singularVerb
	}
	return fmt.Sprintf("%d objects %s", count, pluralVerb)
}
