package nomadtest

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"

	"github.com/hashicorp/nomad/api"
)

var variablePathPattern = regexp.MustCompile(`^[a-zA-Z0-9_~/-]{1,128}$`)

func getVariableKey(r *http.Request) objectKey {
	return objectKey{namespace: getNamespace(r), name: r.PathValue("path")}
}

func (s *Server) handleListVariables(r *http.Request) response {
	list := []*api.VariableMetadata{}
	for _, variable := range selectListed(r, s.variables) {
		list = append(list, variable.Metadata())
	}
	return newJSONResponse(http.StatusOK, list)
}

func (s *Server) handleGetVariable(r *http.Request) response {
	variable := s.variables[getVariableKey(r)]
	if variable == nil {
		return newTextResponse(http.StatusNotFound, "variable not found")
	}
	return newJSONResponse(http.StatusOK, variable)
}

func (s *Server) handlePutVariable(r *http.Request) response {
	key := getVariableKey(r)
	var requestVariable api.Variable
	if err := json.NewDecoder(r.Body).Decode(&requestVariable); err != nil {
		return newTextResponse(http.StatusBadRequest, "decode variable: %v", err)
	}
	if !variablePathPattern.MatchString(key.name) {
		return newTextResponse(http.StatusBadRequest, "invalid path %q", key.name)
	}
	current := s.variables[key]
	isLocked := current != nil && current.Lock != nil
	holdsLock := isLocked && requestVariable.Lock != nil && requestVariable.Lock.ID == current.Lock.ID
	query := r.URL.Query()
	switch {
	case query.Has("lock-renew") || query.Has("lock-release"):
		if !holdsLock {
			return newTextResponse(http.StatusConflict, "variable is not locked with this ID")
		}
		if query.Has("lock-release") {
			current.Lock = nil
			current.ModifyIndex = s.incrementIndex()
		}
		return newJSONResponse(http.StatusOK, current)
	case isLocked && !holdsLock, !matchesCheckIndex(r, current):
		return newConflictResponse(key, current)
	case len(requestVariable.Items) == 0 && requestVariable.Lock == nil:
		return newTextResponse(http.StatusBadRequest, "variable missing required Items object")
	}
	requestVariable.Namespace = key.namespace
	requestVariable.Path = key.name
	requestVariable.ModifyIndex = s.incrementIndex()
	requestVariable.CreateIndex = requestVariable.ModifyIndex
	if current != nil {
		requestVariable.CreateIndex = current.CreateIndex
	}
	s.variables[key] = &requestVariable
	return newJSONResponse(http.StatusOK, requestVariable)
}

func (s *Server) handleDeleteVariable(r *http.Request) response {
	key := getVariableKey(r)
	current := s.variables[key]
	if !matchesCheckIndex(r, current) || current != nil && current.Lock != nil {
		return newConflictResponse(key, current)
	}
	delete(s.variables, key)
	s.incrementIndex()
	return response{status: http.StatusNoContent}
}

// matchesCheckIndex reports whether the request's cas parameter, if any, is the index of current, which may be nil.
func matchesCheckIndex(r *http.Request, current *api.Variable) bool {
	var index uint64
	if current != nil {
		index = current.ModifyIndex
	}
	return !r.URL.Query().Has("cas") || r.URL.Query().Get("cas") == strconv.FormatUint(index, 10)
}

func newConflictResponse(key objectKey, current *api.Variable) response {
	if current == nil {
		current = &api.Variable{Namespace: key.namespace, Path: key.name}
	}
	return newJSONResponse(http.StatusConflict, current)
}
