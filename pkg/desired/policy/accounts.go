package policy

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

var (
	// dagResourcePrefixes start the resources of one DAG.
	dagResourcePrefixes = []string{"DAG:", "DAG Run:"}
	// dagScopedResources give access only together with a permission on the DAG that the object belongs to.
	dagScopedResources = []string{"DAG Code", "DAG Runs", "DAG Versions", "HITL Detail", "Task Instances", "Task Logs", "Task Reschedules", "XComs"}
	// readableResources contain no secrets. Variables, Connections, Configurations and Audit Logs may.
	readableResources = []string{
		"Assets", "Asset Aliases", "Backfills", "Browse", "Cluster Activity", "DAG Dependencies", "DAG Warnings", "Datasets",
		"Docs", "Documentation", "ImportError", "Jobs", "Pools", "SLA Misses", "Website",
	}
	// ownAccountResources concern only the user who is logged in.
	ownAccountResources = []string{"My Password", "My Profile"}
)

// checkRole refuses the permissions with which a team could read other teams' secrets, or change their objects by hand.
func (c *Checker) checkRole(role *desired.Role) {
	declaration := c.checkDeclaration(resource.KindRole, role.Origin)
	for name, actions := range role.Permissions {
		prefix, dagID, _ := strings.Cut(name, ":")
		if slices.Contains(dagResourcePrefixes, prefix+":") {
			declaration.requireID("grants access to", resource.KindDAG.ID(dagID))
			continue
		}
		for _, action := range actions {
			if !isConfinedPermission(name, action) {
				declaration.addViolations("%s on `%s` reaches objects outside `allow`; declare the role in an unconfined file", action, name)
			}
		}
	}
}

func isConfinedPermission(resourceName, action string) bool {
	return slices.Contains(dagScopedResources, resourceName) || slices.Contains(ownAccountResources, resourceName) ||
		action == "can_read" && slices.Contains(readableResources, resourceName) ||
		action == "menu_access" // a menu entry without can_read shows nothing
}

func (c *Checker) checkUser(user *desired.User) {
	declaration := c.checkDeclaration(resource.KindUser, user.Origin)
	for _, role := range user.Roles {
		if role != "Public" { // it has no permissions
			declaration.requireID("has", resource.KindRole.ID(role))
		}
	}
}
