package airflowtest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// Event is a row of the audit log.
type Event struct {
	ID             int // assigned by the server
	When           time.Time
	Name           string // such as patch_dag on Airflow 3, and api.patch_dag on Airflow 2
	Owner          string // the account
	DAG, Task, Run string
	Extra          string // for a request, its parameters and body as JSON, with the same incomplete masking as in Airflow
}

// AddEvent adds events that no API request causes, such as the scheduler's or the CLI's. A zero When defaults to
// the current time.
func (s *Server) AddEvent(events ...Event) {
	defer s.lock()()
	for _, e := range events {
		s.appendEvent(e)
	}
}

// Events returns the audit log, oldest first.
func (s *Server) Events() []Event {
	defer s.lock()()
	return slices.Clone(s.events)
}

func (s *Server) appendEvent(e Event) {
	e.ID = len(s.events) + 1
	e.When = cmp.Or(e.When, time.Now())
	s.events = append(s.events, e)
}

func (s *Server) auditWrite(c apiCall, collection string) {
	kind := strings.TrimSuffix(collection, "s")
	e := Event{When: c.receivedAt, Owner: c.account, Name: s.selectByVersion("api.", "") + strings.ToLower(c.Method) + "_" + kind}
	hasCustomMasking := kind == "variable" || kind == "connection"
	switch {
	case s.Major == 2 && hasCustomMasking:
		e.Name = "api." + kind + "." + map[string]string{http.MethodPost: "create", http.MethodPatch: "edit", http.MethodDelete: "delete"}[c.Method]
	case c.Method == http.MethodPatch && c.name == "":
		e.Name = "bulk_" + collection
	}
	extra := jsonBody{}
	if !hasCustomMasking || c.Body == "" { // for variables and connections, Airflow logs the body instead of the parameters
		for name, values := range c.Query {
			extra[name] = marshal(values[len(values)-1])
		}
		if kind == "dag" {
			e.DAG = c.name
		} else if c.name != "" {
			extra[map[string]string{"pool": "pool_name", "variable": "variable_key", "connection": "connection_id"}[kind]] = marshal(c.name)
		}
	}
	_ = json.Unmarshal([]byte(c.Body), &extra) // a delete has no body
	switch {
	case extra["actions"] == nil:
		s.maskAuditFields(kind, c.Body, extra)
	case s.Profile.AuditMasksBulkRequests:
		s.maskBulkEntities(kind, extra)
	case kind == "connection":
		extra["actions"] = json.RawMessage(s.newNameMasker().redactJSON(string(extra["actions"]), "")) // extra is one string here
	}
	if extra["is_paused"] != nil && !s.Profile.AuditsPauseDirection {
		extra["is_paused"] = marshal(false)
	}
	if s.Major == 3 {
		extra["method"] = marshal(c.Method)
	}
	e.Extra = reserializeJSON(string(marshal(extra)))
	s.appendEvent(e)
}

// newNameMasker masks by name only, because a test must not pass merely because the worker has loaded a secret.
func (s *Server) newNameMasker() masker {
	nameMasker := s.newMasker(defaultMaskDepth)
	nameMasker.secrets = nil
	return nameMasker
}

// maskAuditFields masks the fields of one object. A release that masks a variable by its key misses a value that precedes the key.
func (s *Server) maskAuditFields(kind, request string, b jsonBody) {
	switch kind {
	case "variable":
		isMaskedByKey := s.isSensitiveName(b.getString("key")) && strings.Index(request, `"key"`) < strings.Index(request, `"value"`)
		if b["value"] != nil && (isMaskedByKey || s.Profile.AuditMasksAllValues) {
			b["value"] = marshal(airflow.Mask)
		}
	case "connection":
		if b.getString("password") != "" {
			b["password"] = marshal(airflow.Mask)
		}
		var extra jsonBody
		if json.Unmarshal([]byte(b.getString("extra")), &extra) != nil {
			return
		}
		for key, value := range extra {
			extra[key] = json.RawMessage(s.newNameMasker().redactJSON(string(value), key))
			if s.Profile.AuditMasksAllValues {
				extra[key] = marshal(airflow.Mask)
			}
		}
		b["extra"] = marshal(extra)
	}
}

func (s *Server) maskBulkEntities(kind string, request jsonBody) {
	var actions []jsonBody
	_ = json.Unmarshal(request["actions"], &actions) // an invalid request is logged without its actions
	for _, action := range actions {
		var entities []jsonBody
		if json.Unmarshal(action["entities"], &entities) != nil {
			continue // the entities of a delete are names
		}
		for _, entity := range entities {
			s.maskAuditFields(kind, "", entity)
		}
		action["entities"] = marshal(entities)
	}
	request["actions"] = marshal(actions)
}

func (s *Server) listEvents(c apiCall) response {
	events := slices.DeleteFunc(slices.Clone(s.events), func(e Event) bool {
		return e.DAG == "" && s.Profile.AuditHidesEventsWithoutDAG && s.roles[c.account] < Admin
	})
	return listing[Event]{
		collectionField: "event_logs", sortColumns: "event_log_id when dag_id event owner",
		filters: "after before included_events excluded_events event owner dag_id task_id run_id",
		columns: map[string]func(Event) string{
			"when":    func(e Event) string { return formatTimeSortKey(e.When) },
			"event":   func(e Event) string { return e.Name },
			"owner":   func(e Event) string { return e.Owner },
			"dag_id":  func(e Event) string { return e.DAG },
			"task_id": func(e Event) string { return e.Task },
			"run_id":  func(e Event) string { return e.Run },
		},
		render: func(e Event) jsonObject {
			return jsonObject{
				"event_log_id": e.ID, "when": s.formatTimestamp(e.When), "event": e.Name, "owner": nullIfZero(e.Owner),
				"dag_id": nullIfZero(e.DAG), "task_id": nullIfZero(e.Task), "run_id": nullIfZero(e.Run), "extra": nullIfZero(e.Extra),
			}
		},
	}.serve(s, c, events)
}
