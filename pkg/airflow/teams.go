package airflow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"

	"github.com/damper-ctl/damper/pkg/transport"
)

const teamField = "team_name"

// Team is the team of a pool, a variable or a connection. A write leaves the stored team unchanged
// unless IsSet is true, and clears it if Name is then empty. After a read, IsSet is true if there is a team.
type Team struct {
	Name  string
	IsSet bool
}

// NewTeam returns the Team that a write sends for name. A nil name leaves the stored team unchanged.
func NewTeam(name *string) Team {
	if name == nil {
		return Team{}
	}
	return Team{Name: *name, IsSet: true}
}

// MarshalJSON encodes no team as null.
func (t Team) MarshalJSON() ([]byte, error) { return json.Marshal(toNullable(t.Name)) }

// UnmarshalJSON decodes a name or null.
func (t *Team) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, &t.Name)
	t.IsSet = t.Name != ""
	return err
}

// appendField adds the team to the fields of an update mask, if it is to be written.
func (t Team) appendField(fields ...string) []string {
	if t.IsSet {
		return append(fields, teamField)
	}
	return fields
}

// withTeam makes the write verify that the response has team. Only an individual request returns the object.
func (w objectWrite) withTeam(team Team) objectWrite {
	if team.IsSet {
		w.expected.Team = &team.Name
		w.bulkEntity = nil
	}
	return w
}

// ListTeams returns the sorted names of the teams that the account may use. It returns ErrUnsupported if the server
// has no teams. The endpoint belongs to Airflow's UI, so a gateway may cause other errors although teams work.
func (c *Client) ListTeams(ctx context.Context) ([]string, error) {
	version, err := c.GetVersion(ctx)
	if err != nil {
		return nil, err
	}
	if !version.HasTeams {
		return nil, newUnsupportedError("`team` requires Airflow 3.2; the server is %s", version)
	}
	type teamJSON struct {
		Name string `json:"name"`
	}
	teamPaginator := paginator[teamJSON]{rowsField: "teams", getKey: func(team teamJSON) string { return team.Name }, requestPage: c.requestTeamPage}
	teams, err := teamPaginator.listAll(ctx, c)
	switch {
	case errors.Is(err, errMultiTeamDisabled):
		return nil, newUnsupportedError("`team` requires `[core] multi_team`, which is off on this %s", version)
	case err != nil:
		return nil, fmt.Errorf("list teams: %w", err)
	}
	var names []string
	for _, team := range teams {
		names = append(names, team.Name)
	}
	slices.Sort(names)
	return names, nil
}

var errMultiTeamDisabled = errors.New("multi-team mode is off")

func (c *Client) requestTeamPage(ctx context.Context, _ *server, bounds pageRange) response {
	uiClient := restClient{httpClient: c.authenticatedHTTP, baseURL: c.url}
	page := uiClient.sendGet(ctx, "/ui/teams", newPageQuery(url.Values{"order_by": {"name"}}, bounds))
	if errors.Is(page.checkError(), ErrForbidden) && multiTeamPattern.Match(transport.PeekBody(page.resp)) {
		return response{err: errMultiTeamDisabled}
	}
	return page
}

var multiTeamPattern = regexp.MustCompile(`(?i)multi.team`)
