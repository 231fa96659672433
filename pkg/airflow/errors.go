package airflow

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/transport"
)

// Sentinel errors, for errors.Is.
var (
	ErrUnreachable  = errors.New("server is unreachable")
	ErrNotAirflow   = errors.New("response is not from the Airflow API")
	ErrUnauthorized = errors.New("credentials were rejected")
	ErrForbidden    = errors.New("the account lacks the permission")
	ErrNotFound     = errors.New("not found")
	ErrExists       = errors.New("object already exists")
	ErrRedirect     = errors.New("server redirected the request")
	ErrServer       = errors.New("internal server error")
	ErrInconsistent = errors.New("the list kept changing between pages")
	ErrUnsupported  = errors.New("not supported by this server")
	ErrReadOnly     = transport.ErrReadOnly
)

// Error is a request failure whose message contains no secret.
type Error struct {
	Status int // the HTTP status; 0 if there was no response

	kind    error // a sentinel error, or nil
	message string
}

func (e *Error) Error() string {
	if e.Status == 0 {
		return e.message
	}
	return fmt.Sprintf("%s (HTTP %d)", e.message, e.Status)
}

func (e *Error) Unwrap() error { return e.kind }

// StatusCode returns the HTTP status of the Error that err wraps, or 0.
func StatusCode(err error) int {
	if apiErr, ok := errors.AsType[*Error](err); ok {
		return apiErr.Status
	}
	return 0
}

// isFatalError reports whether err is independent of the object, so that requests for other objects would also fail.
func isFatalError(err error) bool {
	return errors.Is(err, ErrUnreachable) || errors.Is(err, ErrUnauthorized)
}

// newStatusError classifies a response with status 300 or above. detail must already be redacted.
func newStatusError(resp *http.Response, detail string) *Error {
	status := resp.StatusCode
	newError := func(kind error, message string) *Error { return &Error{Status: status, kind: kind, message: message} }
	switch {
	case status < http.StatusBadRequest:
		return newError(ErrRedirect, "server redirects"+formatRedirectTarget(resp)+"; redirects are not followed: check the URL")
	case status == http.StatusForbidden:
		return newError(ErrForbidden, "forbidden: the account lacks the permission; check its role")
	case status == http.StatusNotFound && !strings.Contains(resp.Header.Get("Content-Type"), "json"):
		// A gateway without a backend returns 404 even for objects that exist.
		return newError(ErrNotAirflow, "response is not from the Airflow API: check the URL and any proxy")
	case status == http.StatusNotFound:
		return newError(ErrNotFound, ErrNotFound.Error())
	case status == http.StatusConflict:
		return newError(ErrExists, ErrExists.Error())
	case status == http.StatusRequestEntityTooLarge:
		return newError(nil, "request body exceeds the server's size limit")
	case status == http.StatusTooManyRequests:
		return newError(ErrUnreachable, "server rate limit exceeded")
	case isUnavailableStatus(status):
		return newError(ErrUnreachable, "server is unavailable")
	case status >= http.StatusInternalServerError:
		return newError(ErrServer, "internal server error; see Airflow's log for the cause")
	case detail != "":
		return newError(nil, "Airflow rejected the request: "+detail)
	}
	return newError(nil, "Airflow rejected the request")
}

// formatRedirectTarget omits the query, which may contain a token.
func formatRedirectTarget(resp *http.Response) string {
	location, err := resp.Location()
	if err != nil {
		return ""
	}
	return " to " + (&url.URL{Scheme: location.Scheme, Host: location.Host, Path: location.Path}).String()
}

// classifyNetworkError also removes the request URL from err, because callers add the object's name.
func classifyNetworkError(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if loginErr, ok := errors.AsType[loginError](err); ok {
		return loginErr.error
	}
	hint := ""
	switch {
	case errors.Is(err, ErrReadOnly), errors.Is(err, transport.ErrResponseTooLarge):
		return err
	case transport.IsHandshakeError(err), errors.Is(err, http.ErrSchemeMismatch):
		hint = ": check the URL's scheme, the CA and the client certificate"
	case isDialError(err):
		hint = ": check the URL, and that the server is running"
	}
	return &Error{kind: errors.Join(ErrUnreachable, err), message: err.Error() + hint}
}

// parseProblemDetail returns the message in an error response. The message may echo the request.
func parseProblemDetail(body []byte) string {
	var problem struct {
		Detail string `json:"detail"`
		Title  string `json:"title"`
	}
	_ = json.Unmarshal(body, &problem) // any other body format yields ""
	if problem.Detail != "" {
		return problem.Detail
	}
	return problem.Title
}

var (
	fieldNamePattern      = regexp.MustCompile(`^(name|slots|description|include_deferred|key|value|connection_id|conn_type|host|port|schema|login|password|extra)$`)
	validationRulePattern = regexp.MustCompile(`^[a-z]+(_[a-z]+)+$`)
)

// formatValidationErrors lists the field and rule names in an Airflow 3 validation error.
// It omits the rest of body, which echoes the input.
func formatValidationErrors(body []byte) string {
	var problem struct {
		Violations []struct {
			Rule     string            `json:"type"`
			Location []json.RawMessage `json:"loc"`
		} `json:"detail"`
	}
	_ = json.Unmarshal(body, &problem) // any other body format yields ""
	var messages []string
	for _, violation := range problem.Violations {
		if len(violation.Location) == 0 {
			continue
		}
		field := strings.Trim(string(violation.Location[len(violation.Location)-1]), `"`)
		if fieldNamePattern.MatchString(field) && validationRulePattern.MatchString(violation.Rule) {
			messages = append(messages, fmt.Sprintf("%s is invalid (%s)", field, strings.ReplaceAll(violation.Rule, "_", " ")))
		}
	}
	return strings.Join(messages, ", ")
}

func newWrongObjectError() error {
	return &Error{kind: ErrNotAirflow, message: "response describes a different object: a proxy may be rewriting paths"}
}

// addKnownCause appends the result of describeCauses to err, if err is ErrServer.
func (c *Client) addKnownCause(err error, describeCauses func(Capabilities) string) error {
	server := c.detectedServer.Load()
	if server == nil || !errors.Is(err, ErrServer) {
		return err
	}
	if causes := describeCauses(server.version.Capabilities); causes != "" {
		return fmt.Errorf("%w; a known cause is %s", err, causes)
	}
	return err
}
