//go:build live

package secretstores_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

// TestVault shares one server between its subtests, which run sequentially and use separate paths.
func TestVault(t *testing.T) {
	vault := startVault(t)
	for name, runTest := range map[string]func(*testing.T, *vaultServer){
		"reads each path of KV 1 and 2 once":          testKVVersions,
		"logs in with each method":                    testAuthMethods,
		"never writes an unavailable value":           testUnavailableValues,
		"service survives an outage and a revocation": testServiceRotation,
		"service rotates each environment":            testEnvironmentRotation,
		"real Airflow receives the secret":            testRealAirflow,
		"worker resolves a published job":             testPublishedJob,
	} {
		t.Run(name, func(t *testing.T) { runTest(t, vault) })
	}
}

func testKVVersions(t *testing.T, vault *vaultServer) {
	vault.writePath(t, "secret/data/versions", map[string]any{"data": map[string]any{"a": "s3cr3t-<a>", "nested": map[string]any{"b": "s3cr3t-b"}}})
	// This KV 1 secret has the path and the shape of a KV 2 response.
	vault.writePath(t, "kv1/data/versions", map[string]any{"data": "s3cr3t-c", "metadata": map[string]any{"version": 1}})
	f := vault.newFixture(t)
	f.damper.Setenv("VAULT_TOKEN", vault.createToken(t))
	f.damper.WriteFile("state/main.yaml", "values: {b: '${vault:secret/data/versions#nested.b}'}\nconnections:\n"+
		formatConnection("a", "${vault:secret/data/versions#a}")+formatConnection("b", "${values.b}")+formatConnection("c", "x${vault:kv1/data/versions#data}"))
	f.runDamper(0, "--once")
	f.assertPassword("a", "s3cr3t-<a>")
	f.assertPassword("b", "s3cr3t-b")
	f.assertPassword("c", "xs3cr3t-c")
	for _, path := range []string{"secret/data/versions", "kv1/data/versions"} {
		if count := vault.countRequests(path); count != 1 {
			t.Errorf("%s was read %d times, expected 1", path, count)
		}
	}
	f.runDamper(0, "validate", "--print")
}

func testAuthMethods(t *testing.T, vault *vaultServer) {
	vault.putPassword(t, "auth", firstPassword)
	jwt, publicKey := signServiceAccountToken(t)
	vault.writePath(t, "auth/jwt/config", map[string]any{"jwt_validation_pubkeys": []string{publicKey}})
	vault.writePath(t, "auth/jwt/role/damper", map[string]any{"role_type": "jwt", "user_claim": "sub", "bound_audiences": "vault", "token_policies": "reader"})

	tokenReviewer := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, `{"status": {"authenticated": true, "audiences": ["vault"], "user": {"username": "system:serviceaccount:data:damper", "uid": "1"}}}`)
	}))
	defer tokenReviewer.Close()
	reviewerCA := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tokenReviewer.Certificate().Raw}))
	vault.writePath(t, "auth/kubernetes/config", map[string]any{"kubernetes_host": tokenReviewer.URL, "kubernetes_ca_cert": reviewerCA, "disable_local_ca_jwt": true})
	vault.writePath(t, "auth/kubernetes/role/damper", map[string]any{
		"bound_service_account_names": "damper", "bound_service_account_namespaces": "data", "audience": "vault", "token_policies": "reader",
	})

	tlsProxy := httptest.NewTLSServer(vault.handler)
	defer tlsProxy.Close()
	for _, settings := range []string{
		"token_file: token.txt",
		"token_file: token.txt, ca_file: ca.pem, address: " + tlsProxy.URL,
		vault.createAppRole(t, "auth", "1h"),
		"jwt: {role: damper, token_file: identity.jwt}",
		"jwt: {role: damper, token_file: identity.jwt, mount: kubernetes}",
	} {
		f := vault.newFixture(t)
		f.damper.WriteFile("state/token.txt", vault.createToken(t)+"\n")
		f.damper.WriteFile("state/identity.jwt", jwt)
		f.damper.WriteFile("state/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tlsProxy.Certificate().Raw})))
		f.writeConfig("${vault:secret/data/auth#password}", "vault: {"+settings+"}")
		f.runDamper(0, "--once")
		f.assertPassword("db", firstPassword)
	}

	f := vault.newFixture(t)
	f.writeConfig("${vault:secret/data/auth#password}${vault:secret/data/other#password}", "vault: {approle: {role_id: auth, secret_id: s3cr3t-wrong}}")
	priorLoginCount := vault.countRequests("auth/approle/login")
	assertContains(t, f.runDamper(1, "--once"), "log in at auth/approle: HTTP 400")
	if loginCount := vault.countRequests("auth/approle/login") - priorLoginCount; loginCount != 1 {
		t.Errorf("damper attempted %d logins, expected 1", loginCount)
	}
}

func testUnavailableValues(t *testing.T, vault *vaultServer) {
	for name, password := range map[string]string{"present": rotatedPassword, "denied": rotatedPassword, "deleted": rotatedPassword, "empty": ""} {
		vault.putPassword(t, name, password)
	}
	requireNoError(t, vault.root.KVv2("secret").Delete(t.Context(), "deleted"))
	f := vault.newFixture(t)
	f.writeConfig(firstPassword, "")
	f.runDamper(0, "--once")
	f.damper.Setenv("VAULT_TOKEN", "root")
	appRole := "vault: {" + vault.createAppRole(t, "unavailable", "1h") + "}"
	for _, test := range []struct{ location, settings, expectedMessage string }{
		{"secret/data/absent#password", "", "no KV secret exists at this path"},
		{"secret/data/deleted#password", "", "its latest version is deleted"},
		{"secret/data/present#other", "", "has no key `other`"},
		{"secret/data/empty#password", "", "is unset or empty"},
		{"secret/present#password", "", "a KV 2 path has `data` after the mount"},
		{"secret/data/denied#password", appRole, "HTTP 403"},
	} {
		f.writeConfig("${vault:"+test.location+"}", test.settings)
		assertContains(t, f.runDamper(1, "--once"), test.expectedMessage)
		f.assertPassword("db", firstPassword)
	}
}

func testServiceRotation(t *testing.T, vault *vaultServer) {
	const path = "secret/data/service"
	vault.putPassword(t, "service", firstPassword)
	f := vault.newFixture(t)
	settings := "vault: {" + vault.createAppRole(t, "service", "3s") + "}"
	f.writeConfig("${vault:"+path+"#password}", settings)
	waitForPassword := func(expected string) {
		t.Helper()
		harness.WaitUntil(t, "the password "+expected, func() bool { return f.getPassword("db") == expected })
	}

	vault.isDown.Store(true)
	defer vault.isDown.Store(false)
	service := f.damper.Start("-f", "state", "--listen", "", "--interval", "300ms", "--log-level", "debug", vaultTimeoutFlag)
	service.WaitForOutput("Vault is sealed")
	vault.isDown.Store(false)
	waitForPassword(firstPassword)
	vault.waitForRequests(t, "auth/token/renew-self", 2)

	requireNoError(t, vault.root.Sys().RevokePrefix("auth/approle/login"))
	vault.putPassword(t, "service", rotatedPassword)
	waitForPassword(rotatedPassword)

	// During an outage, even a reload keeps the last value, so drift is still repaired.
	vault.isDown.Store(true)
	service.WaitForOutput("the last values stay in use")
	f.writeConfig("${vault:"+path+"#password}", settings+"\npools: {etl: 1}")
	harness.WaitUntil(t, "the reload", func() bool {
		_, exists := f.airflow.Pool("etl")
		return exists
	})
	f.airflow.As("admin").DeleteConnection("db")
	waitForPassword(rotatedPassword)
	assertNoSecret(t, service.Stop().Output())
}

func testEnvironmentRotation(t *testing.T, vault *vaultServer) {
	airflowByEnvironment := map[string]*airflowtest.Server{"staging": airflowtest.New(t, 3), "prod": airflowtest.New(t, 2)}
	settings := "environments:\n"
	for name, airflow := range airflowByEnvironment {
		vault.putPassword(t, name, firstPassword)
		settings += fmt.Sprintf("  %s: {values: {password: '${vault:secret/data/%[1]s#password}'}, vault: {%s}, airflow: {url: %s, username: damper, password: damper}}\n",
			name, vault.createAppRole(t, name, "1h"), airflow.URL)
	}
	f := vault.newFixture(t)
	f.writeConfig("${values.password}", settings)
	waitForPassword := func(environment, expected string) {
		t.Helper()
		harness.WaitUntil(t, "the password of "+environment, func() bool {
			connection, _ := airflowByEnvironment[environment].Connection("db")
			return connection.Password == expected
		})
	}
	priorLoginCount := vault.countRequests("auth/approle/login")
	service := f.damper.Start("-f", "state", "--env", "*", "--listen", "", "--interval", "300ms", vaultTimeoutFlag)
	for name := range airflowByEnvironment {
		waitForPassword(name, firstPassword)
		vault.putPassword(t, name, rotatedPassword+name)
		waitForPassword(name, rotatedPassword+name)
	}
	assertNoSecret(t, service.Stop().Output())
	if loginCount := vault.countRequests("auth/approle/login") - priorLoginCount; loginCount != len(airflowByEnvironment) {
		t.Errorf("damper logged in %d times, expected once for each environment", loginCount)
	}
}

func testRealAirflow(t *testing.T, vault *vaultServer) {
	vault.putPassword(t, "airflow", firstPassword)
	vault.putPassword(t, "login", "damper")
	airflow := harness.AcquireAirflow2(t)
	damper := harness.New(t, airflow)
	damper.Setenv("AIRFLOW_PASSWORD", "")
	damper.Setenv("VAULT_TOKEN", vault.createToken(t))
	damper.WriteFile("main.yaml", "airflow: {password: '${vault:secret/data/login#password}'}\nvariables: {api_token: '${vault:secret/data/airflow#password}'}")
	assertNoSecret(t, damper.ExpectExit(0, "-f", "main.yaml", "--once", "--vault-addr", vault.url, vaultTimeoutFlag).Output())
	var variable struct{ Value string }
	airflow.Call(http.MethodGet, "/variables/api_token", "").Decode(&variable)
	if variable.Value != firstPassword {
		t.Errorf("api_token = %q, expected %q", variable.Value, firstPassword)
	}
}

func testPublishedJob(t *testing.T, vault *vaultServer) {
	vault.putPassword(t, "job", firstPassword)
	nomad := harness.AcquireNomad(t)
	controller := harness.New(t, nomad)
	outputPath := filepath.Join(controller.Dir, "password.txt")
	controller.WriteFile("main.yaml", `
jobs:
  report:
    on_demand: true
    spec:
      type: batch
      task_groups:
        - name: main
          tasks:
            - name: main
              driver: raw_exec
              env: {PASSWORD: "${vault:secret/data/job#password}"}
              config: {command: /bin/sh, args: [-c, 'printenv PASSWORD | tee `+outputPath+`']}`)
	controller.ExpectExit(0, "-f", "main.yaml", "--once")

	worker := harness.New(t, nomad)
	assertContains(t, worker.ExpectExit(1, "run", "job/report").Output(), "no address: set --vault-addr")
	worker.Setenv("VAULT_ADDR", vault.url)
	worker.Setenv("VAULT_TOKEN", vault.createToken(t))
	assertNoSecret(t, worker.ExpectExit(0, "run", "job/report").Output())
	if actual, _ := os.ReadFile(outputPath); string(actual) != firstPassword+"\n" {
		t.Errorf("the task received %q, expected %q", actual, firstPassword)
	}
}
