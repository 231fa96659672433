package airflow

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// isBatchEvent reports whether eventName pauses or unpauses several DAGs, and has no dag_id.
func isBatchEvent(eventName string) bool {
	return strings.HasSuffix(eventName, "patch_dags") || eventName == bulkDAGsEvent
}

func (j eventJSON) setDAGFields(event *Event, request loggedRequest, capabilities Capabilities) {
	event.IsPause = !event.IsDelete && j.Name != "cli_dag_unpause" && request.isPause()
	if !capabilities.AuditLogsPauseDirection && strings.HasPrefix(j.Name, "patch_dag") {
		event.IsPause = true
		event.IsDirectionUnknown = true
	}
	switch {
	case j.Name == bulkDAGsEvent:
		setBulkDAGFields(event, request)
	case isBatchEvent(j.Name):
		event.matchesDAG = newBatchMatcher(request, capabilities)
	case strings.Contains(request.getString("full_command"), "--treat-dag"):
		if pattern, err := regexp.Compile(j.DAG); err == nil { // syntax that is specific to Python matches no DAG
			event.matchesDAG = pattern.MatchString
		}
	case j.DAG != "":
		event.Names = []string{j.DAG}
	}
}

// isPause reports whether a request leaves a DAG paused. A draining DAG ends paused.
func (r loggedRequest) isPause() bool {
	return string(r["is_paused"]) != "false" && r.getString("scheduling_state") != "active"
}

// setBulkDAGFields describes the pauses of a bulk request. Only a request without a pause is described as an unpause.
func setBulkDAGFields(event *Event, request loggedRequest) {
	var actions []struct {
		Action   writeAction     `json:"action"`
		Entities []loggedRequest `json:"entities"`
	}
	_ = json.Unmarshal(request["actions"], &actions) // the entities of a delete may be strings
	var pausedIDs, unpausedIDs []string
	for _, action := range actions {
		for _, entity := range action.Entities {
			switch {
			case action.Action != actionUpdate:
			case entity.isPause():
				pausedIDs = append(pausedIDs, entity.getString("dag_id"))
			default:
				unpausedIDs = append(unpausedIDs, entity.getString("dag_id"))
			}
		}
	}
	event.IsPause = len(pausedIDs) > 0
	ids := unpausedIDs
	if event.IsPause {
		ids = pausedIDs
	}
	event.matchesDAG = func(dagID string) bool { return slices.Contains(ids, dagID) }
}

var likeTranslator = strings.NewReplacer("%", ".*", `\\_`, "_", "_", ".")

// newBatchMatcher evaluates the ID filters of PATCH /dags. An absent filter matches every DAG.
func newBatchMatcher(request loggedRequest, capabilities Capabilities) func(dagID string) bool {
	var likePatterns []string
	for _, term := range splitAlternatives(request.getString("dag_id_pattern"), capabilities.HasPatternAlternatives) {
		likePatterns = append(likePatterns, likeTranslator.Replace(regexp.QuoteMeta(strings.TrimPrefix(term, "~"))))
	}
	likePattern, err := regexp.Compile("(?i)" + strings.Join(likePatterns, "|"))
	if err != nil {
		return nil
	}
	prefixes := []string{""}
	if capabilities.HasPrefixPattern {
		prefixes = splitAlternatives(request.getString("dag_id_prefix_pattern"), true)
	}
	isPunctuation := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return func(dagID string) bool {
		return likePattern.MatchString(dagID) && slices.ContainsFunc(prefixes, func(prefix string) bool {
			return strings.HasPrefix(dagID, strings.TrimRightFunc(prefix, isPunctuation))
		})
	}
}

// splitAlternatives returns at least one term.
func splitAlternatives(pattern string, isSupported bool) []string {
	var terms []string
	for term := range strings.SplitSeq(pattern, "|") {
		if term = strings.TrimSpace(term); term != "" {
			terms = append(terms, term)
		}
	}
	if !isSupported || len(terms) == 0 {
		return []string{pattern}
	}
	return terms
}
