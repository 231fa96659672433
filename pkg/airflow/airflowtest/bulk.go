package airflowtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
)

type bulkAction struct {
	Action    string            `json:"action"`
	Entities  []json.RawMessage `json:"entities"`
	IfExists  string            `json:"action_on_existence"`
	IfMissing string            `json:"action_on_non_existence"`

	bodies []jsonBody
}

// serveBulk implements Airflow 3's PATCH of a collection. One invalid entity fails the request; any other failure
// fails the entity's entire action, in a response with status 200.
func (r resource[T]) serveBulk(c apiCall) response {
	var request struct{ Actions []*bulkAction }
	if json.Unmarshal([]byte(c.Body), &request) != nil {
		return r.server.newValidationError("actions", "json_invalid", marshal(c.Body))
	}
	for _, a := range request.Actions {
		for _, entity := range a.Entities {
			b := jsonBody{r.idField: entity} // a delete's entities are names
			if a.Action != "delete" {
				var rejection response
				b, rejection = r.decodeBody(c, entity, nil)
				if rejection.isError() {
					return rejection
				}
			}
			a.bodies = append(a.bodies, b)
		}
	}
	results := jsonObject{}
	for _, a := range request.Actions {
		results[a.Action] = r.applyBulkAction(a)
	}
	return newJSONResponse(http.StatusOK, results)
}

func (r resource[T]) applyBulkAction(a *bulkAction) jsonObject {
	isCreate := a.Action == "create"
	policy, status := cmp.Or(a.IfMissing, "fail"), http.StatusNotFound
	if isCreate {
		policy, status = cmp.Or(a.IfExists, "fail"), http.StatusConflict
	}
	var selectedBodies []jsonBody
	for _, b := range a.bodies {
		_, exists := r.table.get(b.getString(r.idField))
		switch {
		case exists != isCreate, policy == "overwrite":
			selectedBodies = append(selectedBodies, b)
		case policy == "fail":
			failure := jsonObject{"error": fmt.Sprint(b.getString(r.idField), ": ", http.StatusText(status)), "status_code": status}
			return jsonObject{"success": []string{}, "errors": []jsonObject{failure}}
		}
	}
	success := []string{}
	for _, b := range selectedBodies {
		name := b.getString(r.idField)
		success = append(success, name)
		var row T // a create resets omitted fields, even when it overwrites
		switch a.Action {
		case "delete": // Airflow deletes even default_pool in a bulk request
			r.table.remove(name)
			continue
		case "update":
			row, _ = r.table.get(name)
		}
		r.storeRow(row, b)
	}
	return jsonObject{"success": success, "errors": []jsonObject{}}
}
