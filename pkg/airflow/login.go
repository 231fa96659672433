package airflow

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/secret"
)

// Login obtains the credential that the client adds to its requests.
//
// The client calls Credential before its first request, and again when the credential
// has expired or the server rejects it: with status 401, with Airflow 3's 403 for an invalid
// token, or with a redirect to a login page. Calls are never concurrent. If the
// version endpoint requires a login, the client tries Major 3 and then 2.
//
// Errors are shown to users, so they must contain no secret. A Login may also have
// a method AuthErrorHint() string, whose result is appended to authentication errors.
type Login interface {
	Credential(context.Context, Endpoint) (Credential, error)
}

// Endpoint is the server to log in to.
type Endpoint struct {
	// HTTP has the client's TLS settings, timeout and retries. It does not follow
	// redirects or store cookies.
	HTTP  *http.Client
	URL   string // without a trailing slash
	Major int    // 2 or 3
}

// Credential is an authentication header.
type Credential struct {
	Header    string // such as Authorization or Cookie
	Value     secret.Text
	ExpiresAt time.Time // when to log in again; if zero, only after the server rejects the credential
	// ExpiresAsForbidden is true if the server rejects the expired credential with the 403 of a missing permission.
	ExpiresAsForbidden bool
	// Account is the name that the audit log shows for the credential's writes, or "" if the login does not reveal it.
	Account string
}

// NewBearerCredential returns the credential for a token.
func NewBearerCredential(token secret.Text) Credential {
	return Credential{Header: "Authorization", Value: secret.Concat(secret.Plain("Bearer "), token.AsSecret())}
}

// RequestToken posts body as JSON to Airflow 3's /auth/token and returns the
// issued token. It returns ErrUnauthorized if the server rejects the credentials.
func (e Endpoint) RequestToken(ctx context.Context, body map[string]string) (Credential, error) {
	var tokenResponse struct {
		Token string `json:"access_token"`
	}
	rest := restClient{httpClient: e.HTTP, baseURL: e.URL}
	err := rest.sendRequest(withIdempotent(ctx, true), http.MethodPost, "/auth/token", nil, marshalBody(body)).omitDetail().decodeJSON(&tokenResponse)
	status := StatusCode(err)
	switch {
	case status == http.StatusBadRequest, status == http.StatusUnauthorized, status == http.StatusForbidden:
		return Credential{}, &Error{Status: status, kind: ErrUnauthorized, message: "Airflow rejected the credentials"}
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed:
		return Credential{}, &Error{Status: status, kind: ErrUnauthorized, message: "server has no /auth/token endpoint; set airflow.token"}
	case err != nil:
		return Credential{}, err
	case tokenResponse.Token == "":
		return Credential{}, errors.New("/auth/token response has no access_token")
	}
	credential := NewBearerCredential(secret.New(tokenResponse.Token))
	credential.addKeycloakClaims(tokenResponse.Token)
	return credential, nil
}

func (config Config) selectLogin() Login {
	switch {
	case config.Login != nil:
		return config.Login
	case !config.Token.IsZero():
		return tokenLogin{config.Token}
	case config.Username != "":
		return passwordLogin{config.Username, config.Password}
	}
	return noLogin{}
}

// noLogin is for a server that authenticates by client certificate or header, or allows anonymous access.
type noLogin struct{}

func (noLogin) Credential(context.Context, Endpoint) (Credential, error) { return Credential{}, nil }

type tokenLogin struct{ token secret.Text }

func (l tokenLogin) Credential(context.Context, Endpoint) (Credential, error) {
	return NewBearerCredential(secret.New(strings.TrimSpace(l.token.Reveal()))), checkResolved("token", l.token)
}

type passwordLogin struct {
	username string
	password secret.Text
}

func (l passwordLogin) Credential(ctx context.Context, endpoint Endpoint) (Credential, error) {
	if err := checkResolved("password", l.password); err != nil {
		return Credential{}, err
	}
	if endpoint.Major == 2 {
		basicCredentials := secret.New(base64.StdEncoding.EncodeToString([]byte(l.username + ":" + l.password.Reveal())))
		return Credential{Header: "Authorization", Value: secret.Derive("Basic "+basicCredentials.Reveal(), basicCredentials, l.password.AsSecret())}, nil
	}
	credential, err := endpoint.RequestToken(ctx, map[string]string{"username": l.username, "password": l.password.Reveal()})
	if errors.Is(err, ErrUnauthorized) && StatusCode(err) <= http.StatusForbidden {
		err = fmt.Errorf("%w: check the username and password", err)
	}
	return credential, err
}

// getAuthErrorHint returns the settings to check after the server rejected the credential of login.
func getAuthErrorHint(login Login, major int) string {
	switch login := login.(type) {
	case interface{ AuthErrorHint() string }:
		return login.AuthErrorHint()
	case noLogin:
		return "no credentials are configured: set a username and password, or a token"
	case tokenLogin:
		return "the token is invalid or has expired"
	case passwordLogin:
		if major == 2 {
			return "check the username and password, and that [api] auth_backends includes basic_auth"
		}
	}
	return "the login succeeded, but the API rejects the issued credential"
}

// checkResolved returns an error if text, the value of parameter, has an unresolved reference.
func checkResolved(parameter string, text secret.Text) error {
	if text.IsUnresolved() {
		return fmt.Errorf("%s is unresolved: %s is unset or empty", parameter, strings.Join(text.UnresolvedReferences(), ", "))
	}
	return nil
}
