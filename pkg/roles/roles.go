// Package roles reads and writes the roles of Airflow's FAB auth manager.
package roles

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Handler is the Reader and Writer of roles.
type Handler struct {
	client *airflow.Client
}

// New returns the handler for the roles of one Airflow.
func New(client *airflow.Client) *Handler { return &Handler{client: client} }

// reader has the state of one Read. Each function sends its requests when it is first needed.
type reader struct {
	client     *airflow.Client
	state      *desired.State
	liveByName map[string]airflow.Role

	listUsers            func() ([]airflow.User, error)
	listOwnUsers         func() ([]airflow.User, error)
	canRevokePermissions func() (bool, error)
	buildCatalog         func() catalog
	accessControl        *accessControlReader
}

func (h *Handler) newReader(ctx context.Context, state *desired.State, roles []airflow.Role) *reader {
	r := &reader{
		client: h.client, state: state, liveByName: map[string]airflow.Role{}, accessControl: newAccessControlReader(h.client),
		listUsers:            sync.OnceValues(func() ([]airflow.User, error) { return h.client.ListUsers(ctx) }),
		canRevokePermissions: sync.OnceValues(func() (bool, error) { return h.client.CanRevokePermissions(ctx) }),
		buildCatalog:         sync.OnceValue(func() catalog { return newCatalog(roles) }),
	}
	r.listOwnUsers = sync.OnceValues(func() ([]airflow.User, error) {
		users, err := r.listUsers()
		if err != nil {
			return nil, err
		}
		return h.client.FindOwnUsers(ctx, users, state.ListAirflowAccounts())
	})
	for _, role := range roles {
		r.liveByName[role.Name] = role
	}
	return r
}

// Read implements reconcile.Reader. It omits the built-in roles that are not declared, so they are never deleted.
func (h *Handler) Read(ctx context.Context, state *desired.State, scope reconcile.Scope) (reconcile.Snapshot, error) {
	roles, err := h.client.ListRoles(ctx)
	if err != nil {
		return reconcile.Snapshot{}, err
	}
	r := h.newReader(ctx, state, roles)
	snapshot := reconcile.Snapshot{Complete: scope.Contains(resource.KindRole.ID(""))}
	for _, name := range slices.Sorted(maps.Keys(state.Roles)) {
		if scope.Contains(resource.KindRole.ID(name)) {
			snapshot.Objects = append(snapshot.Objects, r.readDeclaredRole(ctx, state.Roles[name]))
		}
	}
	for _, live := range roles {
		switch {
		case strings.HasPrefix(live.Name, replacementPrefix):
			snapshot.Warnings = append(snapshot.Warnings, fmt.Sprintf(
				"the role %s is left from an interrupted --force; apply again to finish that, or delete the role in Airflow", live.Name))
		case state.Roles[live.Name] == nil && scope[resource.KindRole.ID(live.Name)] && !desired.IsBuiltInRole(live.Name):
			snapshot.Objects = append(snapshot.Objects, r.readUndeclaredRole(live))
		}
	}
	return snapshot, nil
}

func (r *reader) readDeclaredRole(ctx context.Context, declared *desired.Role) reconcile.ObjectState {
	live, exists := r.liveByName[declared.Name]
	permissions := listDeclaredPermissions(declared)
	object := reconcile.ObjectState{
		ID: resource.KindRole.ID(declared.Name), Exists: exists,
		Desired: reconcile.NewDeclaration(r.state, declared.Origin, formatValue(permissions)...),
	}
	difference, err := r.accessControl.comparePermissions(ctx, permissions, live)
	if err != nil {
		object.Err = err
		return object
	}
	object.Fields = buildFields(permissions, airflow.SubtractPermissions(live.Permissions, difference.retained))
	if exists {
		object.LiveValue = formatValue(live.Permissions)
	}
	object.WaitReason, object.Err = r.checkGrants(ctx, difference.missing)
	if object.Err == nil && len(difference.surplus) > 0 {
		object.Restriction, object.Err = r.checkRevocation(ctx, declared.Name, difference.surplus)
	}
	return object
}

// checkRevocation returns why surplus cannot be revoked from the role name, or nil.
func (r *reader) checkRevocation(ctx context.Context, name string, surplus []airflow.Permission) (*reconcile.Restriction, error) {
	refusal := "cannot revoke " + airflow.FormatPermissions(surplus) + ": "
	ownUsers, err := r.listOwnUsers()
	switch holders := selectHolders(ownUsers, name); {
	case errors.Is(err, airflow.ErrUnknownAccount):
		return &reconcile.Restriction{Reason: refusal + "damper's own account may have this role, and " + err.Error()}, nil
	case err != nil:
		return nil, err
	case len(holders) > 0:
		return &reconcile.Restriction{Reason: fmt.Sprintf("%sdamper's own account %s has this role; change it in Airflow", refusal, holders[0].Username)}, nil
	}
	canRevoke, err := r.canRevokePermissions()
	if err != nil || canRevoke {
		return nil, err
	}
	version, err := r.client.GetVersion(ctx)
	restriction := &reconcile.Restriction{
		Reason:      refusal + "before FAB provider 3.8.1, Airflow's API only adds permissions",
		Replacement: "recreates the role and assigns it to the same users",
	}
	if version.HasUserGroups {
		restriction.DataLoss = []string{"any assignment of the role to a group, which the API does not show"}
	}
	return restriction, err
}

func (r *reader) readUndeclaredRole(live airflow.Role) reconcile.ObjectState {
	object := reconcile.ObjectState{ID: resource.KindRole.ID(live.Name), Exists: true, LiveValue: formatValue(live.Permissions)}
	if !r.state.Prune {
		return object
	}
	for _, username := range slices.Sorted(maps.Keys(r.state.Users)) {
		if slices.Contains(r.state.Users[username].Roles, live.Name) {
			object.InUseReason = "listed in the roles of " + resource.KindUser.ID(username).String()
			return object
		}
	}
	users, err := r.listUsers()
	object.Err = err
	for _, holder := range selectHolders(users, live.Name) {
		object.Dependents = append(object.Dependents, resource.KindUser.ID(holder.Username))
	}
	return object
}

// selectHolders returns the users that have the role name.
func selectHolders(users []airflow.User, name string) []airflow.User {
	return slices.DeleteFunc(slices.Clone(users), func(user airflow.User) bool { return !slices.Contains(user.Roles, name) })
}
