// Package users reads and writes the users of Airflow's FAB auth manager.
package users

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
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

const passwordField = "password"

// Handler is the Reader and Writer of users.
type Handler struct {
	client *airflow.Client
}

// New returns the handler for the users of one Airflow.
func New(client *airflow.Client) *Handler { return &Handler{client: client} }

// reader has the state of one Read. Each function sends its requests when it is first needed.
type reader struct {
	client *airflow.Client
	state  *desired.State
	// Airflow ignores the letter case of usernames.
	liveByLowercaseName map[string]airflow.User
	usernameByEmail     map[string]string

	listOwnUsers func() ([]airflow.User, error)
	listRoles    func() ([]airflow.Role, error)
}

func (h *Handler) newReader(ctx context.Context, state *desired.State, users []airflow.User) *reader {
	r := &reader{
		client: h.client, state: state, liveByLowercaseName: map[string]airflow.User{}, usernameByEmail: map[string]string{},
		listOwnUsers: sync.OnceValues(func() ([]airflow.User, error) { return h.client.FindOwnUsers(ctx, users, state.ListAirflowAccounts()) }),
		listRoles:    sync.OnceValues(func() ([]airflow.Role, error) { return h.client.ListRoles(ctx) }),
	}
	for _, user := range users {
		r.liveByLowercaseName[strings.ToLower(user.Username)] = user
		r.usernameByEmail[user.Email] = user.Username
	}
	return r
}

// Read implements reconcile.Reader. It omits damper's own account if that is not declared, so it is never deleted.
func (h *Handler) Read(ctx context.Context, state *desired.State, scope reconcile.Scope) (reconcile.Snapshot, error) {
	users, err := h.client.ListUsers(ctx)
	if err != nil {
		return reconcile.Snapshot{}, err
	}
	r := h.newReader(ctx, state, users)
	snapshot := reconcile.Snapshot{Complete: scope.Contains(resource.KindUser.ID(""))}
	for _, name := range slices.Sorted(maps.Keys(state.Users)) {
		if scope.Contains(resource.KindUser.ID(name)) {
			snapshot.Objects = append(snapshot.Objects, r.readDeclaredUser(state.Users[name]))
		}
	}
	for _, live := range users {
		id := resource.KindUser.ID(live.Username)
		if state.Users[live.Username] != nil || !scope[id] {
			continue
		}
		isOwn, err := r.isOwnAccount(live)
		if isOwn {
			snapshot.Warnings = append(snapshot.Warnings, id.String()+" is no longer declared, but it is damper's own account, so it stays and is no longer managed")
			continue
		}
		snapshot.Objects = append(snapshot.Objects, reconcile.ObjectState{
			ID: id, Exists: true, StoredData: listStoredData(), Err: err, InUseReason: r.describeCaseConflict(live.Username),
		})
	}
	return snapshot, nil
}

// listStoredData returns what an existing user may have that the API does not show.
func listStoredData() []reconcile.StoredData {
	return []reconcile.StoredData{{Field: passwordField, Unconfirmed: true}}
}

func (r *reader) isOwnAccount(live airflow.User) (bool, error) {
	ownUsers, err := r.listOwnUsers()
	return slices.ContainsFunc(ownUsers, func(user airflow.User) bool { return user.Username == live.Username }), err
}

// describeCaseConflict returns a reason not to delete username if the configuration declares it in another letter case.
func (r *reader) describeCaseConflict(username string) string {
	for name := range r.state.Users {
		if strings.EqualFold(name, username) {
			return "Airflow takes " + resource.KindUser.ID(name).String() + " for the same user"
		}
	}
	return ""
}

func (r *reader) readDeclaredUser(declared *desired.User) reconcile.ObjectState {
	live, exists := r.liveByLowercaseName[strings.ToLower(declared.Name)]
	object := reconcile.ObjectState{ID: resource.KindUser.ID(declared.Name), Exists: exists, Fields: r.buildFields(declared, live)}
	object.Desired = reconcile.NewDeclaration(r.state, declared.Origin, buildSpec(declared)...)
	if declared.Password != nil {
		object.Desired.ManagedFields = []string{passwordField}
	}
	if exists {
		object.StoredData = listStoredData()
	} else if declared.Password == nil {
		object.Effects = []string{"no password is declared, so the user cannot log in with one"}
	}
	object.Err = r.checkIdentity(declared, live)
	if object.Err == nil {
		object.MissingDependencies, object.Err = r.findMissingRoles(subtractRoles(declared.Roles, live.Roles))
	}
	if object.Err == nil && exists {
		object.Restriction, object.Err = r.checkOwnAccount(declared, live)
	}
	return object
}

func buildSpec(declared *desired.User) []secret.Text {
	spec := []secret.Text{
		secret.Plain(declared.Email), secret.Plain(declared.FirstName), secret.Plain(declared.LastName), secret.Plain(strings.Join(declared.Roles, "\n")),
	}
	if declared.Password != nil {
		spec = append(spec, *declared.Password)
	}
	return spec
}

// buildFields returns the declared fields. live is zero if the user does not exist.
func (r *reader) buildFields(declared *desired.User, live airflow.User) []reconcile.Field {
	var fields []reconcile.Field
	addField := func(name, declaredValue, liveValue string) {
		field := reconcile.Field{Name: name, Typed: true, Desired: reconcile.PlainValue(declaredValue)}
		if liveValue != "" {
			field.Live = reconcile.PlainValue(liveValue)
		}
		if declaredValue != "" {
			fields = append(fields, field)
		}
	}
	addField("email", declared.Email, live.Email)
	addField("first_name", declared.FirstName, live.FirstName)
	addField("last_name", declared.LastName, live.LastName)
	addField("roles", strings.Join(declared.Roles, ", "), strings.Join(live.Roles, ", "))
	if declared.Password != nil {
		// The login has proved the live password of its own user.
		isKnown := live.Username != "" && r.client.LogsInAs(live)
		password := reconcile.Field{Name: passwordField, Desired: declared.Password, Live: new(secret.New("")), Hidden: !isKnown}
		if isKnown {
			password.Live = new(r.client.LoginPassword().AsSecret())
		}
		fields = append(fields, password)
	}
	return fields
}

// checkIdentity returns an error if another user has the declared username or e-mail address.
func (r *reader) checkIdentity(declared *desired.User, live airflow.User) error {
	if live.Username != "" && live.Username != declared.Name {
		return fmt.Errorf("the user exists as %q, and Airflow ignores the letter case of usernames; declare it under that name", live.Username)
	}
	if other := r.usernameByEmail[declared.Email]; other != "" && other != declared.Name {
		return fmt.Errorf("the e-mail address %s belongs to %s, and must be unique", declared.Email, resource.KindUser.ID(other))
	}
	return nil
}

// findMissingRoles returns the declared roles among addedRoles that do not exist yet, and an error for one that is not declared either.
func (r *reader) findMissingRoles(addedRoles []string) ([]resource.ID, error) {
	if len(addedRoles) == 0 {
		return nil, nil
	}
	roles, err := r.listRoles()
	if err != nil {
		return nil, err
	}
	var liveNames []string
	for _, role := range roles {
		liveNames = append(liveNames, role.Name)
	}
	var missing []resource.ID
	for _, name := range subtractRoles(addedRoles, liveNames) {
		if r.state.Roles[name] == nil {
			knownNames := slices.Concat(liveNames, slices.Sorted(maps.Keys(r.state.Roles)))
			return nil, fmt.Errorf("the role %q neither exists nor is declared%s", name, textutil.FormatSuggestion(name, knownNames))
		}
		missing = append(missing, resource.KindRole.ID(name))
	}
	return missing, nil
}

// checkOwnAccount returns a restriction if the update could lock damper out of Airflow.
func (r *reader) checkOwnAccount(declared *desired.User, live airflow.User) (*reconcile.Restriction, error) {
	if r.client.LogsInAs(live) {
		changesPassword := declared.Password != nil && !declared.Password.IsUnresolved() && declared.Password.Reveal() != r.client.LoginPassword().Reveal()
		switch {
		case changesPassword:
			return &reconcile.Restriction{Reason: "cannot change the password that damper logs in with; change it in Airflow, and then in the login"}, nil
		case !r.client.LogsInAs(buildUser(declared)):
			return &reconcile.Restriction{Reason: "cannot change the e-mail address that damper logs in with; log in with the username"}, nil
		}
	}
	removedRoles := subtractRoles(live.Roles, declared.Roles)
	if len(removedRoles) == 0 {
		return nil, nil
	}
	refusal := "cannot remove the role " + strings.Join(removedRoles, ", ")
	switch isOwn, err := r.isOwnAccount(live); {
	case errors.Is(err, airflow.ErrUnknownAccount):
		return &reconcile.Restriction{Reason: refusal + ": this may be damper's own account, and " + err.Error()}, nil
	case isOwn:
		return &reconcile.Restriction{Reason: refusal + " from damper's own account; change it in Airflow"}, nil
	default:
		return nil, err
	}
}

func subtractRoles(roles, excluded []string) []string {
	return slices.DeleteFunc(slices.Clone(roles), func(role string) bool { return slices.Contains(excluded, role) })
}
