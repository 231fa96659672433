package airflowtest

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// jsonBody is the JSON object in a write request.
type jsonBody map[string]json.RawMessage

func (b jsonBody) getString(field string) string {
	var s string
	_ = json.Unmarshal(b[field], &s) // a value that is not a string yields ""
	return s
}

func (b jsonBody) isNull(field string) bool { return string(b[field]) == "null" }

// resource implements the endpoints that pools, variables and connections share. The JSON fields of T are the
// writable fields.
type resource[T keyed] struct {
	listing[T]
	server         *Server
	table          *table[T]
	typeName       string // the object type in error messages
	idField        string
	requiredFields []string // in a create, and in a patch without a mask

	respondWithRow func(T) response                                    // builds the response for one row
	isAddressable  func(name string) bool                              // optional; false for a name that no URL path can address
	validate       func(c apiCall, b jsonBody, mask []string) response // rejects a write, or normalises its body
	beforeStore    func(*T)                                            // optional; called before a row is stored
	upsert         bool
}

func (r resource[T]) serve(c apiCall) response {
	if c.name == "" {
		switch {
		case strings.HasSuffix(c.Path, "/"):
			return r.server.newNotFoundResponse("")
		case c.Method == http.MethodGet:
			return r.listing.serve(r.server, c, r.table.listRows())
		case c.Method == http.MethodPost:
			return r.createRow(c)
		case c.Method == http.MethodPatch && r.server.Major == 3:
			return r.serveBulk(c)
		}
		return r.server.newErrorResponse(http.StatusMethodNotAllowed, "Method Not Allowed")
	}
	row, exists := r.table.get(c.name)
	switch {
	case !exists, r.isAddressable != nil && !r.isAddressable(c.name):
		return r.server.newMissingObjectResponse(r.typeName, c.name)
	case c.Method == http.MethodGet:
		return r.respondWithRow(row)
	case c.Method == http.MethodPatch:
		return r.patchRow(c, row)
	case c.Method == http.MethodDelete:
		if rejection := r.validate(c, nil, nil); rejection.isError() {
			return rejection
		}
		r.table.remove(c.name)
		return response{status: http.StatusNoContent, contentType: r.server.selectByVersion("text/html; charset=utf-8", "application/json")}
	}
	return r.server.newErrorResponse(http.StatusMethodNotAllowed, "Method Not Allowed")
}

func (r resource[T]) createRow(c apiCall) response {
	b, rejection := r.decodeBody(c, json.RawMessage(c.Body), nil)
	if rejection.isError() {
		return rejection
	}
	if _, exists := r.table.get(b.getString(r.idField)); exists && !r.upsert {
		return r.server.newErrorResponse(http.StatusConflict, "`"+b.getString(r.idField)+"` already exists")
	}
	r.table.remove(b.getString(r.idField)) // an upsert gives the row a new id
	var zero T
	createResponse := r.respondWithRow(r.storeRow(zero, b))
	if r.server.Major == 3 && !createResponse.isError() {
		createResponse.status = http.StatusCreated
	}
	return createResponse
}

func (r resource[T]) patchRow(c apiCall, row T) response {
	mask := r.server.parseListParameter(c.Query["update_mask"])
	b, rejection := r.decodeBody(c, json.RawMessage(c.Body), mask)
	if rejection.isError() {
		return rejection
	}
	if b[r.idField] != nil && b.getString(r.idField) != c.name {
		return r.server.newErrorResponse(http.StatusBadRequest, "the name in the body does not match the one in the path")
	}
	if mask != nil {
		maps.DeleteFunc(b, func(field string, _ json.RawMessage) bool { return !slices.Contains(mask, field) })
	}
	return r.respondWithRow(r.storeRow(row, b))
}

func (r resource[T]) decodeBody(c apiCall, data json.RawMessage, mask []string) (jsonBody, response) {
	var b jsonBody
	if json.Unmarshal(data, &b) != nil || b == nil {
		return nil, r.server.newValidationError("body", "json_invalid", marshal(string(data)))
	}
	var row T
	writableFields := marshalFields(row)
	for field, value := range b {
		if writableFields[field] == nil {
			return nil, r.server.newValidationError(field, "extra_forbidden", value)
		}
	}
	if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(data, &row)); ok {
		return nil, r.server.newValidationError(typeErr.Field, "wrong_type", b[typeErr.Field])
	}
	for _, field := range r.requiredFields {
		if mask == nil && (b[field] == nil || b.isNull(field)) {
			return nil, r.server.newValidationError(field, "missing", data)
		}
	}
	if rejection := r.server.validateTeam(b); rejection.isError() {
		return nil, rejection
	}
	return b, r.validate(c, b, mask)
}

// marshalFields includes the team, which the encoding of a row omits if it is empty.
func marshalFields[T any](row T) jsonBody {
	b := jsonBody{teamField: marshal("")}
	_ = json.Unmarshal(marshal(row), &b) // T is a struct
	return b
}

// storeRow merges the fields of b into row and stores it. A null resets its field to the zero value.
func (r resource[T]) storeRow(row T, b jsonBody) T {
	var zero T
	zeroFields := marshalFields(zero)
	for field := range b {
		if b.isNull(field) {
			b[field] = zeroFields[field]
		}
	}
	_ = json.Unmarshal(marshal(b), &row) // decodeBody has checked the types
	if r.beforeStore != nil {
		r.beforeStore(&row)
	}
	r.table.put(row)
	return row
}

func newRowResponder[T any](render func(T) jsonObject, failsToRender func(T) bool) func(T) response {
	return func(row T) response {
		if failsToRender(row) {
			return newHTMLResponse(http.StatusInternalServerError)
		}
		return newJSONResponse(http.StatusOK, render(row))
	}
}
