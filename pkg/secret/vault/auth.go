package vault

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/vault/api"
)

// Auth holds the credentials of one method: Token, TokenFile, RoleID with SecretID, or JWTFile with Role.
// The zero Auth sends no token, for a Vault Agent or Proxy that adds its own.
type Auth struct {
	Token     string
	TokenFile string

	// Mount is the path of the AppRole, JWT or Kubernetes auth method, without auth/.
	Mount    string
	RoleID   string
	SecretID string
	Role     string
	JWTFile  string
}

func (a Auth) requiresLogin() bool { return a.RoleID != "" || a.JWTFile != "" }

// Authenticate obtains a token unless the client has one. A token file is read again, because another process replaces it.
func (c *Client) Authenticate(ctx context.Context) error {
	switch auth := c.config.Auth; {
	case auth.TokenFile != "":
		token, err := readCredentialFile(auth.TokenFile)
		if err != nil {
			return err
		}
		c.api.SetToken(token)
	case auth.requiresLogin():
		return c.replaceToken(ctx, "")
	default:
		c.api.SetToken(auth.Token)
	}
	return nil
}

// RenewToken extends the token's lease, and logs in again if the token has expired. It returns
// the time until the token expires, or 0 if it cannot be renewed or does not expire.
func (c *Client) RenewToken(ctx context.Context) (time.Duration, error) {
	if err := c.Authenticate(ctx); err != nil {
		return 0, err
	}
	response, err := c.sendWithToken(ctx, func() (*api.Secret, error) { return c.api.Auth().Token().RenewSelfWithContext(ctx, 0) })
	if hasStatus(err, http.StatusBadRequest) { // a root token, a batch token, or one that is not renewable
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return response.TokenTTL()
}

// sendWithToken calls sendRequest, and repeats it after a new login if the token has expired or was revoked.
func (c *Client) sendWithToken(ctx context.Context, sendRequest func() (*api.Secret, error)) (*api.Secret, error) {
	token := c.api.Token()
	response, err := sendRequest()
	err = convertError(err, token)
	if !hasStatus(err, http.StatusForbidden) || !c.config.Auth.requiresLogin() {
		return response, err
	}
	// Vault also responds with 403 to a path that the policy denies, for which each login would create another token.
	if _, lookupErr := c.api.Auth().Token().LookupSelfWithContext(ctx); lookupErr == nil && c.api.Token() == token {
		return nil, err
	}
	if err := c.replaceToken(ctx, token); err != nil {
		return nil, err
	}
	response, err = sendRequest()
	return response, convertError(err, c.api.Token())
}

// replaceToken logs in if the client's token is still invalidToken. Concurrent callers share
// one attempt, because a secret ID may have a use limit, and repeated failures lock a role.
func (c *Client) replaceToken(ctx context.Context, invalidToken string) error {
	if c.api.Token() != invalidToken {
		return nil
	}
	_, err, _ := c.logins.Do("", func() (any, error) {
		if c.api.Token() != invalidToken {
			return nil, nil
		}
		// Other callers wait for this login, so it outlasts the cancellation of the first. The client's timeout still applies.
		return nil, c.logIn(context.WithoutCancel(ctx))
	})
	if err != nil {
		// The cause is not wrapped, so that no caller mistakes its status for that of its own request.
		return fmt.Errorf("log in at auth/%s: %s", c.config.Auth.Mount, err.Error())
	}
	return nil
}

func (c *Client) logIn(ctx context.Context) error {
	auth := c.config.Auth
	credential := auth.SecretID
	parameters := map[string]any{"role_id": auth.RoleID, "secret_id": credential}
	if auth.JWTFile != "" {
		var err error
		credential, err = readCredentialFile(auth.JWTFile)
		if err != nil {
			return err
		}
		parameters = map[string]any{"role": auth.Role, "jwt": credential}
	}
	response, err := c.api.Logical().WriteWithContext(ctx, "auth/"+auth.Mount+"/login", parameters)
	if err != nil {
		return convertError(err, credential, auth.RoleID)
	}
	if response == nil || response.Auth == nil || response.Auth.ClientToken == "" {
		return errors.New("the response has no token")
	}
	c.api.SetToken(response.Auth.ClientToken)
	return nil
}

func readCredentialFile(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	credential := strings.TrimSpace(string(data))
	if credential == "" {
		return "", fmt.Errorf("read %s: the file is empty", path)
	}
	return credential, nil
}
