package airflowtest

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// Connection is a stored connection.
type Connection struct {
	ID          string `json:"connection_id"`
	Type        string `json:"conn_type"`
	Description string `json:"description"`
	Host        string `json:"host"`
	Port        int    `json:"port"`
	Schema      string `json:"schema"`
	Login       string `json:"login"`
	Password    string `json:"password"`
	Extra       string `json:"extra"`
	Team        string `json:"team_name,omitempty"`
}

func (c Connection) key() string { return c.ID }

// SetConnections stores connections.
func (s *Server) SetConnections(connections ...Connection) {
	defer s.lock()()
	s.connections.put(connections...)
	for i := range connections {
		s.recordPassword(&connections[i])
	}
}

// Connection returns a stored connection.
func (s *Server) Connection(id string) (Connection, bool) {
	defer s.lock()()
	return s.connections.get(id)
}

// Connections returns the stored connections, oldest first.
func (s *Server) Connections() []Connection {
	defer s.lock()()
	return s.connections.listRows()
}

// recordPassword emulates a worker, which masks every password that it has ever loaded: in the extra of every
// connection, and on Airflow 3 also in every variable. Airflow 3 ignores short passwords.
func (s *Server) recordPassword(c *Connection) {
	if len(c.Password) >= s.selectByVersion(1, 5) && !slices.Contains(s.passwords, c.Password) {
		s.passwords = append(s.passwords, c.Password)
	}
}

// hasInvalidExtra reports whether the model refuses to return the stored extra, which only SQL or Airflow 2 can have written.
func (s *Server) hasInvalidExtra(c Connection) bool {
	var extra jsonBody
	return s.Major == 3 && c.Extra != "" && json.Unmarshal([]byte(c.Extra), &extra) != nil
}

func (s *Server) newConnectionResource() resource[Connection] {
	return resource[Connection]{
		server: s, table: &s.connections, typeName: "Connection", idField: "connection_id", requiredFields: []string{"connection_id", "conn_type"},
		collectionField: "connections", filters: s.selectByVersion("", "connection_id_pattern"), sortColumns: "connection_id",
		columns: map[string]func(Connection) string{"connection_id": Connection.key},
		render: func(c Connection) jsonObject {
			listRow := s.renderConnection(c)
			if s.Major == 2 {
				delete(listRow, "extra")
			}
			return listRow
		},
		failsToRender:  s.hasInvalidExtra,
		respondWithRow: newRowResponder(s.renderConnection, s.hasInvalidExtra),
		validate:       s.validateConnection,
		beforeStore:    s.recordPassword,
	}
}

func (s *Server) renderConnection(c Connection) jsonObject {
	if json.Valid([]byte(c.Extra)) {
		c.Extra = s.newMasker(defaultMaskDepth).redactJSON(c.Extra, "")
	}
	responseObject := jsonObject{
		"connection_id": c.ID, "conn_type": c.Type, "description": nullIfZero(c.Description), "host": nullIfZero(c.Host),
		"port": nullIfZero(c.Port), "schema": nullIfZero(c.Schema), "login": nullIfZero(c.Login), "extra": nullIfZero(c.Extra),
	}
	if s.Major == 3 {
		responseObject["password"] = nil
		if c.Password != "" {
			responseObject["password"] = airflow.Mask
		}
	}
	return s.addTeam(c.Team, responseObject)
}

var connectionIDPattern = regexp.MustCompile(`^[\w.-]{1,200}$`)

func (s *Server) validateConnection(c apiCall, b jsonBody, mask []string) response {
	var extra jsonBody
	switch {
	case c.Method == http.MethodDelete:
		return response{}
	case s.Major == 3 && (b["connection_id"] == nil || b["conn_type"] == nil):
		return s.newValidationError("conn_type", "missing", marshal(b))
	case b["connection_id"] != nil && !connectionIDPattern.MatchString(b.getString("connection_id")):
		return s.newValidationError("connection_id", "string_pattern_mismatch", b["connection_id"])
	case s.Major == 3 && b.getString("extra") != "" && json.Unmarshal([]byte(b.getString("extra")), &extra) != nil:
		return s.newValidationError("extra", "value_error", b["extra"])
	case s.Major == 2 && b.isNull("password"):
		return s.newValidationError("password", "not_nullable", b["password"])
	case s.Major == 2 && slices.ContainsFunc(mask, func(field string) bool { return b[field] == nil }):
		return s.newErrorResponse(http.StatusBadRequest, "a field of the update mask is not in the body")
	}
	if b.getString("password") == "" && !b.isNull("password") {
		delete(b, "password") // Airflow ignores an empty password
	}
	if storedConnection, exists := s.connections.get(c.name); exists && s.Major == 3 {
		if s.hasInvalidExtra(storedConnection) && !b.isNull("extra") {
			return newHTMLResponse(http.StatusInternalServerError) // the merge or the response reads the stored extra
		}
		s.restoreMaskedSecrets(b, storedConnection)
	}
	return response{}
}

// restoreMaskedSecrets emulates Airflow 3's PATCH of one connection: a masked value in the request keeps the
// stored secret, and extra is re-serialised.
func (s *Server) restoreMaskedSecrets(b jsonBody, storedConnection Connection) {
	if b.getString("password") == airflow.Mask {
		delete(b, "password")
	}
	var storedExtra jsonBody
	if b.getString("extra") == "" || json.Unmarshal([]byte(storedConnection.Extra), &storedExtra) != nil {
		return
	}
	extra := reserializeJSON(b.getString("extra"))
	for key, value := range storedExtra {
		if s.isSensitiveName(key) {
			label := formatPythonString(key) + ": "
			extra = strings.Replace(extra, label+formatPythonString(airflow.Mask), label+string(value), 1)
		}
	}
	b["extra"] = marshal(extra)
}
