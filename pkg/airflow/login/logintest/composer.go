package logintest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

// ServiceAccount is the only account that the mock token endpoint accepts.
const ServiceAccount = "damper@project.iam.example"

var generateAccountKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// StartComposer starts a mock of Google's token endpoint, and a gateway to airflow that accepts its tokens. The
// application default credentials are a key file for account.
func StartComposer(t testing.TB, airflow *airflowtest.Server, account string) *Service {
	s := &Service{URL: startServer(t, requireBearerToken(airflow))}
	tokenURL := startServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if assertion := r.PostFormValue("assertion"); !isValidAssertion(assertion) {
			writeJSON(w, http.StatusBadRequest, map[string]string{"error": "invalid_grant", "error_description": SecretCanary + assertion})
			return
		}
		writeJSON(w, http.StatusOK, struct {
			Token     string `json:"access_token"`
			ExpiresIn int    `json:"expires_in"`
		}{s.issueToken(airflow), 3600})
	}))

	key, err := generateAccountKey()
	if err != nil {
		t.Fatal(err)
	}
	keyFile, _ := json.Marshal(map[string]string{ // strings always marshal
		"type": "service_account", "client_email": account, "token_uri": tokenURL,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	path := filepath.Join(t.TempDir(), "key.json")
	if err := os.WriteFile(path, keyFile, 0o600); err != nil {
		t.Fatal(err)
	}
	// With this variable set, the library never queries a metadata server.
	s.env = []string{"GOOGLE_APPLICATION_CREDENTIALS=" + path}
	return s
}

func isValidAssertion(assertion string) bool {
	parts := strings.Split(assertion, ".")
	if len(parts) != 3 {
		return false
	}
	var claims struct{ Iss, Scope string }
	err := json.NewDecoder(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(parts[1]))).Decode(&claims)
	return err == nil && claims.Iss == ServiceAccount && claims.Scope == "https://www.googleapis.com/auth/cloud-platform"
}
