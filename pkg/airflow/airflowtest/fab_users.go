package airflowtest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// FABUser is a stored user of the FAB auth manager. It is also an account that can log in.
type FABUser struct {
	Username, Email, FirstName, LastName, Password string
	Roles                                          []string
}

// key ignores the letter case, as FAB does.
func (u FABUser) key() string { return strings.ToLower(u.Username) }

// SetFABUsers stores users.
func (s *Server) SetFABUsers(users ...FABUser) {
	defer s.lock()()
	for _, user := range users {
		s.storeFABUser(user)
	}
}

// FABUser returns a stored user.
func (s *Server) FABUser(username string) (FABUser, bool) {
	defer s.lock()()
	return s.fab.users.get(strings.ToLower(username))
}

func (s *Server) storeFABUser(user FABUser) {
	s.fab.users.put(user)
	s.roles[user.Username] = 0
	for _, role := range user.Roles {
		s.roles[user.Username] = max(s.roles[user.Username], accessByRole[role])
	}
}

// findFABUser returns the user that has the username or the e-mail address login.
func (s *Server) findFABUser(login string) (FABUser, bool) {
	for _, user := range s.fab.users.listRows() {
		if strings.EqualFold(user.Username, login) || user.Email == login {
			return user, true
		}
	}
	return FABUser{}, false
}

type fabUserBody struct {
	Username  string        `json:"username"`
	Email     string        `json:"email"`
	FirstName string        `json:"first_name"`
	LastName  string        `json:"last_name"`
	Password  string        `json:"password"`
	Roles     []namedObject `json:"roles"`
}

func renderFABUser(user FABUser) jsonObject {
	roles := []namedObject{}
	for _, role := range user.Roles {
		roles = append(roles, namedObject{role})
	}
	return jsonObject{"username": user.Username, "email": user.Email, "first_name": user.FirstName, "last_name": user.LastName, "roles": roles, "active": true}
}

func (s *Server) serveFABUsers(c apiCall) response {
	user, exists := s.fab.users.get(strings.ToLower(c.name))
	switch {
	case c.name == "" && c.Method == http.MethodGet:
		return listing[FABUser]{collectionField: "users", sortColumns: "id", render: renderFABUser}.serve(s, c, s.fab.users.listRows())
	case c.name == "" && c.Method == http.MethodPost:
		return s.writeFABUser(c, FABUser{Roles: []string{"Public"}}) // the registration role
	case !exists:
		return s.newErrorResponse(http.StatusNotFound, fmt.Sprintf("The User with username `%s` was not found", c.name))
	case c.Method == http.MethodGet:
		return newJSONResponse(http.StatusOK, renderFABUser(user))
	case c.Method == http.MethodPatch:
		return s.writeFABUser(c, user)
	case c.Method == http.MethodDelete:
		s.fab.users.remove(user.key())
		delete(s.roles, user.Username)
		return response{status: http.StatusNoContent}
	}
	return s.newErrorResponse(http.StatusMethodNotAllowed, "Method Not Allowed")
}

// writeFABUser applies a create or an update to user.
func (s *Server) writeFABUser(c apiCall, user FABUser) response {
	body, rejection := s.decodeFABBody[fabUserBody](c)
	if !rejection.isError() {
		rejection = s.validateFABUser(c, body, user)
	}
	if rejection.isError() {
		return rejection
	}
	isUpdated := parseFABMask(c)
	setField := func(field string, stored *string, sent string) {
		if isUpdated(field) && sent != "" {
			*stored = sent
		}
	}
	user.Username = cmp.Or(user.Username, body.Username)
	setField("email", &user.Email, body.Email)
	setField("first_name", &user.FirstName, body.FirstName)
	setField("last_name", &user.LastName, body.LastName)
	setField("password", &user.Password, body.Password)
	if isUpdated("roles") && len(body.Roles) > 0 {
		user.Roles = nil
		for _, role := range body.Roles {
			user.Roles = append(user.Roles, role.Name)
		}
	}
	s.storeFABUser(user)
	return newJSONResponse(http.StatusOK, renderFABUser(user))
}

func (s *Server) validateFABUser(c apiCall, body fabUserBody, stored FABUser) response {
	isCreate := c.Method == http.MethodPost
	lacksField := slices.Contains([]string{body.Username, body.Email, body.FirstName, body.LastName}, "")
	if lacksField && (isCreate || s.Major == 2) || isCreate && s.Major == 3 && body.Password == "" {
		return s.newValidationError("body", "missing", marshal(c.Body))
	}
	for _, login := range []string{body.Username, body.Email} {
		if other, exists := s.findFABUser(login); exists && other.Username != stored.Username {
			return s.newErrorResponse(http.StatusConflict, "`"+login+"` already exists")
		}
	}
	for _, role := range body.Roles {
		if _, exists := s.fab.roles.get(role.Name); !exists {
			return s.newErrorResponse(http.StatusBadRequest, "Unknown roles: '"+role.Name+"'")
		}
	}
	return response{}
}
