package airflow

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/transport"
)

// responseFields are the fields by which a response is recognised as the result of one write.
type responseFields struct {
	Name         *string `json:"name"`
	Key          *string `json:"key"`
	ConnectionID *string `json:"connection_id"`
	DAGID        *string `json:"dag_id"`
	Slots        *int    `json:"slots"`
	IsPaused     *bool   `json:"is_paused"`
	// Description ends with the ownership marker, whose fingerprint distinguishes this write from earlier ones.
	Description *string `json:"description"`
	Team        *string `json:"team_name"`
}

// confirmWrite returns nil if the response to a create or an update contains every non-nil field of expected.
func (r response) confirmWrite(name string, expected responseFields) error {
	if err := r.checkObjectError(name); err != nil {
		return err
	}
	var actual responseFields
	isThisObject := json.Unmarshal(transport.PeekBody(r.resp), &actual) == nil &&
		matchesField(expected.Name, actual.Name) && matchesField(expected.Key, actual.Key) &&
		matchesField(expected.ConnectionID, actual.ConnectionID) && matchesField(expected.DAGID, actual.DAGID)
	if !isThisObject {
		return r.newUnconfirmedError(fmt.Sprintf("the response does not describe %q", name))
	}
	if actual.Description == nil {
		actual.Description = new("") // Airflow may return an empty description as null
	}
	actual.Team = cmp.Or(actual.Team, new(""))
	if !matchesField(expected.Slots, actual.Slots) || !matchesField(expected.IsPaused, actual.IsPaused) ||
		!matchesField(expected.Description, actual.Description) || !matchesField(expected.Team, actual.Team) {
		return r.newUnconfirmedError(fmt.Sprintf("the response describes %q without the values that were sent", name))
	}
	return nil
}

func matchesField[T comparable](expected, actual *T) bool {
	return expected == nil || actual != nil && *actual == *expected
}

// confirmDelete returns nil if Airflow deleted the object, or states that it does not exist.
func (r response) confirmDelete(name string) error {
	err := r.checkObjectError(name)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil // validation has rejected the names for which an existing object returns 404
	case err == nil && r.resp.StatusCode != http.StatusNoContent:
		return r.newUnconfirmedError("Airflow responds to a delete with status 204")
	}
	return err
}

func (r response) newUnconfirmedError(cause string) error {
	return &Error{Status: r.resp.StatusCode, kind: ErrNotAirflow, message: "write not confirmed: " + cause + "; check any proxy or gateway"}
}

var missingObjectPattern = regexp.MustCompile(`(?is)\b(pool|variable|connection|dag|role|user)\b.*(not found|does not exist)`)

// checkObjectError is checkError for a request that addresses the object name. It
// returns ErrNotFound only for Airflow's own 404, because a proxy's 404 does not prove that the object is absent.
func (r response) checkObjectError(name string) error {
	err := r.checkError()
	if !errors.Is(err, ErrNotFound) {
		return err
	}
	var problem struct {
		Title  string `json:"title"`
		Detail string `json:"detail"`
		Status int    `json:"status"`
	}
	_ = json.Unmarshal(transport.PeekBody(r.resp), &problem) // any other body format matches nothing
	// /api/v2 names the object. /api/v1 does not name a variable, but has the status in the body.
	isAboutObject := strings.Contains(problem.Detail, name) || problem.Status == http.StatusNotFound
	if isAboutObject && missingObjectPattern.MatchString(problem.Title+" "+problem.Detail) {
		return err
	}
	return &Error{Status: http.StatusNotFound, kind: ErrNotAirflow, message: fmt.Sprintf("response is not Airflow's 404 for %q: check the URL and any proxy", name)}
}
