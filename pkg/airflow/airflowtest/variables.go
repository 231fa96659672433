package airflowtest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// Variable is a stored variable. Value is unmasked, as a task receives it.
type Variable struct {
	Key         string `json:"key"`
	Value       string `json:"value"`
	Description string `json:"description"`
	Team        string `json:"team_name,omitempty"`

	// Undecryptable makes a read of the variable fail with status 500, and on Airflow 3 also a read of any page that
	// contains it, unless Profile.NullsUndecryptable is set.
	Undecryptable bool `json:"-"`
}

func (v Variable) key() string { return v.Key }

// SetVariables stores variables, as a task does.
func (s *Server) SetVariables(variables ...Variable) {
	defer s.lock()()
	s.variables.put(variables...)
}

// Variable returns a stored variable.
func (s *Server) Variable(key string) (Variable, bool) {
	defer s.lock()()
	return s.variables.get(key)
}

// Variables returns the stored variables, oldest first.
func (s *Server) Variables() []Variable {
	defer s.lock()()
	return s.variables.listRows()
}

// RemoveVariables removes stored variables.
func (s *Server) RemoveVariables(keys ...string) {
	defer s.lock()()
	s.variables.remove(keys...)
}

func (s *Server) newVariableResource() resource[Variable] {
	return resource[Variable]{
		server: s, table: &s.variables, typeName: "Variable", idField: "key", requiredFields: []string{"key", "value"}, upsert: s.Major == 2,
		collectionField: "variables", filters: s.selectByVersion("", "variable_key_pattern"), sortColumns: "key", render: s.renderVariable,
		columns:        map[string]func(Variable) string{"key": Variable.key},
		failsToRender:  func(v Variable) bool { return s.Major == 3 && s.failsToRenderVariable(v) },
		respondWithRow: newRowResponder(s.renderVariable, s.failsToRenderVariable),
		isAddressable:  func(key string) bool { return !strings.Contains(key, "\n") },
		validate:       s.validateVariable,
		beforeStore:    func(v *Variable) { v.Undecryptable = false },
	}
}

func (s *Server) failsToRenderVariable(v Variable) bool {
	return v.Undecryptable && !s.Profile.NullsUndecryptable || s.Major == 3 && hasOversizedInteger(v.Value)
}

func (s *Server) renderVariable(v Variable) jsonObject {
	masker := s.newMasker(s.Profile.VariableMaskDepth)
	value := &v.Value
	switch {
	case v.Undecryptable:
		value = nil
	case s.Major == 2:
	case json.Valid([]byte(v.Value)) && s.Profile.MasksJSONByVariableKey:
		value = new(masker.redactJSON(v.Value, v.Key))
	case json.Valid([]byte(v.Value)):
		value = new(masker.redactJSON(v.Value, ""))
	case s.isSensitiveName(v.Key):
		value = new(airflow.Mask)
	default:
		value = new(masker.replaceSecrets(v.Value))
	}
	return s.addTeam(v.Team, jsonObject{"key": v.Key, "value": value, "description": nullIfZero(v.Description)})
}

func (s *Server) validateVariable(c apiCall, b jsonBody, mask []string) response {
	switch {
	case c.Method == http.MethodDelete:
	case b["key"] == nil, b["value"] == nil:
		return s.newValidationError("value", "missing", marshal(b))
	case utf8.RuneCountInString(b.getString("key")) > 250:
		return s.selectByVersion(newHTMLResponse(http.StatusInternalServerError), s.newValidationError("key", "string_too_long", b["key"]))
	case s.Major == 2 && b.isNull("description"):
		return s.newValidationError("description", "not_nullable", b["description"])
	case s.Major == 2 && slices.Contains(mask, "value"):
		return s.newErrorResponse(http.StatusBadRequest, "Unknown field 'value' in update mask")
	}
	return response{}
}
