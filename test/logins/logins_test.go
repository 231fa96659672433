// Package logins_test tests the built binary's authentication against mocks of the managed Airflow services.
package logins_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/airflow/login/logintest"
	"github.com/damper-ctl/damper/test/harness"
)

// runWithSettings runs command on a configuration with one pool and the given airflow settings, and asserts the
// exit code and that the output contains no secret.
func runWithSettings(t *testing.T, damper *harness.Damper, expectedCode int, command, settings string) harness.Result {
	t.Helper()
	damper.WriteFile("state/state.yaml", "pools: {etl: 8}\nairflow: {"+settings+"}\n")
	result := damper.ExpectExit(expectedCode, command, "-f", "state/state.yaml", "--log-level", "debug")
	if output := result.Output(); strings.Contains(output, logintest.SecretCanary) || strings.Contains(output, airflowtest.TokenPrefix) {
		t.Errorf("the output of damper %s contains a secret", command)
	}
	return result
}

// assertConverges also shows that diff can log in, although its transport rejects writes.
func assertConverges(t *testing.T, damper *harness.Damper, server *airflowtest.Server, settings string) {
	t.Helper()
	damper.Setenv("AIRFLOW_TOKEN", logintest.SecretCanary+"-stale") // the configuration overrides the environment
	runWithSettings(t, damper, 2, "diff", settings)
	runWithSettings(t, damper, 0, "--once", settings)
	if pool, _ := server.Pool("etl"); pool.Slots != 8 {
		t.Errorf("slots of pool/etl = %d, expected 8", pool.Slots)
	}
}

func assertFails(t *testing.T, damper *harness.Damper, command, settings, expectedError string) {
	t.Helper()
	if !strings.Contains(runWithSettings(t, damper, 1, command, settings).Output(), expectedError) {
		t.Errorf("the output of damper %s with {%s} does not contain %q", command, settings, expectedError)
	}
}

func TestMWAA(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		aws := logintest.StartMWAA(t, server)
		damper := harness.New(t, aws)
		formatSettings := func(region string) string {
			return fmt.Sprintf("url: %q, mwaa: {environment: %s, region: %s}", aws.URL, logintest.Environment, region)
		}
		assertConverges(t, damper, server, formatSettings(logintest.Region))
		assertFails(t, damper, "--once", formatSettings("us-east-1"), "the region us-east-1")
	})
}

func TestComposer(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		composerGateway := logintest.StartComposer(t, server, logintest.ServiceAccount)
		settings := fmt.Sprintf("url: %q, composer: true", composerGateway.URL)
		assertConverges(t, harness.New(t, composerGateway), server, settings)
		assertFails(t, harness.New(t, logintest.StartComposer(t, server, "unknown@project.iam.example")), "--once", settings, "invalid_grant")
	})
}

func TestKeycloak(t *testing.T) {
	server := airflowtest.New(t, 3)
	damper := harness.New(t)
	settings := fmt.Sprintf(`url: %q, client_id: %s, client_secret: "${env:SECRET}"`, logintest.StartKeycloak(t, server).URL, logintest.ClientID)
	runWithSettings(t, damper, 0, "validate", settings)
	assertFails(t, damper, "--once", settings, "${env:SECRET} is unset or empty")
	damper.Setenv("SECRET", logintest.SecretCanary)
	assertFails(t, damper, "--once", settings, "check client_id and client_secret")
	damper.Setenv("SECRET", logintest.ClientSecret)
	assertConverges(t, damper, server, settings)
}

func TestTokenFile(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		damper := harness.New(t)
		settings := fmt.Sprintf("url: %q, token_file: token", server.URL)
		runWithSettings(t, damper, 0, "validate", settings)
		assertFails(t, damper, "--once", settings, "read the token file")
		damper.WriteFile("state/token", server.IssueToken("damper")+"\n")
		assertConverges(t, damper, server, settings)
	})
}

// Astronomer serves each Deployment under a path prefix, and requires authentication even for /version.
func TestAstronomer(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		token := server.IssueToken("damper")
		astro := httptest.NewServer(requireHeader("Authorization", "Bearer "+token, http.StripPrefix("/d1a2b3c4", server)))
		t.Cleanup(astro.Close)
		damper := harness.New(t)
		damper.Setenv("ASTRO_API_TOKEN", token)
		assertConverges(t, damper, server, fmt.Sprintf(`url: "%s/d1a2b3c4", token: "${env:ASTRO_API_TOKEN}"`, astro.URL))
	})
}

func requireHeader(header, value string, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(header) != value {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	}
}

func TestGatewayWithCertificates(t *testing.T) {
	server := airflowtest.New(t, 3)
	damper := harness.New(t)
	gateway := httptest.NewUnstartedServer(requireHeader("X-Gateway-Key", logintest.SecretCanary, server))
	gateway.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	gateway.StartTLS()
	t.Cleanup(gateway.Close)

	// The gateway's own certificate serves as the CA and as the client certificate.
	key, err := x509.MarshalPKCS8PrivateKey(gateway.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	for name, block := range map[string]*pem.Block{"cert.pem": {Type: "CERTIFICATE", Bytes: gateway.Certificate().Raw}, "key.pem": {Type: "PRIVATE KEY", Bytes: key}} {
		damper.WriteFile("state/"+name, "\uFEFF"+strings.ReplaceAll(string(pem.EncodeToMemory(block)), "\n", "\r\n")) // with a BOM and CRLF, as Windows editors save it
	}
	assertConverges(t, damper, server, fmt.Sprintf(
		"url: %q, username: damper, password: damper, headers: {X-Gateway-Key: %s}, ca_file: cert.pem, cert_file: cert.pem, key_file: key.pem",
		gateway.URL, logintest.SecretCanary))
}

func TestValidateRejectsIncompleteOrConflictingLogin(t *testing.T) {
	damper := harness.New(t)
	for settings, expectedError := range map[string]string{
		"composer: true, token_file: token": "different authentication methods",
		"mwaa: {region: eu-west-1}":         "`environment` is required",
		"client_id: damper":                 "`client_secret` is required",
	} {
		assertFails(t, damper, "validate", settings, expectedError)
	}
}
