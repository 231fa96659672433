package export

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// readRoles exports the custom roles. Airflow maintains the built-in ones.
func (e Exporter) readRoles(ctx context.Context, section *section) error {
	roles, err := e.Airflow.ListRoles(ctx)
	for _, role := range roles {
		if desired.IsBuiltInRole(role.Name) || strings.HasPrefix(role.Name, desired.RecordPrefix) {
			continue
		}
		if entry, _ := e.newEntry(section, role.Name, "", desired.CheckAccountName(role.Name)); entry != nil {
			entry.setField("permissions", buildPermissionsNode(role.Permissions))
			section.addEntry(role.Name, entry, "")
		}
	}
	return err
}

func buildPermissionsNode(permissions []airflow.Permission) *yamlnode.Node {
	actionsByResource := map[string][]string{}
	for _, permission := range airflow.SubtractPermissions(permissions, []airflow.Permission{airflow.WebsitePermission}) {
		actionsByResource[permission.Resource] = append(actionsByResource[permission.Resource], permission.Action)
	}
	var resources entry
	for _, name := range slices.Sorted(maps.Keys(actionsByResource)) {
		resources.setField(name, newListNode(actionsByResource[name]))
	}
	return resources.buildNode()
}

func (e Exporter) readUsers(ctx context.Context, section *section) error {
	users, err := e.Airflow.ListUsers(ctx)
	for _, user := range users {
		entry, _ := e.newEntry(section, user.Username, "", desired.CheckAccountName(user.Username))
		switch {
		case entry == nil:
		case len(user.Roles) == 0:
			section.omitObject(user.Username, "the user has no role")
		case strings.TrimSpace(user.Email) == "":
			section.omitObject(user.Username, "the user has no e-mail address")
		default:
			entry.setString("email", user.Email)
			entry.setName("first_name", user.FirstName)
			entry.setName("last_name", user.LastName)
			entry.setField("roles", newListNode(user.Roles))
			section.addEntry(user.Username, entry, "")
		}
	}
	if len(section.entries) > 0 {
		section.comments = append(section.comments, "Passwords are left out, and stay as they are.")
	}
	return err
}

// setName sets key unless a declaration cannot have name. The live name then stays.
func (e *entry) setName(key, name string) {
	if strings.TrimSpace(name) != "" && !strings.ContainsFunc(name, unicode.IsControl) {
		e.setString(key, name)
	}
}

// isExportedOnRequest reports whether kind is exported only if --only names it. Adopting
// roles or users makes every later pass need an Admin account, which most configurations do not have.
func isExportedOnRequest(kind resource.Kind) bool {
	return kind == resource.KindRole || kind == resource.KindUser
}

func newListNode(items []string) *yamlnode.Node {
	list := &yamlnode.Node{Kind: yamlnode.List}
	for _, item := range items {
		list.Items = append(list.Items, newStringNode(item))
	}
	return list
}
