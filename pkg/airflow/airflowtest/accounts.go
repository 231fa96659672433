package airflowtest

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"time"
)

const loginPath = "/auth/token"

// TokenPrefix is the prefix of every token, so that a test can search output for leaked tokens.
const TokenPrefix = "jwt-of-the-fake."

// EmailSuffix follows the account name in each account's e-mail address.
const EmailSuffix = "@example.com"

// Role determines an account's permissions.
type Role int

// Airflow's roles. A Viewer cannot write, and cannot read variables or connections. On Airflow 2, only an Admin
// can read the audit log.
const (
	Viewer Role = iota + 1
	Op
	Admin
)

type token struct {
	account   string
	expiresAt time.Time
}

// SetRole adds an account whose password is its name, or changes its role.
func (s *Server) SetRole(account string, role Role) {
	defer s.lock()()
	s.roles[account] = role
}

// IssueToken returns a new bearer token for account. The fake Airflow 2 accepts it too, as Airflow 2 does behind a
// managed service.
func (s *Server) IssueToken(account string) string {
	defer s.lock()()
	return s.issueToken(account)
}

func (s *Server) issueToken(account string) string {
	tokenValue := TokenPrefix + rand.Text()
	s.tokens[tokenValue] = token{account, time.Now().Add(s.tokenTTL)}
	return tokenValue
}

// SetTokenTTL sets the lifetime of subsequently issued tokens.
func (s *Server) SetTokenTTL(ttl time.Duration) {
	defer s.lock()()
	s.tokenTTL = ttl
}

// ExpireTokens expires every issued token: requests that use one get status 401.
func (s *Server) ExpireTokens() {
	defer s.lock()()
	for tokenValue, t := range s.tokens {
		s.tokens[tokenValue] = token{account: t.account}
	}
}

// ChangeSigningKey invalidates every issued token: on Airflow 3, requests that use one get status 403.
func (s *Server) ChangeSigningKey() {
	defer s.lock()()
	clear(s.tokens)
}

func (s *Server) serveLogin(r Request) response {
	var body struct{ Username, Password string }
	if json.Unmarshal([]byte(r.Body), &body) != nil || body.Username == "" || body.Password == "" {
		return s.newErrorResponse(http.StatusBadRequest, "Username and password must be provided")
	}
	account, isValid := s.findAccount(body.Username, body.Password)
	if !isValid {
		return s.newErrorResponse(http.StatusUnauthorized, "Invalid credentials")
	}
	return newJSONResponse(http.StatusCreated, jsonObject{"access_token": s.issueToken(account)})
}

// findAccount accepts the account's e-mail address in place of its username, as FAB does.
func (s *Server) findAccount(username, password string) (account string, isValid bool) {
	if user, exists := s.findFABUser(username); exists {
		return user.Username, password == user.Password
	}
	account = strings.TrimSuffix(username, EmailSuffix)
	return account, s.roles[account] != 0 && password == account
}

func (s *Server) serveCurrentUser(r *http.Request) response {
	account, rejection := s.authenticate(r)
	if rejection.isError() {
		return rejection
	}
	return newJSONResponse(http.StatusOK, jsonObject{"id": account, "username": account})
}

// authenticate returns the request's account, or an error response.
func (s *Server) authenticate(r *http.Request) (string, response) {
	if username, password, ok := r.BasicAuth(); ok && s.Major == 2 {
		if account, isValid := s.findAccount(username, password); isValid {
			return account, response{}
		}
	}
	tokenValue, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	t, isIssued := s.tokens[tokenValue]
	switch {
	case isIssued && time.Now().Before(t.expiresAt):
		return t.account, response{}
	case isIssued:
		return "", s.newErrorResponse(http.StatusUnauthorized, "Token Expired")
	case isBearer && s.Major == 3:
		return "", s.newErrorResponse(http.StatusForbidden, "Invalid JWT token")
	}
	return "", s.newErrorResponse(http.StatusUnauthorized, "Not authenticated")
}

func (s *Server) isAuthorized(account, method, collection string) bool {
	requiredRole := Viewer
	switch {
	case method != http.MethodGet, collection == "variables", collection == "connections":
		requiredRole = Op
	case collection == "eventLogs" && s.Major == 2:
		requiredRole = Admin
	}
	return s.roles[account] >= requiredRole
}
