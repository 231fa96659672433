package airflowtest

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// FABRole is a stored role of the FAB auth manager.
type FABRole struct {
	Name        string
	Permissions []airflow.Permission
}

func (r FABRole) key() string { return r.Name }

// FABRoles returns the stored roles, oldest first.
func (s *Server) FABRoles() []FABRole {
	defer s.lock()()
	return s.fab.roles.listRows()
}

type fabRoleBody struct {
	Name    string `json:"name"`
	Actions []struct {
		Action   namedObject `json:"action"`
		Resource namedObject `json:"resource"`
	} `json:"actions"`
}

func (b fabRoleBody) listPermissions() []airflow.Permission {
	var permissions []airflow.Permission
	for _, item := range b.Actions {
		permissions = append(permissions, airflow.Permission{Resource: item.Resource.Name, Action: item.Action.Name})
	}
	return permissions
}

func renderFABRole(role FABRole) jsonObject {
	actions := []jsonObject{}
	for _, permission := range role.Permissions {
		actions = append(actions, jsonObject{"action": namedObject{permission.Action}, "resource": namedObject{permission.Resource}})
	}
	return jsonObject{"name": role.Name, "actions": actions}
}

func (s *Server) serveFABRoles(c apiCall) response {
	role, exists := s.fab.roles.get(c.name)
	switch {
	case c.name == "" && c.Method == http.MethodGet:
		roles := listing[FABRole]{collectionField: "roles", sortColumns: "name role_id", render: renderFABRole, columns: map[string]func(FABRole) string{"name": FABRole.key}}
		return roles.serve(s, c, s.fab.roles.listRows())
	case c.name == "" && c.Method == http.MethodPost:
		return s.createFABRole(c)
	case !exists:
		return s.newErrorResponse(http.StatusNotFound, fmt.Sprintf("Role with name '%s' %s", c.name, s.selectByVersion("was not found", "does not exist.")))
	case c.Method == http.MethodGet:
		return newJSONResponse(http.StatusOK, renderFABRole(role))
	case c.Method == http.MethodPatch:
		return s.patchFABRole(c, role)
	case c.Method == http.MethodDelete:
		s.deleteFABRole(c.name)
		return s.selectByVersion(response{status: http.StatusNoContent}, newJSONResponse(http.StatusOK, nil))
	}
	return s.newErrorResponse(http.StatusMethodNotAllowed, "Method Not Allowed")
}

func (s *Server) decodeFABRole(c apiCall) (fabRoleBody, response) {
	body, rejection := s.decodeFABBody[fabRoleBody](c)
	if rejection.isError() {
		return body, rejection
	}
	for _, permission := range body.listPermissions() {
		_, isDAGResource := s.dags.get(permission.DAGID())
		switch {
		case !slices.Contains(fabActions, permission.Action):
			return body, s.newErrorResponse(http.StatusBadRequest, fmt.Sprintf("The specified action: '%s' was not found", permission.Action))
		case !slices.Contains(fabResources, permission.Resource) && !isDAGResource:
			return body, s.newErrorResponse(http.StatusBadRequest, fmt.Sprintf("The specified resource: '%s' was not found", permission.Resource))
		}
	}
	return body, response{}
}

func (s *Server) createFABRole(c apiCall) response {
	body, rejection := s.decodeFABRole(c)
	switch _, exists := s.fab.roles.get(body.Name); {
	case rejection.isError():
		return rejection
	case exists:
		return s.newErrorResponse(http.StatusConflict, fmt.Sprintf("Role with name '%s' already exists", body.Name))
	case s.Major == 2 && body.Actions == nil:
		return newHTMLResponse(http.StatusInternalServerError)
	}
	role := FABRole{Name: body.Name, Permissions: body.listPermissions()}
	s.fab.roles.put(role)
	return newJSONResponse(http.StatusOK, s.selectByVersion(jsonObject{}, renderFABRole(role)))
}

func (s *Server) patchFABRole(c apiCall, role FABRole) response {
	body, rejection := s.decodeFABRole(c)
	if rejection.isError() {
		return rejection
	}
	isUpdated := parseFABMask(c)
	sentPermissions := body.listPermissions()
	switch {
	case s.fab.version == FABReplacing && isUpdated("actions") && body.Actions != nil:
		role.Permissions = sentPermissions
	case isUpdated("actions"), s.fab.version == FABAddOnly: // that release ignores the mask
		role.Permissions = slices.Concat(role.Permissions, airflow.SubtractPermissions(sentPermissions, role.Permissions))
	}
	if isUpdated("name") && body.Name != role.Name {
		if _, isTaken := s.fab.roles.get(body.Name); isTaken {
			return s.newErrorResponse(http.StatusConflict, fmt.Sprintf("Role with name '%s' already exists", body.Name))
		}
		s.fab.roles.remove(role.Name)
		s.replaceAssignedRole(role.Name, body.Name)
		role.Name = body.Name
	}
	s.fab.roles.put(role)
	if s.Major == 3 && isUpdated("actions") {
		role.Permissions = sentPermissions // FastAPI responds with the request, and not with what is stored
	}
	return newJSONResponse(http.StatusOK, renderFABRole(role))
}

func (s *Server) deleteFABRole(name string) {
	s.fab.roles.remove(name)
	s.replaceAssignedRole(name)
}

// replaceAssignedRole gives each user that has the role name the roles in replacements instead.
func (s *Server) replaceAssignedRole(name string, replacements ...string) {
	for _, user := range s.fab.users.listRows() {
		if index := slices.Index(user.Roles, name); index >= 0 {
			user.Roles = slices.Replace(slices.Clone(user.Roles), index, index+1, replacements...)
			s.storeFABUser(user)
		}
	}
}
