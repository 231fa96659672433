package upgrade_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

// airflowSnapshot is the content of airflow2.json or airflow3.json.
type airflowSnapshot struct {
	Pools       []airflowtest.Pool       `json:"pools"`
	Variables   []airflowtest.Variable   `json:"variables,omitempty"`
	Connections []airflowtest.Connection `json:"connections,omitempty"`
	DAGs        []storedDAG              `json:"dags,omitempty"`
	// DAGEvents holds the audit events that name a DAG. They show which account paused it.
	DAGEvents []storedEvent `json:"dag_events,omitempty"`
}

type storedDAG struct {
	ID     string   `json:"dag_id"`
	Paused bool     `json:"is_paused"`
	Tags   []string `json:"tags,omitempty"`
}

type storedEvent struct {
	When  time.Time `json:"when"`
	Name  string    `json:"event"`
	Owner string    `json:"owner"`
	DAG   string    `json:"dag_id"`
	Extra string    `json:"extra"`
}

func captureAirflow(server *airflowtest.Server) airflowSnapshot {
	s := airflowSnapshot{Pools: server.Pools(), Variables: server.Variables(), Connections: server.Connections()}
	for _, dag := range server.DAGs() {
		s.DAGs = append(s.DAGs, storedDAG{ID: dag.ID, Paused: dag.Paused, Tags: dag.Tags})
	}
	for _, event := range server.Events() {
		if event.DAG != "" {
			s.DAGEvents = append(s.DAGEvents, storedEvent{When: event.When.UTC(), Name: event.Name, Owner: event.Owner, DAG: event.DAG, Extra: event.Extra})
		}
	}
	return s
}

func loadAirflow(server *airflowtest.Server, s airflowSnapshot) {
	server.SetPools(s.Pools...)
	server.SetVariables(s.Variables...)
	server.SetConnections(s.Connections...)
	for _, dag := range s.DAGs {
		server.SetDAGs(airflowtest.DAG{ID: dag.ID, Paused: dag.Paused, Tags: dag.Tags})
	}
	for _, event := range s.DAGEvents {
		server.AddEvent(airflowtest.Event{When: event.When, Name: event.Name, Owner: event.Owner, DAG: event.DAG, Extra: event.Extra})
	}
}

// airflowEntity is the body of a write request, or one element of a bulk request.
type airflowEntity struct {
	Name         string `json:"name"`
	Key          string `json:"key"`
	ConnectionID string `json:"connection_id"`
	Actions      []struct {
		Entities []json.RawMessage `json:"entities"`
	} `json:"actions"`
}

// listWrittenObjects returns the sorted IDs of the objects that server's write requests name, without damper's records.
func listWrittenObjects(tb testing.TB, server *airflowtest.Server) []string {
	tb.Helper()
	var ids []string
	for _, request := range server.Writes() {
		collection, pathName, _ := strings.Cut(strings.TrimPrefix(request.Path, "/"), "/")
		names := []string{pathName}
		if pathName == "" {
			names = parseEntityNames(tb, []byte(request.Body))
		}
		for _, name := range names {
			if !strings.HasPrefix(name, airflowRecordPrefix) {
				ids = append(ids, strings.TrimSuffix(collection, "s")+"/"+name)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func parseEntityNames(tb testing.TB, body []byte) []string {
	tb.Helper()
	var deletedName string
	if json.Unmarshal(body, &deletedName) == nil {
		return []string{deletedName}
	}
	var entity airflowEntity
	requireNoError(tb, json.Unmarshal(body, &entity))
	if len(entity.Actions) == 0 {
		return []string{entity.Name + entity.Key + entity.ConnectionID}
	}
	var names []string
	for _, action := range entity.Actions {
		for _, element := range action.Entities {
			names = append(names, parseEntityNames(tb, element)...)
		}
	}
	return names
}
