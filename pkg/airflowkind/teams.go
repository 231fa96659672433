package airflowkind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// SetDeclaredTeams adds the result of getTeam to the declaration of each declared object, and fails the objects
// whose team the server cannot store. It sends a request only if an object would be assigned to a team.
func (c Collection[T]) SetDeclaredTeams(ctx context.Context, objects []reconcile.ObjectState, getTeam func(name string) *desired.Team) {
	listTeams := sync.OnceValues(func() ([]string, error) { return c.Client.ListTeams(ctx) })
	for i := range objects {
		object := &objects[i]
		if object.Desired == nil {
			continue
		}
		team := (*string)(getTeam(object.ID.Name))
		object.Desired.Team = team
		if team != nil && *team != "" && *team != object.Team {
			object.Err = cmp.Or(object.Err, checkTeam(*team, listTeams))
		}
	}
}

// checkTeam leaves the decision to the write if the teams cannot be listed.
func checkTeam(team string, listTeams func() ([]string, error)) error {
	teams, err := listTeams()
	switch {
	case errors.Is(err, airflow.ErrUnsupported):
		return err
	case err == nil && !slices.Contains(teams, team):
		return fmt.Errorf("the team %q does not exist, or the account may not use it%s", team, textutil.FormatSuggestion(team, teams))
	}
	return nil
}
