package airflowtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

var apiRootPattern = regexp.MustCompile(`^/api/v[12]`)

// jsonObject is a JSON object in a response. Its fields differ between the versions.
type jsonObject = map[string]any

type response struct {
	status      int
	contentType string
	location    string
	body        []byte
}

func (r response) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", r.contentType)
	if r.location != "" {
		w.Header().Set("Location", r.location)
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // the client may have disconnected
}

func (r response) isError() bool { return r.status >= http.StatusBadRequest }

func newJSONResponse(status int, body jsonObject) response {
	return response{status: status, contentType: "application/json", body: marshal(body)}
}

func newHTMLResponse(status int) response {
	return response{status: status, contentType: "text/html; charset=utf-8", body: fmt.Appendf(nil, "<h1>%s</h1>", http.StatusText(status))}
}

func (s *Server) newErrorResponse(status int, detail string) response {
	if s.Major == 3 {
		return newJSONResponse(status, jsonObject{"detail": detail})
	}
	r := newJSONResponse(status, jsonObject{"detail": detail, "status": status, "title": http.StatusText(status), "type": "about:blank"})
	r.contentType = "application/problem+json"
	return r
}

func (s *Server) newNotFoundResponse(name string) response {
	return s.newErrorResponse(http.StatusNotFound, fmt.Sprintf("`%s` was not found", name))
}

// newMissingObjectResponse is the 404 of an endpoint that exists. Airflow 2 does not name a missing variable.
func (s *Server) newMissingObjectResponse(typeName, name string) response {
	if s.Major == 2 && typeName == "Variable" {
		return s.newErrorResponse(http.StatusNotFound, "Variable does not exist")
	}
	return s.newErrorResponse(http.StatusNotFound, fmt.Sprintf("The %s `%s` was not found", typeName, name))
}

// newValidationError rejects field and, like the real servers, echoes the input.
func (s *Server) newValidationError(field, rule string, input json.RawMessage) response {
	if s.Major == 2 {
		return s.newErrorResponse(http.StatusBadRequest, fmt.Sprintf("%s: %s - '%s'", input, rule, field))
	}
	return newJSONResponse(http.StatusUnprocessableEntity, jsonObject{"detail": []jsonObject{{"type": rule, "loc": []string{"body", field}, "input": input}}})
}

// apiCall is an authenticated request.
type apiCall struct {
	Request
	account    string
	receivedAt time.Time
	name       string // the path below the collection
}

func (s *Server) apiRoot() string { return fmt.Sprint("/api/v", s.Major-1) }

func (s *Server) handleRequest(r *http.Request, request Request) response {
	defer s.lock()()
	inAPI := strings.HasPrefix(r.URL.Path, s.apiRoot()+"/")
	switch {
	case s.Major == 3 && r.Method == http.MethodPost && r.URL.Path == loginPath:
		return s.serveLogin(request)
	case s.Profile.HasCurrentUser && r.URL.Path == "/ui/auth/me":
		return s.serveCurrentUser(r)
	case strings.HasPrefix(r.URL.Path, fabRoot):
		return s.serveFAB(r, request)
	case s.Profile.HasTeams && r.URL.Path == "/ui/teams":
		return s.serveTeams(r, request)
	case !inAPI && s.Major == 2:
		return newHTMLResponse(http.StatusNotFound)
	case !inAPI:
		return s.newNotFoundResponse(r.URL.Path)
	case request.Path == "/version":
		return newJSONResponse(http.StatusOK, jsonObject{"version": s.version, "git_version": nil})
	case s.Major == 2 && len(request.Body) > 1<<20:
		return newHTMLResponse(http.StatusRequestEntityTooLarge)
	}
	account, rejection := s.authenticate(r)
	if rejection.isError() {
		return rejection
	}
	return s.routeCall(apiCall{Request: request, account: account, receivedAt: time.Now()})
}

func (s *Server) routeCall(c apiCall) response {
	collection, name, _ := strings.Cut(c.Path[1:], "/")
	c.name = name
	if s.Major == 2 && strings.HasPrefix(name, "/") {
		return response{status: http.StatusPermanentRedirect, location: s.apiRoot() + "/" + collection + name}
	}
	if !s.isAuthorized(c.account, c.Method, collection) {
		return s.newErrorResponse(http.StatusForbidden, "Forbidden")
	}
	var r response
	switch collection {
	case "pools":
		r = s.newPoolResource().serve(c)
	case "variables":
		r = s.newVariableResource().serve(c)
	case "connections":
		r = s.newConnectionResource().serve(c)
	case "dags":
		r = s.serveDAGs(c)
	case "dagSources":
		r = s.serveDAGCode(c)
	case "providers":
		r = s.listProviders(c)
	case "importErrors":
		r = s.serveImportErrors()
	case "eventLogs":
		r = s.listEvents(c)
	default:
		return s.newNotFoundResponse(c.Path)
	}
	// Some releases commit the event before executing the write; other releases commit both in one transaction.
	if c.Method != http.MethodGet && r.status != http.StatusMethodNotAllowed && (s.Profile.AuditsFailedWrites || !r.isError()) {
		s.auditWrite(c, collection)
	}
	return r
}

// selectByVersion returns the argument for this server's major version.
func (s *Server) selectByVersion[T any](airflow2, airflow3 T) T {
	if s.Major == 2 {
		return airflow2
	}
	return airflow3
}

// marshal encodes this package's own values, for which encoding cannot fail.
func marshal[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

func nullIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
