package web

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
)

// maxQueryBytes bounds the cost of a request, which is the number of search terms times the number of objects.
const maxQueryBytes = 200

// objectFilter selects objects for the status page and the API. Its zero value selects all objects.
type objectFilter struct {
	Query string
	Kind  resource.Kind
	State reconcile.State
}

func parseFilter(params url.Values) (objectFilter, error) {
	filter := objectFilter{
		Query: strings.TrimSpace(params.Get("q")),
		Kind:  resource.Kind(params.Get("kind")),
		State: reconcile.State(params.Get("state")),
	}
	switch {
	case len(filter.Query) > maxQueryBytes:
		return filter, fmt.Errorf("q is longer than %d bytes", maxQueryBytes)
	case filter.Kind != "" && !slices.Contains(resource.Kinds, filter.Kind):
		return filter, fmt.Errorf("kind must be one of %s", resource.Kinds)
	case filter.State != "" && !slices.Contains(reconcile.States, filter.State):
		return filter, fmt.Errorf("state must be one of %s", reconcile.States)
	}
	return filter, nil
}

func (f objectFilter) selectChanges(changes []reconcile.Change) []*reconcile.Change {
	terms := strings.Fields(strings.ToLower(f.Query))
	var matches []*reconcile.Change
	for i := range changes {
		change := &changes[i]
		if (f.Kind == "" || f.Kind == change.ID.Kind) && (f.State == "" || f.State == change.State) && matchesAllTerms(change, terms) {
			matches = append(matches, change)
		}
	}
	return matches
}

// matchesAllTerms reports whether each term is a substring of the object's row
// on the page, or a glob that matches its ID or name.
func matchesAllTerms(change *reconcile.Change, terms []string) bool {
	if len(terms) == 0 {
		return true
	}
	id := strings.ToLower(change.ID.String())
	name := strings.ToLower(change.ID.Name)
	rowText := strings.ToLower(strings.Join([]string{id, report.FormatStateName(change.State), formatDetail(*change), change.File}, " "))
	return !slices.ContainsFunc(terms, func(term string) bool {
		return !strings.Contains(rowText, term) && !resource.MatchGlob(term, id) && !resource.MatchGlob(term, name)
	})
}

// BuildURL returns the relative URL of the page with this filter and with the query parameter key set to value.
func (f objectFilter) BuildURL(key, value string) string {
	params := url.Values{"q": {f.Query}, "kind": {string(f.Kind)}, "state": {string(f.State)}}
	params.Set(key, value)
	maps.DeleteFunc(params, func(_ string, values []string) bool { return values[0] == "" })
	return "?" + params.Encode()
}
