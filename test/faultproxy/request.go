package faultproxy

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Request is a request that reached the proxy. Path and Query are as sent, still escaped.
type Request struct {
	Time                time.Time
	Method, Path, Query string
	Header              http.Header
	Body                string
}

// String omits the headers and the body, which can contain secrets.
func (r Request) String() string {
	return strings.TrimSuffix(r.Method+" "+r.Path+"?"+r.Query, "?")
}

// A Match is a predicate on requests. It must not call the proxy.
type Match func(Request) bool

// Any matches every request.
func Any(Request) bool { return true }

// readOnlyPathPattern matches the paths where a POST or PUT changes nothing.
var readOnlyPathPattern = regexp.MustCompile(`(/auth/token|/login/|/v1/jobs/(parse|statuses)|/v1/validate/job|/v1/job/.+/plan)$`)

// Reads matches the requests that change nothing, including logins and Nomad's parse and plan.
func Reads(r Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead ||
		r.Method != http.MethodDelete && readOnlyPathPattern.MatchString(r.Path)
}

// Writes matches the requests that can change the server.
func Writes(r Request) bool { return !Reads(r) }

// ObjectWrites matches the writes other than those of damper's apply lock and apply record.
func ObjectWrites(r Request) bool { return Writes(r) && !Bookkeeping(r) }

// Bookkeeping matches the reads and writes of damper's apply lock and apply record.
func Bookkeeping(r Request) bool {
	return bookkeepingPattern.MatchString(r.Path) || bookkeepingPattern.MatchString(r.Body)
}

var bookkeepingPattern = regexp.MustCompile(`damper[./](lock|apply)[./]`)

// Method matches one HTTP method.
func Method(method string) Match {
	return func(r Request) bool { return r.Method == method }
}

// Path matches the requests whose path contains the text.
func Path(text string) Match {
	return func(r Request) bool { return strings.Contains(r.Path, text) }
}

// Body matches the requests whose body contains the text.
func Body(text string) Match {
	return func(r Request) bool { return strings.Contains(r.Body, text) }
}

// And matches the requests that satisfy all of matches.
func And(matches ...Match) Match {
	return func(r Request) bool {
		return !slices.ContainsFunc(matches, func(match Match) bool { return !match(r) })
	}
}

// Not negates match.
func Not(match Match) Match {
	return func(r Request) bool { return !match(r) }
}
