package airflowtest

import (
	"cmp"
	"net/http"
	"net/url"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// User makes edits through the API as one account, so they appear in the audit log. They are not included in
// [Server.Requests]. A rejected edit fails the test.
type User struct {
	server    *Server
	account   string
	eventTime time.Time
}

// As returns the User for account. A new account gets the role Admin.
func (s *Server) As(account string) User {
	defer s.lock()()
	s.roles[account] = cmp.Or(s.roles[account], Admin)
	return User{server: s, account: account}
}

// At returns a copy of the user whose audit events are recorded at timestamp.
func (u User) At(timestamp time.Time) User {
	u.eventTime = timestamp
	return u
}

// SetPaused pauses or unpauses a DAG.
func (u User) SetPaused(dag string, isPaused bool) {
	u.sendRequest(Request{Method: http.MethodPatch, Path: "/dags/" + dag, Body: string(marshal(jsonObject{"is_paused": isPaused}))})
}

// SetPool creates a pool or updates all its fields. It does not update the description of default_pool.
func (u User) SetPool(pool Pool) {
	_, exists := u.server.Pool(pool.Name)
	r := newUpsertRequest("/pools", pool, exists)
	if pool.Name == airflow.DefaultPool {
		r.Query = url.Values{"update_mask": u.server.selectByVersion([]string{"slots,include_deferred"}, []string{"slots", "include_deferred"})}
	}
	u.sendRequest(r)
}

// SetVariable creates a variable, or sets its value and description.
func (u User) SetVariable(v Variable) {
	_, exists := u.server.Variable(v.Key)
	u.sendRequest(newUpsertRequest("/variables", v, exists))
}

// SetConnection creates a connection or updates all its fields. An empty password is ignored.
func (u User) SetConnection(c Connection) {
	_, exists := u.server.Connection(c.ID)
	u.sendRequest(newUpsertRequest("/connections", c, exists))
}

// DeletePool deletes a pool.
func (u User) DeletePool(name string) {
	u.sendRequest(Request{Method: http.MethodDelete, Path: "/pools/" + name})
}

// DeleteVariable deletes a variable.
func (u User) DeleteVariable(key string) {
	u.sendRequest(Request{Method: http.MethodDelete, Path: "/variables/" + key})
}

// DeleteConnection deletes a connection.
func (u User) DeleteConnection(id string) {
	u.sendRequest(Request{Method: http.MethodDelete, Path: "/connections/" + id})
}

func newUpsertRequest[T keyed](collection string, row T, exists bool) Request {
	if exists {
		return Request{Method: http.MethodPatch, Path: collection + "/" + row.key(), Body: string(marshal(row))}
	}
	return Request{Method: http.MethodPost, Path: collection, Body: string(marshal(row))}
}

func (u User) sendRequest(r Request) {
	defer u.server.lock()()
	if result := u.server.routeCall(apiCall{Request: r, account: u.account, receivedAt: u.eventTime}); result.isError() {
		u.server.t.Errorf("%s as %s: %d %s", r, u.account, result.status, result.body)
	}
}
