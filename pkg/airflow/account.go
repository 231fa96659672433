package airflow

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Username returns the account name that the audit log shows for a password login, apart from letter case. It returns
// "" if determining the name requires a request: for any other login, and for an e-mail address, which FAB accepts in
// place of the username.
func (c *Client) Username() string {
	login, _ := c.session.login.(passwordLogin)
	if strings.Contains(login.username, "@") {
		return ""
	}
	return login.username
}

// GetAccount returns the account name that the audit log shows for this client's writes, apart from letter
// case. It logs in if necessary. It returns "" if only the audit event of a write can reveal the name.
func (c *Client) GetAccount(ctx context.Context) (string, error) {
	if username := c.Username(); username != "" {
		return username, nil
	}
	server, err := c.getServer(ctx)
	if err != nil {
		return "", err
	}
	cacheEntry, err := c.session.getCredential(ctx, nil)
	if err != nil {
		return "", fmt.Errorf("log in to Airflow: %w", err)
	}
	if cacheEntry.credential.Account != "" || !server.version.HasCurrentUserEndpoint {
		return cacheEntry.credential.Account, nil
	}
	var user struct {
		Username string `json:"username"`
	}
	uiClient := restClient{httpClient: c.authenticatedHTTP, baseURL: c.url}
	if err := uiClient.sendGet(ctx, "/ui/auth/me", nil).decodeJSON(&user); err != nil {
		return "", fmt.Errorf("read the current Airflow user: %w", err)
	}
	return user.Username, nil
}

// tokenClaims are the claims that damper reads from a JWT. The signature is not verified, because they grant nothing.
type tokenClaims struct {
	IssuedAt  float64 `json:"iat"`
	ExpiresAt float64 `json:"exp"`
	// The Keycloak auth manager sets the following claims.
	Name       string `json:"name"`
	InnerToken string `json:"access_token"`
}

// parseTokenClaims returns zero claims if token is not a JWT.
func parseTokenClaims(token string) tokenClaims {
	var claims tokenClaims
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims)
	}
	return claims
}

// addKeycloakClaims completes the credential for a token that contains Keycloak's
// access token. The access token authorises each request, and expires long before Airflow's token.
func (c *Credential) addKeycloakClaims(token string) {
	claims := parseTokenClaims(token)
	if claims.InnerToken == "" {
		return
	}
	c.Account = claims.Name
	c.ExpiresAsForbidden = true
	// The lifetime, unlike the expiry time, does not depend on the skew between the clocks.
	innerClaims := parseTokenClaims(claims.InnerToken)
	if innerClaims.IssuedAt > 0 && innerClaims.ExpiresAt > innerClaims.IssuedAt {
		lifetime := time.Duration((innerClaims.ExpiresAt - innerClaims.IssuedAt) * float64(time.Second))
		c.ExpiresAt = time.Now().Add(lifetime - lifetime/10)
	}
}
