package airflowtest

import (
	"net/http"
	"slices"
)

const teamField = "team_name"

// EnableTeams turns on `[core] multi_team`, and sets the teams that exist. The release must have teams.
func (s *Server) EnableTeams(names ...string) {
	defer s.lock()()
	s.teams = slices.Sorted(slices.Values(names))
	s.isMultiTeam = true
}

// addTeam adds the team field to a response, if the release has it.
func (s *Server) addTeam(team string, responseObject jsonObject) jsonObject {
	if s.Profile.HasTeams {
		responseObject[teamField] = nullIfZero(team)
	}
	return responseObject
}

func (s *Server) validateTeam(body jsonBody) response {
	team := body.getString(teamField)
	switch {
	case body[teamField] == nil:
	case !s.Profile.HasTeams:
		return s.newValidationError(teamField, "extra_forbidden", body[teamField])
	case body.isNull(teamField):
	case !s.isMultiTeam:
		return s.newValidationError("body", "value_error", marshal(body))
	case !slices.Contains(s.teams, team):
		return s.newErrorResponse(http.StatusBadRequest, "Team '"+team+"' does not exist")
	}
	return response{}
}

func (s *Server) serveTeams(r *http.Request, request Request) response {
	if _, rejection := s.authenticate(r); rejection.isError() {
		return rejection
	}
	if !s.isMultiTeam {
		return s.newErrorResponse(http.StatusForbidden, "Multi-team mode is not configured in the Airflow environment")
	}
	teams := listing[string]{collectionField: "teams", render: func(name string) jsonObject { return jsonObject{"name": name} }}
	return teams.servePage(s, apiCall{Request: request}, s.teams)
}
