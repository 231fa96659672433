package airflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
)

// unchangedField is the value of a field that Airflow 2 requires in an update, although update_mask excludes it.
const unchangedField = "unchanged@damper.invalid"

// User is an account of the FAB auth manager. An update does not modify the fields that are empty.
type User struct {
	Username  string
	Email     string
	FirstName string
	LastName  string
	Roles     []string // sorted
	// Password is always nil after a read.
	Password *secret.Text
}

type userJSON struct {
	Username  string      `json:"username"`
	Email     string      `json:"email"`
	FirstName string      `json:"first_name"`
	LastName  string      `json:"last_name"`
	Roles     []namedJSON `json:"roles,omitempty"`
	Password  string      `json:"password,omitempty"`
}

func (j userJSON) toUser() User {
	user := User{Username: j.Username, Email: j.Email, FirstName: j.FirstName, LastName: j.LastName}
	for _, role := range j.Roles {
		user.Roles = append(user.Roles, role.Name)
	}
	slices.Sort(user.Roles)
	return user
}

func (u User) encodeBody() []byte {
	body := userJSON{
		Username: u.Username, Email: cmp.Or(u.Email, unchangedField),
		FirstName: cmp.Or(u.FirstName, unchangedField), LastName: cmp.Or(u.LastName, unchangedField),
	}
	for _, role := range u.Roles {
		body.Roles = append(body.Roles, namedJSON{role})
	}
	if u.Password != nil {
		body.Password = u.Password.Reveal()
	}
	return marshalBody(body)
}

// formatUpdateMask names the fields that are not empty. FAB takes them as one parameter on both versions.
func (u User) formatUpdateMask() string {
	isSetByField := map[string]bool{
		"email": u.Email != "", "first_name": u.FirstName != "", "last_name": u.LastName != "",
		"roles": len(u.Roles) > 0, "password": u.Password != nil,
	}
	fields := slices.DeleteFunc(slices.Sorted(maps.Keys(isSetByField)), func(field string) bool { return !isSetByField[field] })
	return strings.Join(fields, ",")
}

// isStoredAs reports whether stored has each readable field of u that is not empty.
func (u User) isStoredAs(stored User) bool {
	matchesText := func(sent, actual string) bool { return sent == "" || sent == actual }
	return u.Username == stored.Username && matchesText(u.Email, stored.Email) &&
		matchesText(u.FirstName, stored.FirstName) && matchesText(u.LastName, stored.LastName) &&
		(len(u.Roles) == 0 || slices.Equal(u.Roles, stored.Roles))
}

// ListUsers returns every user, or ErrNoFAB.
func (c *Client) ListUsers(ctx context.Context) ([]User, error) {
	rows, err := c.listFAB(ctx, "users", "id", func(row userJSON) string { return row.Username })
	var users []User
	for _, row := range rows {
		users = append(users, row.toUser())
	}
	return users, err
}

// GetUser returns one user, or ErrNotFound. Airflow ignores the letter case of username.
func (c *Client) GetUser(ctx context.Context, username string) (User, error) {
	row, err := c.getFABObject[userJSON](ctx, "users", username)
	if err == nil && !strings.EqualFold(row.Username, username) {
		err = newWrongObjectError()
	}
	if err != nil {
		return User{}, fmt.Errorf("read user %q: %w", username, err)
	}
	return row.toUser(), nil
}

// CreateUsers creates users, which must have every field. The error is ErrExists if the username or the e-mail address is taken.
func (c *Client) CreateUsers(ctx context.Context, users []User) []error {
	return c.runConcurrently(ctx, len(users), func(i int) error {
		err := c.writeUser(ctx, http.MethodPost, "/users", nil, users[i])
		if !isAmbiguousError(err) {
			return err
		}
		if stored, readErr := c.GetUser(ctx, users[i].Username); readErr == nil && users[i].isStoredAs(stored) {
			return nil
		}
		return err
	})
}

// UpdateUsers sets the fields of existing users that are not empty.
func (c *Client) UpdateUsers(ctx context.Context, users []User) []error {
	return c.runConcurrently(ctx, len(users), func(i int) error {
		user := users[i]
		return c.writeUser(ctx, http.MethodPatch, formatObjectPath("users", user.Username), newUpdateMask(user.formatUpdateMask()), user)
	})
}

func (c *Client) writeUser(ctx context.Context, method, path string, query url.Values, user User) error {
	if user.Password != nil {
		if err := cmp.Or(checkResolved("password", *user.Password), checkUTF8("password", *user.Password)); err != nil {
			return err
		}
	}
	writeResponse := c.sendFABRequest(ctx, method, path, query, user.encodeBody())
	if user.Password != nil {
		writeResponse = writeResponse.omitDetail()
	}
	var stored userJSON
	if err := writeResponse.decodeJSON(&stored); err != nil {
		return err
	}
	if !user.isStoredAs(stored.toUser()) {
		return writeResponse.newUnconfirmedError(fmt.Sprintf("the response does not describe %q with the values that were sent", user.Username))
	}
	return nil
}

// DeleteUsers deletes users. A missing user is not an error.
func (c *Client) DeleteUsers(ctx context.Context, usernames []string) []error {
	return c.runConcurrently(ctx, len(usernames), func(i int) error { return c.deleteFABObject(ctx, "users", usernames[i]) })
}

// ErrUnknownAccount means that neither the login nor the server shows which user the client is.
var ErrUnknownAccount = errors.New("this server does not show which user the token belongs to; list damper's account in `airflow.accounts`")

// FindOwnUsers returns the elements of users that the client logs in as, or that accounts names.
func (c *Client) FindOwnUsers(ctx context.Context, users []User, accounts []string) ([]User, error) {
	account, err := c.GetAccount(ctx)
	if err != nil {
		return nil, err
	}
	if _, hasPassword := c.session.login.(passwordLogin); !hasPassword && account == "" && len(accounts) == 0 {
		return nil, ErrUnknownAccount
	}
	ownNames := append([]string{account}, accounts...)
	return slices.DeleteFunc(slices.Clone(users), func(user User) bool {
		return !c.LogsInAs(user) && !slices.ContainsFunc(ownNames, func(name string) bool { return strings.EqualFold(name, user.Username) })
	}), nil
}

// LogsInAs reports whether the client logs in with a password, and with the username or the e-mail address of user.
func (c *Client) LogsInAs(user User) bool {
	login, hasPassword := c.session.login.(passwordLogin)
	return hasPassword && (strings.EqualFold(login.username, user.Username) || login.username == user.Email)
}

// LoginPassword returns the password of a password login, and otherwise empty text.
func (c *Client) LoginPassword() secret.Text {
	login, _ := c.session.login.(passwordLogin)
	return login.password
}
