package login

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/secret"
)

// Keycloak logs in to Airflow 3's Keycloak auth manager with client credentials. Only Airflow connects to
// Keycloak; damper does not.
type Keycloak struct {
	ClientID, ClientSecret secret.Text
}

// Credential exchanges the client secret for an Airflow token.
func (k Keycloak) Credential(ctx context.Context, endpoint airflow.Endpoint) (airflow.Credential, error) {
	if unresolvedReferences := secret.Concat(k.ClientID, k.ClientSecret).UnresolvedReferences(); len(unresolvedReferences) > 0 {
		return airflow.Credential{}, fmt.Errorf("resolve client_id and client_secret: %s is unset or empty", strings.Join(unresolvedReferences, ", "))
	}
	if endpoint.Major == 2 {
		return airflow.Credential{}, errors.New("client_id needs Airflow 3; for Airflow 2, set username and password, or token")
	}
	credential, err := endpoint.RequestToken(ctx, map[string]string{
		"grant_type": "client_credentials", "client_id": k.ClientID.Reveal(), "client_secret": k.ClientSecret.Reveal(),
	})
	switch airflow.StatusCode(err) {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusUnprocessableEntity:
		err = fmt.Errorf("%w: check client_id and client_secret, and that Airflow uses the Keycloak auth manager", err)
	}
	credential.ExpiresAsForbidden = true
	return credential, err
}
