package users

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflowkind"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

// defaultLastName is the last name of a new user that declares none. Airflow requires one.
const defaultLastName = "-"

// Write implements reconcile.Writer.
func (h *Handler) Write(ctx context.Context, state *desired.State, changes []reconcile.Change) []error {
	collection := airflowkind.Collection[airflow.User]{
		Create: h.client.CreateUsers, Update: h.client.UpdateUsers, Delete: h.client.DeleteUsers,
		// The engine stores the marker, so a write of only that sends no request.
		UpdateDescriptions: func(_ context.Context, users []airflow.User) []error { return make([]error, len(users)) },
	}
	return collection.Write(ctx, changes, func(change *reconcile.Change) (airflow.User, error) {
		user := buildUser(state.Users[change.ID.Name])
		if change.Action == reconcile.ActionCreate {
			return completeNewUser(user), nil
		}
		// The login's own password is known to be current, and a write of it could end damper's session.
		if slices.Contains(change.OmitFields, passwordField) || h.client.LogsInAs(user) {
			user.Password = nil
		}
		change.MetadataOnly = change.MetadataOnly || user.Password == nil && len(change.Diffs) == 0
		return user, nil
	})
}

func buildUser(declared *desired.User) airflow.User {
	return airflow.User{
		Username: declared.Name, Email: declared.Email, FirstName: declared.FirstName, LastName: declared.LastName,
		Roles: declared.Roles, Password: declared.Password,
	}
}

// completeNewUser sets the fields that a create requires. Without a password, Airflow 2 would store the hash of an empty one.
func completeNewUser(user airflow.User) airflow.User {
	const maxFirstNameLength = 256
	user.FirstName = cmp.Or(user.FirstName, fmt.Sprintf("%.*s", maxFirstNameLength, user.Username))
	user.LastName = cmp.Or(user.LastName, defaultLastName)
	user.Password = cmp.Or(user.Password, new(secret.New(rand.Text())))
	return user
}
