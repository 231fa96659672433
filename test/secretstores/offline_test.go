// Package secretstores_test tests ${vault:} and ${sops:} in the built binary.
package secretstores_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

const (
	firstPassword   = "first-s3cr3t-value"
	rotatedPassword = "rotated-s3cr3t-value"
	// vaultTimeoutFlag replaces the default of 10 s, which a stalled machine can exceed.
	vaultTimeoutFlag = "--set=vault.timeout=2m"
)

// fixture is damper with a fake Airflow, from which tests read the stored secrets.
type fixture struct {
	t       *testing.T
	damper  *harness.Damper
	airflow *airflowtest.Server
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, damper: harness.New(t), airflow: airflowtest.New(t, 3)}
	f.damper.Setenv("AIRFLOW_URL", f.airflow.URL)
	f.damper.Setenv("AIRFLOW_USERNAME", "damper")
	f.damper.Setenv("AIRFLOW_PASSWORD", "damper")
	return f
}

func formatConnection(id, passwordReference string) string {
	return "  " + id + ": {type: postgres, password: '" + passwordReference + "'}\n"
}

// writeConfig declares the connection db, and the top-level settings.
func (f *fixture) writeConfig(passwordReference, settings string) {
	f.damper.WriteFile("state/main.yaml", "owner: test\n"+settings+"\nconnections:\n"+formatConnection("db", passwordReference))
}

// runDamper returns the output, which must contain no secret.
func (f *fixture) runDamper(expectedCode int, args ...string) string {
	f.t.Helper()
	output := f.damper.ExpectExit(expectedCode, append(args, "-f", "state", "--log-level", "debug", vaultTimeoutFlag)...).Output()
	assertNoSecret(f.t, output)
	return output
}

func (f *fixture) getPassword(id string) string {
	connection, _ := f.airflow.Connection(id)
	return connection.Password
}

func (f *fixture) assertPassword(id, expected string) {
	f.t.Helper()
	if actual := f.getPassword(id); actual != expected {
		f.t.Errorf("password of %s = %q, expected %q", id, actual, expected)
	}
}

func assertNoSecret(t *testing.T, output string) {
	t.Helper()
	if strings.Contains(output, "s3cr3t") || strings.Contains(output, "hvs.") {
		t.Errorf("the output contains a secret:\n%s", output)
	}
}

func assertContains(t *testing.T, output string, substrings ...string) {
	t.Helper()
	for _, expected := range substrings {
		if !strings.Contains(output, expected) {
			t.Errorf("expected %q in the output:\n%s", expected, output)
		}
	}
}

// tokenRecorder responds to each request with a KV 1 secret, and records its token.
type tokenRecorder struct {
	url string

	mu     sync.Mutex // guards tokens
	tokens []string
}

func newTokenRecorder(t *testing.T) *tokenRecorder {
	recorder := &tokenRecorder{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		recorder.mu.Lock()
		defer recorder.mu.Unlock()
		recorder.tokens = append(recorder.tokens, request.Header.Get("X-Vault-Token"))
		w.Write([]byte(`{"data": {"password": "` + firstPassword + `"}}`))
	}))
	t.Cleanup(server.Close)
	recorder.url = server.URL
	return recorder
}

func (r *tokenRecorder) assertTokens(t *testing.T, expected ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.tokens, expected) {
		t.Errorf("%s received the tokens %q, expected %q", r.url, r.tokens, expected)
	}
	r.tokens = nil
}

func TestValidateAndDiffNeedNoAccess(t *testing.T) {
	for _, reference := range []string{"${vault:secret/data/db#password}", "${sops:absent.enc.yaml#password}"} {
		f := newFixture(t)
		f.writeConfig(firstPassword, "")
		f.runDamper(0, "--once")
		f.writeConfig(reference, "pools: {etl: 1}")
		if output := f.runDamper(0, "validate"); strings.Contains(output, "warning") {
			t.Errorf("validate printed a warning:\n%s", output)
		}
		assertContains(t, f.runDamper(2, "diff"), "Unchecked", reference)
		assertContains(t, f.runDamper(1, "--once"), reference+" is unset or empty")
		f.assertPassword("db", firstPassword)
		if _, exists := f.airflow.Pool("etl"); !exists {
			t.Error("the unavailable secret prevented the creation of another object")
		}
	}
}

func TestConfigurationCannotRedirectToken(t *testing.T) {
	operatorVault := newTokenRecorder(t)
	declaredVault := newTokenRecorder(t)
	f := newFixture(t)
	f.damper.Setenv("VAULT_TOKEN", "hvs.operator")
	f.damper.Setenv("VAULT_ADDR", operatorVault.url)

	f.writeConfig("${vault:kv/db#password}", "vault: {address: "+declaredVault.url+"}")
	assertContains(t, f.runDamper(2, "diff"), "sent only to --vault-addr or VAULT_ADDR")

	f.writeConfig("${vault:kv/db#password}", "dag_folder: ../dags\nvault: {address: "+declaredVault.url+", token: '${env:VAULT_TOKEN}'}")
	f.runDamper(0, "validate")
	f.runDamper(0, "render")
	assertContains(t, f.runDamper(2, "diff", "--vault-addr", ""), "--vault-addr is empty")
	operatorVault.assertTokens(t)

	f.runDamper(0, "--once", "--vault-addr", operatorVault.url)
	f.assertPassword("db", firstPassword)
	operatorVault.assertTokens(t, "hvs.operator")
	declaredVault.assertTokens(t)
}

func TestEachEnvironmentUsesItsOwnVault(t *testing.T) {
	vaultByEnvironment := map[string]*tokenRecorder{"staging": newTokenRecorder(t), "prod": newTokenRecorder(t)}
	f := newFixture(t)
	settings := "environments:\n"
	for name, vault := range vaultByEnvironment {
		airflow := "{url: " + airflowtest.New(t, 3).URL + ", username: damper, password: damper}"
		settings += "  " + name + ": {airflow: " + airflow + ", vault: {address: " + vault.url + ", token: hvs." + name + "}}\n"
	}
	f.writeConfig("${vault:kv/db#password}", settings)
	f.runDamper(2, "diff", "--env", "*")
	for name, vault := range vaultByEnvironment {
		vault.assertTokens(t, "hvs."+name)
	}
}

func TestInvalidReferencesAndSettingsAreRejected(t *testing.T) {
	const validReference = "${vault:kv/db#password}"
	for _, test := range []struct{ reference, settings, expectedError string }{
		{"${vault:secret/data/db}", "", "expected ${vault:PATH#KEY}"},
		{"${sops:#key}", "", "expected ${sops:PATH#KEY}"},
		{"${vault:secret/data/ml/../finance#password}", "", "without ?, % and empty, . or .. segments"},
		{"${vault:auth/token/lookup-self#id}", "", "auth/ is not a KV secrets engine"},
		{"${vault:secret/data/${values.name}#password}", "values: {name: db}", "references do not nest"},
		{validReference, "vault: {token: a, jwt: {token_file: b}}", "`token` and `jwt` are different authentication methods"},
		{validReference, "vault: {approle: {secret_id: a}}", "`role_id` is required"},
		{validReference, "vault: {jwt: {token_file: a, mount: ../secret/data/x}}", "`mount`"},
		{validReference, "vault: {token: '${vault:kv/a#token}'}", "cannot come from ${vault:}"},
		{validReference, "pools: {a: '${vault:kv/a#slots}'}", "displayed unredacted"},
	} {
		f := newFixture(t)
		f.writeConfig(test.reference, test.settings)
		assertContains(t, f.runDamper(1, "validate"), "state/main.yaml:", test.expectedError)
	}
}

func TestEscapedReferencesAndShellExpansionsStayText(t *testing.T) {
	f := newFixture(t)
	f.damper.WriteFile("state/main.yaml", "variables: {command: 'echo $${vault:a#b} $${sops:c#d} ${vault:-default}'}")
	f.runDamper(0, "--once")
	const expected = "echo ${vault:a#b} ${sops:c#d} ${vault:-default}"
	if variable, _ := f.airflow.Variable("command"); variable.Value != expected {
		t.Errorf("value = %q, expected %q", variable.Value, expected)
	}
}

func TestEncryptedConfigurationFileIsNotSkipped(t *testing.T) {
	f := newFixture(t)
	f.writeConfig(firstPassword, "")
	f.damper.WriteFile("state/unused.enc.yaml", "password: ENC[data]\nsops: {mac: 'ENC[mac]'}")
	f.runDamper(0, "validate")
	f.damper.WriteFile("state/pools.yaml", "pools: {etl: 'ENC[data]'}\nsops: {mac: 'ENC[mac]'}")
	assertContains(t, f.runDamper(1, "validate"), "state/pools.yaml: the file is encrypted with SOPS")
	f.writeConfig("${sops:pools.yaml#pools.etl}", "")
	f.runDamper(0, "validate")
}
