//go:build live

package secretstores_test

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/damper-ctl/damper/test/harness"
)

const readerPolicy = `
path "secret/data/*" { capabilities = ["read"] }
path "kv1/*" { capabilities = ["read"] }
path "secret/data/denied" { capabilities = ["deny"] }`

// vaultServer is a real Vault in dev mode. damper reaches it through a proxy that counts requests and simulates an outage.
type vaultServer struct {
	root    *api.Client
	url     string
	handler http.Handler
	isDown  atomic.Bool

	mu          sync.Mutex // guards countByPath
	countByPath map[string]int
}

func startVault(t *testing.T) *vaultServer {
	program := harness.FindProgram(t, "vault")
	address := harness.FindFreeAddress(t)
	cmd := exec.Command(program, "server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root", "-dev-listen-address="+address)
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true", "DBUS_SESSION_BUS_ADDRESS=/dev/null"}
	harness.Start(t, cmd).WaitForOutput("Root Token: root")

	root, err := api.NewClient(&api.Config{Address: "http://" + address})
	requireNoError(t, err)
	root.SetToken("root")
	vault := &vaultServer{root: root, countByPath: map[string]int{}}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if vault.isDown.Load() {
			http.Error(w, `{"errors": ["Vault is sealed"]}`, http.StatusServiceUnavailable)
			return
		}
		vault.mu.Lock()
		vault.countByPath[request.URL.Path]++
		vault.mu.Unlock()
		proxy.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	vault.url = server.URL
	vault.handler = server.Config.Handler

	harness.WaitUntil(t, "the KV 2 engine", func() bool {
		_, err := root.KVv2("secret").Put(t.Context(), "probe", map[string]any{"key": "value"})
		return err == nil
	})
	requireNoError(t, root.Sys().Mount("kv1", &api.MountInput{Type: "kv"}))
	requireNoError(t, root.Sys().PutPolicy("reader", readerPolicy))
	for _, method := range []string{"approle", "jwt", "kubernetes"} {
		requireNoError(t, root.Sys().EnableAuthWithOptions(method, &api.EnableAuthOptions{Type: method}))
	}
	return vault
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (v *vaultServer) writePath(t *testing.T, path string, data map[string]any) *api.Secret {
	t.Helper()
	response, err := v.root.Logical().Write(path, data)
	requireNoError(t, err)
	return response
}

func (v *vaultServer) putPassword(t *testing.T, name, password string) {
	t.Helper()
	v.writePath(t, "secret/data/"+name, map[string]any{"data": map[string]any{"password": password}})
}

func (v *vaultServer) createToken(t *testing.T) string {
	t.Helper()
	return v.writePath(t, "auth/token/create", map[string]any{"policies": "reader", "ttl": "1h"}).Auth.ClientToken
}

// createAppRole returns the `approle` settings of a new role.
func (v *vaultServer) createAppRole(t *testing.T, name, tokenTTL string) string {
	t.Helper()
	path := "auth/approle/role/" + name
	v.writePath(t, path, map[string]any{"token_policies": "reader", "token_ttl": tokenTTL, "role_id": name})
	secretID := v.writePath(t, path+"/secret-id", nil).Data["secret_id"].(string)
	return "approle: {role_id: " + name + ", secret_id: " + secretID + "}"
}

func (v *vaultServer) countRequests(path string) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.countByPath["/v1/"+path]
}

// waitForRequests waits until path has received additionalCount more requests.
func (v *vaultServer) waitForRequests(t *testing.T, path string, additionalCount int) {
	t.Helper()
	expectedCount := v.countRequests(path) + additionalCount
	harness.WaitUntil(t, "requests to "+path, func() bool { return v.countRequests(path) >= expectedCount })
}

func (v *vaultServer) newFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.damper.Setenv("VAULT_ADDR", v.url)
	return f
}

// signServiceAccountToken returns a JWT with the claims of a Kubernetes service account, and the PEM key that verifies it.
func signServiceAccountToken(t *testing.T) (token, publicKey string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	requireNoError(t, err)
	claims := fmt.Sprintf(`{"sub": "system:serviceaccount:data:damper", "aud": ["vault"], "nbf": 1, "exp": %d,
		"kubernetes.io": {"namespace": "data", "serviceaccount": {"name": "damper", "uid": "1"}}}`, time.Now().Add(time.Hour).Unix())
	encodePart := base64.RawURLEncoding.EncodeToString
	signedText := encodePart([]byte(`{"alg": "RS256", "typ": "JWT"}`)) + "." + encodePart([]byte(claims))
	digest := sha256.Sum256([]byte(signedText))
	signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
	requireNoError(t, err)
	publicDER, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	requireNoError(t, err)
	return signedText + "." + encodePart(signature), string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicDER}))
}
