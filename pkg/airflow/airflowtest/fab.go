package airflowtest

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
)

const fabRoot = "/auth/fab/v1/"

// The releases of the FAB provider whose API for roles and users is emulated. Each is written from its source.
const (
	FABOfAirflow2 = "1.4.0" // Connexion
	FABAddOnly    = "3.8.0" // FastAPI; the update of a role only adds permissions
	FABReplacing  = "3.9.0" // the update of a role replaces its permissions
)

var (
	fabActions   = []string{"can_create", "can_delete", "can_edit", "can_read", "menu_access"}
	fabResources = []string{"Audit Logs", "Connections", "DAG Runs", "DAGs", "Pools", "Roles", "Users", "Variables", "Website"}
	// accessByRole has the permissions that the built-in roles give outside the FAB API.
	accessByRole = map[string]Role{"Admin": Admin, "Op": Op, "User": Viewer, "Viewer": Viewer, "Public": 0}
)

// fabState is the database of the FAB auth manager.
type fabState struct {
	version string // empty if the server has another auth manager
	roles   table[FABRole]
	users   table[FABUser]
}

// EnableFAB makes FAB the auth manager, with the built-in roles and a user for each account. An Airflow 2 starts with it.
func (s *Server) EnableFAB(providerVersion string) {
	defer s.lock()()
	s.fab.version = providerVersion
	var allPermissions []airflow.Permission
	for _, resourceName := range fabResources {
		for _, action := range fabActions {
			allPermissions = append(allPermissions, airflow.Permission{Resource: resourceName, Action: action})
		}
	}
	readPermissions := []airflow.Permission{{Resource: "DAGs", Action: "can_read"}, airflow.WebsitePermission}
	s.fab.roles.put(FABRole{"Admin", allPermissions}, FABRole{Name: "Public"})
	for _, name := range []string{"Viewer", "User", "Op"} {
		s.fab.roles.put(FABRole{name, slices.Clone(readPermissions)})
	}
	for _, account := range slices.Sorted(maps.Keys(s.roles)) {
		role := map[Role]string{Admin: "Admin", Op: "Op", Viewer: "Viewer"}[s.roles[account]]
		s.fab.users.put(FABUser{Username: account, Email: account + EmailSuffix, FirstName: account, LastName: "lab", Password: account, Roles: []string{role}})
	}
}

func (s *Server) serveFAB(r *http.Request, request Request) response {
	if s.fab.version == "" {
		return newHTMLResponse(http.StatusOK) // the simple auth manager's login page
	}
	account, rejection := s.authenticate(r)
	switch {
	case rejection.isError():
		return rejection
	case s.roles[account] != Admin:
		return s.newErrorResponse(http.StatusForbidden, "Forbidden")
	}
	collection, name, _ := strings.Cut(strings.TrimPrefix(request.Path, fabRoot), "/")
	call := apiCall{Request: request, account: account, name: name}
	switch collection {
	case "roles":
		return s.serveFABRoles(call)
	case "users":
		return s.serveFABUsers(call)
	}
	return s.newNotFoundResponse(request.Path)
}

func (s *Server) listProviders(c apiCall) response {
	var versions []string
	if s.fab.version != "" {
		versions = append(versions, s.fab.version)
	}
	renderProvider := func(version string) jsonObject {
		return jsonObject{"package_name": "apache-airflow-providers-fab", "version": version}
	}
	return listing[string]{collectionField: "providers", render: renderProvider}.servePage(s, c, versions)
}

// serveDAGCode implements /dagSources, which takes a file token on Airflow 2 and a DAG's ID on Airflow 3.
func (s *Server) serveDAGCode(c apiCall) response {
	dag, exists := s.dags.get(strings.TrimSuffix(c.name, s.selectByVersion(".py", "")))
	if !exists {
		return s.newNotFoundResponse(c.name)
	}
	return newJSONResponse(http.StatusOK, jsonObject{"content": dag.Code})
}

type namedObject struct {
	Name string `json:"name"`
}

// decodeFABBody rejects unknown fields, as both implementations do.
func (s *Server) decodeFABBody[T any](c apiCall) (T, response) {
	var body T
	decoder := json.NewDecoder(strings.NewReader(c.Body))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&body) != nil {
		return body, s.newValidationError("body", "extra_forbidden", marshal(c.Body))
	}
	return body, response{}
}

// parseFABMask returns whether update_mask includes field. Both implementations split one parameter at commas.
func parseFABMask(c apiCall) (includes func(field string) bool) {
	mask := c.Query.Get("update_mask")
	return func(field string) bool { return mask == "" || slices.Contains(strings.Split(mask, ","), field) }
}
