package logintest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

// The only client credentials that the Keycloak mock accepts.
const (
	ClientID     = "damper-service"
	ClientSecret = SecretCanary + "-of-the-client"
)

// InnerTokenTTL is Keycloak's default lifetime of an access token.
const InnerTokenTTL = 5 * time.Minute

// Keycloak is a gateway that emulates an Airflow with the Keycloak auth manager.
type Keycloak struct {
	Service
	// fakeTokens maps each token whose inner token has not expired to a token of the fake Airflow.
	fakeTokens sync.Map
}

// ExpireInnerTokens makes every request with an issued token fail with the 403 of a missing permission.
func (k *Keycloak) ExpireInnerTokens() { k.fakeTokens.Clear() }

// StartKeycloak starts a gateway to airflow. It accepts the client credentials, and Account with its name as the password.
func StartKeycloak(t testing.TB, airflow *airflowtest.Server) *Keycloak {
	k := &Keycloak{}
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); isBearer {
			fakeToken, isValid := k.fakeTokens.Load(token)
			if !isValid {
				writeJSON(w, http.StatusForbidden, map[string]string{"detail": "Forbidden"})
				return
			}
			r.Header.Set("Authorization", fmt.Sprint("Bearer ", fakeToken))
		}
		airflow.ServeHTTP(w, r)
	})
	mux.HandleFunc("POST /auth/token", func(w http.ResponseWriter, r *http.Request) {
		var body map[string]string
		_ = json.NewDecoder(r.Body).Decode(&body) // an invalid body has no credentials
		isClient := body["grant_type"] == "client_credentials" && body["client_id"] == ClientID && body["client_secret"] == ClientSecret
		if !isClient && (body["username"] != Account || body["password"] != Account) {
			writeJSON(w, http.StatusForbidden, map[string]string{"detail": "Refused the secret " + body["client_secret"]})
			return
		}
		// The mock's clock is skewed, so the client must use the token's lifetime instead of its expiry time.
		const issuedAt = 1000
		innerToken := encodeToken(map[string]float64{"iat": issuedAt, "exp": issuedAt + InnerTokenTTL.Seconds()})
		token := encodeToken(map[string]string{"name": Account, "access_token": innerToken})
		k.fakeTokens.Store(token, k.issueToken(airflow))
		writeJSON(w, http.StatusCreated, map[string]string{"access_token": token})
	})
	k.URL = startServer(t, mux)
	return k
}

// encodeToken returns a unique token in the format of a JWT.
func encodeToken[T any](claims map[string]T) string {
	payload, _ := json.Marshal(claims) // strings and numbers always marshal
	return SecretCanary + "." + base64.RawURLEncoding.EncodeToString(payload) + "." + rand.Text()
}
