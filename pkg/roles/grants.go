package roles

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// catalog has the resources and actions that are known to exist. Airflow 2 has no
// API that lists resources, but Admin has every permission that is not specific to one DAG.
type catalog struct {
	resources, actions map[string]bool
}

func newCatalog(roles []airflow.Role) catalog {
	known := catalog{resources: map[string]bool{}, actions: map[string]bool{}}
	for _, role := range roles {
		for _, permission := range role.Permissions {
			known.resources[permission.Resource] = true
			known.actions[permission.Action] = true
		}
	}
	return known
}

// checkGrants returns an error if Airflow would reject one of permissions, and a reason to wait if that is because of an unparsed DAG.
func (r *reader) checkGrants(ctx context.Context, permissions []airflow.Permission) (waitReason string, err error) {
	var dagIDs []string
	for _, permission := range permissions {
		switch known := r.buildCatalog(); {
		case !known.actions[permission.Action]:
			return "", newUnknownNameError("action", permission.Action, known.actions)
		case known.resources[permission.Resource]:
		case permission.DAGID() == "":
			return "", newUnknownNameError("resource", permission.Resource, known.resources)
		default:
			dagIDs = append(dagIDs, permission.DAGID())
		}
	}
	sourcesByID, err := r.client.ListDAGSources(ctx, slices.Compact(dagIDs))
	if err != nil {
		return "", err
	}
	for _, id := range dagIDs {
		if _, isParsed := sourcesByID[id]; !isParsed {
			return fmt.Sprintf("the DAG %s is not parsed yet, so no permission on it can be granted", id), nil
		}
	}
	return "", nil
}

func newUnknownNameError(noun, name string, knownNames map[string]bool) error {
	return fmt.Errorf("`permissions` names the %s %q, which Airflow does not have%s", noun, name, textutil.FormatSuggestion(name, slices.Sorted(maps.Keys(knownNames))))
}
