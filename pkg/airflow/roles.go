package airflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Permission allows one action on one resource.
type Permission struct {
	Resource string // such as Pools or DAG:ledger
	Action   string // such as can_read
}

// WebsitePermission is the permission that Airflow adds to every custom role whenever it synchronises roles.
var WebsitePermission = Permission{Resource: "Website", Action: "can_read"}

func (p Permission) String() string { return p.Action + " on " + p.Resource }

// Compare orders permissions by resource, and then by action.
func (p Permission) Compare(other Permission) int {
	return cmp.Or(cmp.Compare(p.Resource, other.Resource), cmp.Compare(p.Action, other.Action))
}

// DAGID returns the ID of the one DAG that the permission applies to, or "".
func (p Permission) DAGID() string {
	if prefix, id, _ := strings.Cut(p.Resource, ":"); prefix == "DAG" || prefix == "DAG Run" {
		return id
	}
	return ""
}

// SubtractPermissions returns the permissions that are not in excluded.
func SubtractPermissions(permissions, excluded []Permission) []Permission {
	isExcluded := make(map[Permission]bool, len(excluded))
	for _, permission := range excluded {
		isExcluded[permission] = true
	}
	return slices.DeleteFunc(slices.Clone(permissions), func(permission Permission) bool { return isExcluded[permission] })
}

// FormatPermissions lists permissions for a message.
func FormatPermissions(permissions []Permission) string {
	const maxListedCount = 5
	var texts []string
	for _, permission := range permissions[:min(len(permissions), maxListedCount)] {
		texts = append(texts, permission.String())
	}
	if len(permissions) > maxListedCount {
		texts = append(texts, fmt.Sprintf("and %d more", len(permissions)-maxListedCount))
	}
	return strings.Join(texts, ", ")
}

// Role is a role of the FAB auth manager. After a read, its permissions are sorted.
type Role struct {
	Name        string
	Permissions []Permission
}

type roleJSON struct {
	Name        string           `json:"name"`
	Permissions []permissionJSON `json:"actions"`
}

type permissionJSON struct {
	Action   namedJSON `json:"action"`
	Resource namedJSON `json:"resource"`
}

func (j roleJSON) toRole() Role {
	role := Role{Name: j.Name}
	for _, permission := range j.Permissions {
		if permission.Action.Name != "" && permission.Resource.Name != "" { // a deleted resource can leave a null
			role.Permissions = append(role.Permissions, Permission{Resource: permission.Resource.Name, Action: permission.Action.Name})
		}
	}
	slices.SortFunc(role.Permissions, Permission.Compare)
	role.Permissions = slices.Compact(role.Permissions)
	return role
}

func (r Role) encodeBody() []byte {
	body := roleJSON{Name: r.Name, Permissions: []permissionJSON{}} // Airflow 2 fails without the list
	for _, permission := range r.Permissions {
		body.Permissions = append(body.Permissions, permissionJSON{Action: namedJSON{permission.Action}, Resource: namedJSON{permission.Resource}})
	}
	return marshalBody(body)
}

// ListRoles returns every role, or ErrNoFAB.
func (c *Client) ListRoles(ctx context.Context) ([]Role, error) {
	rows, err := c.listFAB(ctx, "roles", "role_id", func(row roleJSON) string { return row.Name })
	var roles []Role
	for _, row := range rows {
		roles = append(roles, row.toRole())
	}
	return roles, err
}

// GetRole returns one role, or ErrNotFound.
func (c *Client) GetRole(ctx context.Context, name string) (Role, error) {
	row, err := c.getFABObject[roleJSON](ctx, "roles", name)
	if err == nil && row.Name != name {
		err = newWrongObjectError()
	}
	if err != nil {
		return Role{}, fmt.Errorf("read role %q: %w", name, err)
	}
	return row.toRole(), nil
}

// CreateRole creates a role. An existing role is not modified, and the error is ErrExists.
// Roles are written one at a time, because FAB creates a missing permission without a lock.
func (c *Client) CreateRole(ctx context.Context, role Role) error {
	err := c.sendFABRequest(ctx, http.MethodPost, "/roles", nil, role.encodeBody()).checkError()
	if err != nil && !isAmbiguousError(err) {
		return err
	}
	if verifyErr := c.verifyRole(ctx, role); verifyErr != nil {
		return cmp.Or(err, verifyErr)
	}
	return nil
}

// UpdateRole sets the permissions of a role. If the server cannot revoke the others, it
// adds those of role and returns an error. See CanRevokePermissions.
func (c *Client) UpdateRole(ctx context.Context, role Role) error {
	updateResponse := c.sendFABRequest(ctx, http.MethodPatch, formatObjectPath("roles", role.Name), newUpdateMask("actions"), role.encodeBody())
	if err := updateResponse.checkObjectError(role.Name); err != nil {
		return err
	}
	return c.verifyRole(ctx, role)
}

// verifyRole reads the role after a write, because the response may be empty or only repeat the request.
func (c *Client) verifyRole(ctx context.Context, expected Role) error {
	actual, err := c.GetRole(ctx, expected.Name)
	if err != nil {
		return fmt.Errorf("verify the write: %w", err)
	}
	if missing := SubtractPermissions(expected.Permissions, actual.Permissions); len(missing) > 0 {
		return fmt.Errorf("write not confirmed: role %q lacks %s", expected.Name, FormatPermissions(missing))
	}
	if surplus := SubtractPermissions(actual.Permissions, append(slices.Clip(expected.Permissions), WebsitePermission)); len(surplus) > 0 {
		return fmt.Errorf("write not confirmed: role %q still has %s", expected.Name, FormatPermissions(surplus))
	}
	return nil
}

// RenameRole gives a role the name newName. Its permissions and its users stay.
func (c *Client) RenameRole(ctx context.Context, name, newName string) error {
	renameResponse := c.sendFABRequest(ctx, http.MethodPatch, formatObjectPath("roles", name), newUpdateMask("name"), Role{Name: newName}.encodeBody())
	renameErr := renameResponse.checkObjectError(name) // a repeated request no longer finds name
	if _, err := c.GetRole(ctx, newName); err != nil {
		return cmp.Or(renameErr, err)
	}
	if errors.Is(renameErr, ErrNotFound) {
		return nil
	}
	return renameErr
}

// DeleteRole deletes a role, which its users then lack. A missing role is not an error.
func (c *Client) DeleteRole(ctx context.Context, name string) error {
	return c.deleteFABObject(ctx, "roles", name)
}

// GetDAGCode returns the text of the file that defines a DAG, or ErrNotFound.
func (c *Client) GetDAGCode(ctx context.Context, id string) (string, error) {
	source, err := c.getDAGSource(ctx, id)
	if err != nil {
		return "", fmt.Errorf("read the code of DAG %q: %w", id, err)
	}
	key := id
	if c.detectedServer.Load().version.APIVersion == 1 {
		key = source.FileToken
	}
	code, err := c.fetchJSON[struct{ Content string }](ctx, func(server *server) response {
		return server.rest.sendGet(ctx, formatObjectPath("dagSources", key), nil).omitDetail()
	})
	if err != nil {
		return "", fmt.Errorf("read the code of DAG %q: %w", id, err)
	}
	return code.Content, nil
}
