package roles

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

// listDeclaredPermissions returns the sorted permissions of a role.
func listDeclaredPermissions(declared *desired.Role) []airflow.Permission {
	var permissions []airflow.Permission
	for resourceName, actions := range declared.Permissions {
		for _, action := range actions {
			permissions = append(permissions, airflow.Permission{Resource: resourceName, Action: action})
		}
	}
	slices.SortFunc(permissions, airflow.Permission.Compare)
	return slices.Compact(permissions)
}

// formatValue returns the fingerprint input of sorted permissions. It omits the one that every role gets from Airflow.
func formatValue(permissions []airflow.Permission) []secret.Text {
	var lines []string
	for _, permission := range airflow.SubtractPermissions(permissions, []airflow.Permission{airflow.WebsitePermission}) {
		lines = append(lines, permission.String())
	}
	return []secret.Text{secret.Plain(strings.Join(lines, "\n"))}
}

// buildFields returns one field for each resource, whose value is the list of actions.
func buildFields(declared, live []airflow.Permission) []reconcile.Field {
	declaredActions := formatActionsByResource(declared)
	liveActions := formatActionsByResource(live)
	resourceNames := slices.AppendSeq(slices.Collect(maps.Keys(declaredActions)), maps.Keys(liveActions))
	slices.Sort(resourceNames)
	var fields []reconcile.Field
	for _, name := range slices.Compact(resourceNames) {
		fields = append(fields, reconcile.Field{Name: "permissions." + name, Typed: true, Desired: declaredActions[name], Live: liveActions[name]})
	}
	return fields
}

func formatActionsByResource(permissions []airflow.Permission) map[string]*secret.Text {
	actionsByResource := map[string]*secret.Text{}
	for _, permission := range permissions {
		actions := permission.Action
		if earlier := actionsByResource[permission.Resource]; earlier != nil {
			actions = earlier.Reveal() + ", " + actions
		}
		actionsByResource[permission.Resource] = reconcile.PlainValue(actions)
	}
	return actionsByResource
}

// difference relates the live permissions of a role to the declared ones.
type difference struct {
	missing []airflow.Permission // declared, and not granted
	// The permissions that are granted and not declared are retained if Airflow maintains them, and otherwise surplus.
	retained, surplus []airflow.Permission
}

// accessControlReader recognises the permissions that Airflow grants because of a DAG's access_control. No API returns
// that argument, so it reads the DAG's code.
type accessControlReader struct {
	client    *airflow.Client
	codeByDAG map[string]string
}

func newAccessControlReader(client *airflow.Client) *accessControlReader {
	return &accessControlReader{client: client, codeByDAG: map[string]string{}}
}

func (a *accessControlReader) comparePermissions(ctx context.Context, declared []airflow.Permission, live airflow.Role) (difference, error) {
	result := difference{missing: airflow.SubtractPermissions(declared, live.Permissions)}
	for _, permission := range airflow.SubtractPermissions(live.Permissions, declared) {
		isMaintained, err := a.isMaintainedByAirflow(ctx, live.Name, permission)
		switch {
		case err != nil:
			return difference{}, err
		case isMaintained:
			result.retained = append(result.retained, permission)
		default:
			result.surplus = append(result.surplus, permission)
		}
	}
	return result, nil
}

func (a *accessControlReader) isMaintainedByAirflow(ctx context.Context, roleName string, permission airflow.Permission) (bool, error) {
	if desired.IsBuiltInRole(roleName) || permission == airflow.WebsitePermission {
		return true, nil
	}
	dagID := permission.DAGID()
	if dagID == "" {
		return false, nil
	}
	code, isCached := a.codeByDAG[dagID]
	if !isCached {
		var err error
		code, err = a.client.GetDAGCode(ctx, dagID)
		if err != nil && !errors.Is(err, airflow.ErrNotFound) {
			return false, err
		}
		a.codeByDAG[dagID] = code
	}
	namesRole := strings.Contains(code, `"`+roleName+`"`) || strings.Contains(code, "'"+roleName+"'")
	return namesRole && strings.Contains(code, "access_control"), nil
}
