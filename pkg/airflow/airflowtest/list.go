package airflowtest

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// listing filters, sorts and paginates rows according to the query of a list request.
type listing[T any] struct {
	collectionField string
	columns         map[string]func(T) string // each function returns a sort key for its column
	filters         string                    // the accepted query parameters: a column, with or without a suffix such as _gte
	sortColumns     string                    // the columns that order_by accepts, in addition to id
	render          func(T) jsonObject
	failsToRender   func(T) bool // true for a row that makes its page fail with status 500
}

// filterAliases maps the filters that are not named after their column to the canonical form.
var filterAliases = map[string]string{
	"after": "when_gt", "before": "when_lt", "included_events": "event", "excluded_events": "event_not",
	"variable_key_pattern": "key_pattern", "pool_name_pattern": "name_pattern",
}

var filterNamePattern = regexp.MustCompile(`^(.+?)(?:_(gte|gt|lte|lt|pattern|not))?$`)

// serve expects rows sorted by id. The caller has already applied the query parameters in handledParameters.
func (l listing[T]) serve(s *Server, c apiCall, rows []T, handledParameters ...string) response {
	handledParameters = append(handledParameters, "limit", "offset")
	if l.sortColumns != "" {
		handledParameters = append(handledParameters, "order_by")
	}
	for name, values := range c.Query {
		switch {
		case slices.Contains(strings.Fields(l.filters), name):
			parts := filterNamePattern.FindStringSubmatch(cmp.Or(filterAliases[name], name))
			predicate, ok := newFilterPredicate(parts[2], s.parseListParameter(values))
			if !ok {
				return s.newValidationError(name, "datetime_parsing", marshal(values))
			}
			rows = slices.DeleteFunc(rows, func(row T) bool { return !predicate(l.columns[parts[1]](row)) })
		case s.Major == 2 && !slices.Contains(handledParameters, name):
			return s.newErrorResponse(http.StatusBadRequest, "Extra query parameter(s) "+name+" not in spec")
		}
	}
	if sortColumn, descending := strings.CutPrefix(c.Query.Get("order_by"), "-"); sortColumn != "" {
		if sortColumn != "id" && !slices.Contains(strings.Fields(l.sortColumns), sortColumn) {
			return s.newErrorResponse(http.StatusBadRequest, "Ordering with '"+sortColumn+"' is disallowed")
		}
		if column := l.columns[sortColumn]; column != nil {
			slices.SortStableFunc(rows, func(a, b T) int { return strings.Compare(column(a), column(b)) })
		}
		if descending {
			slices.Reverse(rows)
		}
	}
	return l.servePage(s, c, rows)
}

func (l listing[T]) servePage(s *Server, c apiCall, rows []T) response {
	limit, limitErr := strconv.Atoi(cmp.Or(c.Query.Get("limit"), s.selectByVersion("100", "50")))
	offset, offsetErr := strconv.Atoi(cmp.Or(c.Query.Get("offset"), "0"))
	if limitErr != nil || offsetErr != nil || limit < 0 || offset < 0 {
		return s.newValidationError("limit", "greater_than_equal", marshal(c.Query))
	}
	if limit == 0 && s.Major == 2 {
		limit = 100
	}
	page := []jsonObject{}
	for _, row := range rows[min(offset, len(rows)):min(offset+min(limit, s.pageLimit), len(rows))] {
		if l.failsToRender != nil && l.failsToRender(row) {
			return newHTMLResponse(http.StatusInternalServerError)
		}
		page = append(page, l.render(row))
	}
	return newJSONResponse(http.StatusOK, jsonObject{l.collectionField: page, "total_entries": len(rows)})
}

// parseListParameter parses a list-valued query parameter: Airflow 3 repeats it, and Airflow 2 splits its last
// occurrence at commas.
func (s *Server) parseListParameter(values []string) []string {
	if s.Major == 2 && len(values) > 0 {
		return strings.Split(values[len(values)-1], ",")
	}
	return values
}

func newFilterPredicate(suffix string, values []string) (predicate func(string) bool, ok bool) {
	switch suffix {
	case "", "not":
		return func(value string) bool { return slices.Contains(values, value) == (suffix == "") }, true
	case "pattern": // ILIKE %pattern%
		return regexp.MustCompile("(?is)" + strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(values[0]))).MatchString, true
	}
	bound, err := time.Parse(time.RFC3339Nano, values[0])
	acceptedComparisons := map[string][]int{"gte": {0, 1}, "gt": {1}, "lte": {-1, 0}, "lt": {-1}}[suffix]
	return func(value string) bool {
		return value != nullTimeSortKey && slices.Contains(acceptedComparisons, strings.Compare(value, formatTimeSortKey(bound)))
	}, err == nil
}

// nullTimeSortKey sorts after every time, as NULL does in PostgreSQL.
const nullTimeSortKey = "~"

func formatTimeSortKey(t time.Time) string {
	if t.IsZero() {
		return nullTimeSortKey
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000")
}

// formatTimestamp formats t as this version's responses do.
func (s *Server) formatTimestamp(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(fmt.Sprint(formatTimeSortKey(t), s.selectByVersion("+00:00", "Z")))
}
