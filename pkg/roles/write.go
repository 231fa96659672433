package roles

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// replacementPrefix starts the temporary name of the role that replaces another.
const replacementPrefix = desired.RecordPrefix + "replacement."

// Write implements reconcile.Writer.
func (h *Handler) Write(ctx context.Context, state *desired.State, changes []reconcile.Change) []error {
	errs := make([]error, len(changes))
	accessControl := newAccessControlReader(h.client)
	for i, change := range changes {
		switch {
		case i > 0 && errors.Is(errs[i-1], airflow.ErrUnreachable):
			errs[i] = errs[i-1] // each further role would repeat the same retries
		case change.Action == reconcile.ActionDelete:
			errs[i] = h.client.DeleteRole(ctx, change.ID.Name)
		case change.Action == reconcile.ActionCreate:
			errs[i] = h.createRole(ctx, accessControl, state.Roles[change.ID.Name])
		case change.MetadataOnly || len(change.Diffs) == 0: // the engine stores the marker
		default:
			errs[i] = h.updateRole(ctx, accessControl, state.Roles[change.ID.Name], change.Replace)
		}
	}
	return errs
}

// createRole finishes a replacement that was interrupted after its delete, because that role has the users.
func (h *Handler) createRole(ctx context.Context, accessControl *accessControlReader, declared *desired.Role) error {
	replacementName := formatReplacementName(declared.Name)
	_, err := h.client.GetRole(ctx, replacementName)
	switch {
	case errors.Is(err, airflow.ErrNotFound):
		return h.client.CreateRole(ctx, airflow.Role{Name: declared.Name, Permissions: listDeclaredPermissions(declared)})
	case err != nil:
		return err
	}
	if err := h.client.RenameRole(ctx, replacementName, declared.Name); err != nil {
		return fmt.Errorf("rename role %s: %w", replacementName, err)
	}
	return h.updateRole(ctx, accessControl, declared, false)
}

// updateRole also sends the permissions that Airflow maintains, because some releases revoke all that an update omits.
func (h *Handler) updateRole(ctx context.Context, accessControl *accessControlReader, declared *desired.Role, mayReplace bool) error {
	live, err := h.client.GetRole(ctx, declared.Name)
	if err != nil {
		return err
	}
	permissions := listDeclaredPermissions(declared)
	difference, err := accessControl.comparePermissions(ctx, permissions, live)
	if err != nil {
		return err
	}
	role := airflow.Role{Name: declared.Name, Permissions: slices.Concat(permissions, difference.retained)}
	if mayReplace && len(difference.surplus) > 0 {
		return h.replaceRole(ctx, role)
	}
	return h.client.UpdateRole(ctx, role)
}

// replaceRole recreates role under a temporary name, and assigns that to its users before it deletes the
// old role. After any step, every user therefore has the declared permissions, and a later apply can finish the rest.
func (h *Handler) replaceRole(ctx context.Context, role airflow.Role) error {
	replacement := airflow.Role{Name: formatReplacementName(role.Name), Permissions: role.Permissions}
	if err := h.client.DeleteRole(ctx, replacement.Name); err != nil {
		return fmt.Errorf("delete the leftover role %s: %w", replacement.Name, err)
	}
	if err := h.client.CreateRole(ctx, replacement); err != nil {
		return fmt.Errorf("create the replacement role %s: %w", replacement.Name, err)
	}
	if err := h.assignToHolders(ctx, role.Name, replacement.Name); err != nil {
		return fmt.Errorf("assign the replacement role %s: %w", replacement.Name, err)
	}
	if err := h.client.DeleteRole(ctx, role.Name); err != nil {
		return fmt.Errorf("delete the old role: %w", err)
	}
	if err := h.client.RenameRole(ctx, replacement.Name, role.Name); err != nil {
		return fmt.Errorf("rename the replacement role %s: %w", replacement.Name, err)
	}
	return nil
}

// assignToHolders adds the role addedName to each user that has the role name.
func (h *Handler) assignToHolders(ctx context.Context, name, addedName string) error {
	users, err := h.client.ListUsers(ctx)
	if err != nil {
		return err
	}
	var updates []airflow.User
	for _, holder := range selectHolders(users, name) {
		roles := append(slices.Clone(holder.Roles), addedName)
		slices.Sort(roles)
		updates = append(updates, airflow.User{Username: holder.Username, Roles: roles})
	}
	return cmp.Or(h.client.UpdateUsers(ctx, updates)...)
}

// formatReplacementName hashes name, because a role's name has at most 64 characters.
func formatReplacementName(name string) string {
	return fmt.Sprintf("%s%.8x", replacementPrefix, sha256.Sum256([]byte(name)))
}
