package airflow_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
)

type auditEvent struct {
	ID    int       `json:"event_log_id"`
	Name  string    `json:"event"`
	Owner string    `json:"owner"`
	DAG   string    `json:"dag_id"`
	Extra string    `json:"extra"`
	Time  time.Time `json:"when"`
}

// captureEvents returns the audit events that action adds.
func (client rawClient) captureEvents(action func()) []auditEvent {
	client.t.Helper()
	var latestPage, newPage struct {
		Events []auditEvent `json:"event_logs"`
	}
	client.getJSON("/eventLogs?order_by=-event_log_id&limit=1", &latestPage)
	latestEvent := append(latestPage.Events, auditEvent{Time: dagStartDate})[0]
	action()
	client.getJSON("/eventLogs?order_by=event_log_id&after="+latestEvent.Time.UTC().Format(time.RFC3339Nano), &newPage)
	// An earlier, concurrent write may have a lower ID and a later time than latestEvent.
	return slices.DeleteFunc(newPage.Events, func(event auditEvent) bool { return event.ID <= latestEvent.ID })
}

func testSecretsInAuditLog(t *testing.T, target backend) {
	client := target.newClient(t)
	ctx := t.Context()
	variables := []airflow.Variable{{Key: "a_password", Value: newSecret(secretValue)}, {Key: "b_token", Value: newSecret(secretValue)}}
	connections := mapSlice([]string{"logged_a", "logged_b"}, func(id string) airflow.Connection {
		return airflow.Connection{ID: id, Type: "http", Password: new(newPlainText(secretValue)), Extra: new(newSecret(`{"api_key": "` + secretValue + `"}`))}
	})
	events := target.newRawClient(t, "admin").captureEvents(func() {
		requireNoError(t, client.CreateVariables(ctx, variables)...)
		requireNoError(t, client.UpdateVariables(ctx, variables)...)
		requireNoError(t, client.CreateConnections(ctx, connections)...)
		requireNoError(t, client.UpdateConnections(ctx, connections)...)
	})
	assertEqual(t, "event count", len(events), 8)
	for _, event := range events {
		if event.Owner != "damper" || strings.Contains(event.Extra, secretValue) {
			t.Errorf("event %s: owner = %s, extra = %s; expected owner damper and no secret", event.Name, event.Owner, event.Extra)
		}
	}
}

func testAuditLog(t *testing.T, target backend) {
	profile := target.profile
	// unmaskedValue is the logged form of the value "clear" if a release that masks by name does not mask that value.
	unmaskedValue := "clear"
	if profile.AuditMasksAllValues {
		unmaskedValue = airflow.Mask
	}
	failedCreateEvent := ""
	if profile.AuditsFailedWrites {
		failedCreateEvent = "post_pool"
	}
	steps := []struct {
		request, body                string
		airflow2Event, airflow3Event string // empty if no event is logged
		extra                        string
	}{
		{"POST /pools", `{"name":"seen","slots":1}`, "api.post_pool", "post_pool", `{"name":"seen","slots":1}`},
		{"POST /pools", `{"name":"seen","slots":1}`, "api.post_pool", failedCreateEvent, `{"name":"seen","slots":1}`},
		{
			"PATCH /pools/seen?update_mask=slots", `{"name":"seen","slots":2,"include_deferred":false}`, "api.patch_pool", "patch_pool",
			`{"include_deferred":false,"name":"seen","pool_name":"seen","slots":2,"update_mask":"slots"}`,
		},
		{"DELETE /pools/seen", "", "api.delete_pool", "delete_pool", `{"pool_name":"seen"}`},
		{"POST /variables", `{"key":"seen_secret","value":"v"}`, "api.variable.create", "post_variable", `{"key":"seen_secret","value":"***"}`},
		{"PATCH /variables/seen_secret", `{"value":"clear","key":"seen_secret"}`, "api.variable.edit", "patch_variable", `{"key":"seen_secret","value":"` + unmaskedValue + `"}`},
		{"DELETE /variables/seen_secret", "", "api.variable.delete", "delete_variable", `{"variable_key":"seen_secret"}`},
		{
			"PATCH /variables", `{"actions":[{"action":"create","entities":[{"key":"bulk_secret","value":"clear"}]}]}`, "", "bulk_variables",
			`{"actions":[{"action":"create","entities":[{"key":"bulk_secret","value":"` + unmaskedValue + `"}]}]}`,
		},
		{
			"POST /connections", `{"connection_id":"seen","conn_type":"http","password":"seen-once","extra":"{\"link\":\"clear\",\"token\":\"seen-twice\"}"}`,
			"api.connection.create", "post_connection", `{"conn_type":"http","connection_id":"seen","extra":{"link":"` + unmaskedValue + `","token":"***"},"password":"***"}`,
		},
		{"PATCH /connections/seen", `{"connection_id":"seen","conn_type":"fs"}`, "api.connection.edit", "patch_connection", `{"conn_type":"fs","connection_id":"seen"}`},
		{"DELETE /connections/seen", "", "api.connection.delete", "delete_connection", `{"connection_id":"seen"}`},
		{"PATCH /dags/hourly", `{"is_paused":true}`, "api.patch_dag", "patch_dag", fmt.Sprintf(`{"is_paused":%t}`, profile.AuditsPauseDirection)},
	}
	client := target.newRawClient(t, "admin")
	var expectedEvents []auditEvent
	actual := client.captureEvents(func() {
		for _, step := range steps {
			client.sendRequest(step.request, step.body)
			if name := selectByVersion(target.major, step.airflow2Event, step.airflow3Event); name != "" {
				expectedEvents = append(expectedEvents, auditEvent{Name: name, Owner: "admin", Extra: step.extra})
			}
		}
	})
	expectedEvents[len(expectedEvents)-1].DAG = "hourly"
	assertEqual(t, "events", mapSlice(actual, func(event auditEvent) auditEvent {
		var fields map[string]json.RawMessage
		requireNoError(t, json.Unmarshal([]byte(event.Extra), &fields))
		delete(fields, "method") // Airflow 3 adds this field
		sortedJSON, err := json.Marshal(fields)
		requireNoError(t, err)
		return auditEvent{Name: event.Name, Owner: event.Owner, DAG: event.DAG, Extra: string(sortedJSON)}
	}), expectedEvents)
}

// testMaskingCapabilities compares the client's predictions with what the audit log stores.
func testMaskingCapabilities(t *testing.T, target backend) {
	client := target.newClient(t)
	ctx := t.Context()
	version, err := client.GetVersion(ctx)
	requireNoError(t, err)
	rawClient := target.newRawClient(t, "admin")

	keys := []string{"vendor", "Vendor_Token", "http_proxy", "aws_access_key", "sentry_dsn", "private-key", "privateKey", "credential", "credential_id"}
	events := rawClient.captureEvents(func() {
		for _, key := range keys {
			requireNoError(t, client.CreateVariables(ctx, []airflow.Variable{{Key: key, Value: newSecret("unmasked-" + key)}})...)
		}
	})
	assertEqual(t, "masked variables by "+strings.Join(keys, ", "), mapSlice(events, func(event auditEvent) bool { return !strings.Contains(event.Extra, "unmasked-") }),
		mapSlice(keys, version.AuditMasksVariable))
	requireNoError(t, client.DeleteVariables(ctx, keys)...)

	// In a path, 0 is a list index.
	paths := []string{"link", "token", "in token", "token in 0", "in 0 token", "in in in in in token", "in in in in in in token",
		"in in in in in 0 token", "in in in in in in 0 token", "token in in in in in in"}
	for i, path := range paths {
		for j, value := range []string{`"918273645"`, "918273645"} {
			extra := value
			var segments []airflow.PathSegment
			for _, key := range slices.Backward(strings.Fields(path)) {
				segments = slices.Insert(segments, 0, airflow.PathSegment{Key: key, IsListItem: key == "0"})
				if key == "0" {
					extra = "[" + extra + "]"
				} else {
					extra = fmt.Sprintf("{%q: %s}", key, extra)
				}
			}
			events := rawClient.captureEvents(func() {
				requireNoError(t, client.CreateConnections(ctx, []airflow.Connection{{ID: fmt.Sprint("depth_", i, "_", j), Type: "http", Extra: new(newSecret(extra))}})...)
			})
			assertEqual(t, "extra "+extra+" is masked", !strings.Contains(events[0].Extra, "918273645"), version.AuditMasksExtra(segments, j == 0))
		}
	}
}

func testAuditEvents(t *testing.T, target backend) {
	client := target.newClient(t)
	ctx := t.Context()
	for _, isPaused := range []bool{false, true} {
		requireNoError(t, client.SetPaused(ctx, []string{"hourly"}, isPaused)...)
		events, _, err := client.ListEvents(ctx, airflow.EventQuery{DAG: "hourly"})
		requireNoError(t, err)
		isDirectionUnknown := !target.profile.AuditsPauseDirection
		assertEqual(t, "IsPause and IsDirectionUnknown", []bool{events[0].IsPause, events[0].IsDirectionUnknown}, []bool{isPaused || isDirectionUnknown, isDirectionUnknown})
	}
	if target.major == 2 {
		return // only an Admin can read the audit log
	}
	version, err := client.GetVersion(ctx)
	requireNoError(t, err)
	_, eventCount, err := target.newClientAs(t, "op", "op").ListEvents(ctx, airflow.EventQuery{Kinds: []string{"pool"}})
	requireNoError(t, err)
	assertEqual(t, "pool events are hidden from an Op", eventCount == 0, version.AuditHidesEventsWithoutDAG)
}
