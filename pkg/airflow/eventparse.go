package airflow

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/resource"
)

// The events of releases that have draining.
const (
	bulkDAGsEvent       = "bulk_dags"
	drainCompletedEvent = "drain_completed"
)

// eventKindsByAPI maps the name of each audit event that records a write to the kind that it writes.
var eventKindsByAPI = map[int]map[string]resource.Kind{1: buildEventKinds(1), 2: buildEventKinds(2)}

// buildEventKinds derives Airflow 3's API events from the table of kinds. The names
// of the CLI events and of Airflow 2's events are irregular, so they are listed.
func buildEventKinds(apiVersion int) map[string]resource.Kind {
	kindsByEvent := map[string]resource.Kind{}
	addEvents := func(kind resource.Kind, prefix string, suffixes ...string) {
		for _, suffix := range suffixes {
			kindsByEvent[prefix+suffix] = kind
		}
	}
	addEvents(resource.KindPool, "cli_pool_", "set", "delete", "import")
	addEvents(resource.KindVariable, "cli_variables_", "set", "delete", "import")
	addEvents(resource.KindConnection, "cli_connections_", "add", "delete", "import")
	addEvents(resource.KindDAG, "", "paused", "cli_dag_pause", "cli_dag_unpause", "cli_dag_delete")
	if apiVersion > 1 {
		addEvents(resource.KindDAG, "", "patch_dag", "patch_dags", "delete_dag", bulkDAGsEvent, drainCompletedEvent)
		for _, kind := range resource.ServerAirflow.Kinds() {
			if kind != resource.KindDAG {
				name := string(kind)
				addEvents(kind, "", "post_"+name, "patch_"+name, "delete_"+name, "bulk_"+name+"s")
			}
		}
		return kindsByEvent
	}
	addEvents(resource.KindPool, "pool.", "create", "edit", "delete")
	addEvents(resource.KindVariable, "variables.", "varimport")
	for _, prefix := range []string{"", "api.", "ui."} {
		addEvents(resource.KindPool, prefix, "post_pool", "patch_pool", "delete_pool")
		addEvents(resource.KindVariable, prefix, "variable.create", "variable.edit", "variable.delete")
		addEvents(resource.KindConnection, prefix, "connection.create", "connection.edit", "connection.delete")
		addEvents(resource.KindDAG, prefix, "patch_dag", "patch_dags", "delete_dag")
	}
	return kindsByEvent
}

// nameFieldsByKind lists the request fields that can contain an object's name.
var nameFieldsByKind = map[resource.Kind][]string{
	resource.KindPool:       {"pool_name", "name", "pool"},
	resource.KindVariable:   {"variable_key", "key"},
	resource.KindConnection: {"connection_id", "conn_id"},
}

var (
	// commandObjectPattern captures the object name of a CLI command, if the name precedes all options.
	commandObjectPattern = regexp.MustCompile(`^\['[^']*', '[a-z]+', '(?:set|add|delete)', '([^'\\-][^'\\]*)'`)
	formEventPattern     = regexp.MustCompile(`^[a-z]+\.(create|edit)$`)
)

type eventJSON struct {
	ID    int64     `json:"event_log_id"`
	Time  time.Time `json:"when"`
	Name  string    `json:"event"`
	Owner string    `json:"owner"`
	DAG   string    `json:"dag_id"`
	Extra string    `json:"extra"`
}

// loggedRequest is the parameters and body of a logged request, or one entity of a bulk request.
type loggedRequest map[string]json.RawMessage

func (r loggedRequest) getString(field string) string {
	var value string
	_ = json.Unmarshal(r[field], &value) // a missing or non-string field yields ""
	return value
}

func (j eventJSON) toEvent(capabilities Capabilities) Event {
	kind := cmp.Or(eventKindsByAPI[2][j.Name], eventKindsByAPI[1][j.Name])
	event := Event{ID: j.ID, Time: j.Time, Account: j.Owner, Kind: string(kind), IsDelete: strings.Contains(j.Name, "delete")}
	var request loggedRequest
	_ = json.Unmarshal([]byte(j.Extra), &request) // the scheduler logs a Python list instead of JSON
	switch {
	case j.Name == "paused" && j.Owner == "scheduler", j.Name == drainCompletedEvent:
		event.Channel = ChannelScheduler
	case strings.HasPrefix(j.Name, "cli_"):
		event.Channel = ChannelCLI
	case j.Name == "paused", strings.HasPrefix(j.Name, "ui."):
		event.Channel = ChannelUI
	}
	switch {
	case kind == resource.KindDAG:
		j.setDAGFields(&event, request, capabilities)
	case event.Channel == ChannelCLI:
		if match := commandObjectPattern.FindStringSubmatch(request.getString("full_command")); match != nil {
			event.Names = match[1:]
		}
	default:
		event.Names = request.extractNames(kind)
		if len(event.Names) == 0 && formEventPattern.MatchString(j.Name) {
			event.Kind = "" // Airflow 2 logs the same event when a user only opens the form
		}
	}
	// Airflow masks every secret value that it has loaded, even inside an object name.
	if slices.ContainsFunc(event.Names, func(name string) bool { return strings.Contains(name, Mask) }) {
		event.MaskedNames = event.Names
		event.Names = nil
	}
	return event
}

// extractNames returns the sorted names of the objects that the request writes.
func (r loggedRequest) extractNames(kind resource.Kind) []string {
	var actions []struct {
		Entities []json.RawMessage `json:"entities"`
	}
	_ = json.Unmarshal(r["actions"], &actions) // only a bulk request has actions
	names := map[string]bool{}
	addNames := func(request loggedRequest) {
		for _, field := range nameFieldsByKind[kind] {
			names[request.getString(field)] = true
		}
	}
	addNames(r)
	for _, action := range actions {
		for _, entity := range action.Entities {
			var name string
			var entityFields loggedRequest
			if json.Unmarshal(entity, &name) == nil {
				names[name] = true
			} else if json.Unmarshal(entity, &entityFields) == nil {
				addNames(entityFields)
			}
		}
	}
	delete(names, "")
	return slices.Sorted(maps.Keys(names))
}
