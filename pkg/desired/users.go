package desired

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const (
	maxUsernameLength   = 512
	maxEmailLength      = 512
	maxPersonNameLength = 256
)

// User is an account of Airflow's FAB auth manager.
type User struct {
	Origin `yaml:",inline"`
	// Email is the user's e-mail address, which no other user may have.
	Email string `yaml:"email"`
	// Roles names all roles of the user: declared ones, built-in ones, or others that exist. Public has no permissions.
	Roles []string `yaml:"roles"`
	// Password is left unchanged if omitted. A user that is created without one cannot log in with a password.
	Password *secret.Text `yaml:"password,secret"`
	// FirstName is left unchanged if omitted. A new user gets the username.
	FirstName string `yaml:"first_name"`
	// LastName is left unchanged if omitted. A new user gets "-".
	LastName string `yaml:"last_name"`
}

// DecodeNode decodes and validates a user, and sorts its roles.
func (u *User) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if !decoder.DecodeFields(node, u) {
		return
	}
	decoder.Require(node, "email", "roles")
	validateUserText(decoder, node, "email", u.Email, maxEmailLength)
	validateUserText(decoder, node, "first_name", u.FirstName, maxPersonNameLength)
	validateUserText(decoder, node, "last_name", u.LastName, maxPersonNameLength)
	if node.Has("roles") && len(u.Roles) == 0 {
		decoder.Errorf(node.Get("roles").Pos, "`roles` is empty, so Airflow would assign its registration role; write [Public] for no permissions")
	}
	for _, role := range u.Roles {
		validateUserText(decoder, node, "roles", role, maxRoleNameLength)
	}
	if u.Password != nil && u.Password.IsZero() {
		decoder.Errorf(node.Get("password").Pos, "`password` is empty; omit it to leave the password unchanged")
	}
	slices.Sort(u.Roles)
	u.Roles = slices.Compact(u.Roles)
}

// validateUserText checks value, which was decoded from key, if node has that key.
func validateUserText(decoder *yamlnode.Decoder, node *yamlnode.Node, key, value string, maxLength int) {
	switch {
	case !node.Has(key):
	case strings.TrimSpace(value) == "":
		decoder.Errorf(node.Get(key).Pos, "`%s` has an empty value", key)
	case strings.ContainsFunc(value, unicode.IsControl):
		decoder.Errorf(node.Get(key).Pos, "`%s` contains a line break or another control character", key)
	case utf8.RuneCountInString(value) > maxLength:
		decoder.Errorf(node.Get(key).Pos, "`%s` is longer than Airflow's limit of %d characters", key, maxLength)
	}
}

// SetKey records and validates the username.
func (u *User) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	u.setAccountName(decoder, field, maxUsernameLength)
}

// ListAirflowAccounts returns `airflow.accounts`: the accounts that damper uses, besides that of its login.
func (s *State) ListAirflowAccounts() []string {
	if s.Airflow == nil {
		return nil
	}
	return s.Airflow.Accounts
}

// validateUsers checks that Airflow can store all users at once.
func (s *State) validateUsers(decoder *yamlnode.Decoder) {
	userByLowercaseName := map[string]*User{}
	userByEmail := map[string]*User{}
	for _, name := range slices.Sorted(maps.Keys(s.Users)) {
		user := s.Users[name]
		if other := userByLowercaseName[strings.ToLower(name)]; other != nil {
			decoder.Errorf(user.Pos, "users.%s: Airflow ignores the letter case of usernames, and %q is declared at %s", name, other.Name, other.Pos)
		}
		if other := userByEmail[user.Email]; other != nil && user.Email != "" {
			decoder.Errorf(user.Pos, "users.%s: `email` must be unique, but users.%s at %s also has %s", name, other.Name, other.Pos, user.Email)
		}
		userByLowercaseName[strings.ToLower(name)] = user
		userByEmail[user.Email] = user
	}
}
