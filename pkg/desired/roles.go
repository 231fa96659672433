package desired

import (
	"errors"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const (
	maxRoleNameLength     = 64
	maxResourceNameLength = 250
)

// Role is a role of Airflow's FAB auth manager.
type Role struct {
	Origin `yaml:",inline"`
	// Permissions has the allowed actions by resource, as in {"DAG:ledger": [can_read, can_edit], Pools: [can_read]}.
	Permissions map[string][]string `yaml:"permissions"`
}

// IsBuiltInRole reports whether Airflow creates the role name and maintains its permissions.
func IsBuiltInRole(name string) bool {
	return slices.Contains([]string{"Admin", "Op", "User", "Viewer", "Public"}, name)
}

// DecodeNode decodes and validates a role.
func (r *Role) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if !decoder.DecodeFields(node, r) {
		return
	}
	if !node.Has("permissions") {
		decoder.Errorf(node.Pos, "`permissions` is required; write {} for a role without any")
		return
	}
	for _, field := range node.Get("permissions").Fields {
		validateAirflowName(decoder, field, maxResourceNameLength)
		actions := r.Permissions[field.Key]
		if len(actions) == 0 {
			decoder.Errorf(field.Pos, "the resource %q has no action; list one, such as can_read, or remove the resource", field.Key)
		}
		for _, action := range actions {
			if !isValidAirflowID(action) {
				decoder.Errorf(field.Value.Pos, "%q is not the name of an action; write it as can_read, can_edit, can_create, can_delete or menu_access", action)
			}
		}
	}
}

// SetKey records and validates the role's name.
func (r *Role) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	r.setAccountName(decoder, field, maxRoleNameLength)
	if strings.HasPrefix(r.Name, RecordPrefix) {
		decoder.Errorf(field.Pos, "names that start with %q are reserved for damper's temporary roles; choose another", RecordPrefix)
	}
}

// setAccountName is setAirflowName for a role or a user, whose name is one segment of a URL path.
func (o *Origin) setAccountName(decoder *yamlnode.Decoder, field yamlnode.Field, maxLength int) {
	o.setAirflowName(decoder, field, maxLength)
	if err := CheckAccountName(o.Name); err != nil {
		decoder.Errorf(field.Pos, "%v", err)
	}
}

// CheckAccountName returns an error if Airflow's API cannot address the role or user name.
func CheckAccountName(name string) error {
	if strings.Contains(name, "/") || name == "." || name == ".." {
		return errors.New("a role or user whose name contains / or is a dot segment cannot be addressed in Airflow's API")
	}
	return nil
}
