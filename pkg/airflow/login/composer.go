package login

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/secret"
)

const composerScope = "https://www.googleapis.com/auth/cloud-platform"

// Composer logs in to Google Cloud Composer 2 or 3 with application default credentials.
type Composer struct{}

// Credential returns a Google access token. It looks up the default credentials on each call, so a rotated key
// needs no restart.
func (Composer) Credential(ctx context.Context, endpoint airflow.Endpoint) (airflow.Credential, error) {
	credentials, err := google.FindDefaultCredentials(context.WithValue(ctx, oauth2.HTTPClient, endpoint.HTTP), composerScope)
	if err != nil {
		return airflow.Credential{}, fmt.Errorf("find Google's application default credentials: %w", err)
	}
	token, err := credentials.TokenSource.Token()
	if err != nil {
		return airflow.Credential{}, fmt.Errorf("get a Google access token: %w", redactGoogleError(err))
	}
	credential := airflow.NewBearerCredential(secret.New(token.AccessToken))
	if !token.Expiry.IsZero() {
		credential.ExpiresAt = token.Expiry.Add(-time.Until(token.Expiry) / 20)
	}
	return credential, nil
}

// AuthErrorHint returns troubleshooting advice for a token that Composer rejects.
func (Composer) AuthErrorHint() string {
	return "check that the Google account has an IAM role for the Composer environment, and that the web server allows this address"
}

// redactGoogleError removes the response bodies that the library includes in err, which can contain a token.
func redactGoogleError(err error) error {
	apiErr, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		summary, _, _ := strings.Cut(err.Error(), "\n")
		return errors.New(summary)
	}
	var response struct {
		Code string `json:"error"`
	}
	_ = json.Unmarshal(apiErr.Body, &response) // a body that is not JSON has no error code
	return fmt.Errorf("the token endpoint returned %s: check the key, or run gcloud auth application-default login again",
		strings.TrimSpace(fmt.Sprint("HTTP ", apiErr.Response.StatusCode, " ", response.Code)))
}
