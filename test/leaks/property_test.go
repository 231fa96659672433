package leaks_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// secretGenerator creates random secrets, and records them.
type secretGenerator struct {
	random  *rand.Rand
	secrets []string
}

func (g *secretGenerator) choose(options ...string) string {
	return options[g.random.IntN(len(options))]
}

// generateToken returns random text, as a generator of API keys does.
func (g *secretGenerator) generateToken() string {
	alphabet := g.choose("0123456789abcdef", "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789")
	token := make([]byte, 24+g.random.IntN(17))
	for i := range token {
		token[i] = alphabet[g.random.IntN(len(alphabet))]
	}
	g.secrets = append(g.secrets, string(token))
	return string(token)
}

// generatePassword returns a short secret, which only its context identifies.
func (g *secretGenerator) generatePassword() string {
	password := fmt.Sprintf("%s%05d", g.choose("Winter", "hunter", "Pw_"), g.random.IntN(100_000))
	g.secrets = append(g.secrets, password)
	return password
}

// generateLine returns one line that contains a secret.
func (g *secretGenerator) generateLine() string {
	if g.random.IntN(2) == 0 {
		return fmt.Sprintf(g.choose("postgres://etl:%s@db/x", "Server=db;Pwd=%s;", "https://example.com/?a=1&token=%s", "mysql -u etl -p%s"), g.generatePassword())
	}
	return fmt.Sprintf(g.choose("%s", "Log in with %s.", "%s.example.com", "https://%s@o1.ingest.example.com/2", "webhooks/123/%s", "Bearer %s"), g.generateToken())
}

func (g *secretGenerator) generateJSON() string {
	object := fields{
		"zone":                   "a",
		g.choose("note", "path"): g.generateLine(),
		g.choose("pwd", "credentials", "api_key", "clientSecret", "db_pass"): g.generatePassword(),
	}
	if g.random.IntN(3) == 0 {
		object[g.generateToken()] = "1"
	}
	return fmt.Sprintf(g.choose("%s", `{"nested": %s}`, `{"list": [1, %s]}`), object)
}

func (g *secretGenerator) generateValue() string {
	switch g.random.IntN(4) {
	case 0:
		return g.generateJSON()
	case 1:
		return "-----BEGIN PRIVATE KEY-----\n" + g.generateToken() + "\n" + g.generateToken() + "\n-----END PRIVATE KEY-----\n"
	}
	return g.generateLine()
}

func (g *secretGenerator) generateConnection() fields {
	return fields{g.choose("host", "login", "schema"): g.generateLine(), "password": g.generatePassword(), "extra": g.generateJSON()}
}

// formatObjects declares a pool, a variable and a connection for each name.
func (g *secretGenerator) formatObjects(names []string) string {
	var pools, variables, connections []string
	for _, name := range names {
		settings := "description: Declared, drift: " + g.choose("revert", "revert", "keep")
		pools = append(pools, fmt.Sprintf("%s: {slots: 1, %s}", name, settings))
		variables = append(variables, fmt.Sprintf("%s: {value: %s, %s}", name, g.choose("x", `"a\nb"`, "{zone: a}", "{nested: {zone: a}}", "{list: [1, {}]}"), settings))
		connections = append(connections, fmt.Sprintf("%s: {type: http, host: db, extra: %s, %s}", name, g.choose("{}", "{zone: a, note: b}", "{nested: {zone: a}}"), settings))
	}
	return fmt.Sprintf("owner: data\npools: {%s}\nvariables: {%s}\nconnections: {%s}", strings.Join(pools, ", "), strings.Join(variables, ", "), strings.Join(connections, ", "))
}

func TestSecretsOnServerAppearInNoOutput(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		// A real server gets fewer objects, because each object requires several requests.
		objectCount := 4
		if strings.Contains(f.t.Name(), "fake") {
			objectCount = 60
		}
		generator := &secretGenerator{random: rand.New(rand.NewPCG(uint64(objectCount), uint64(f.airflow.majorVersion)))}
		var managedNames, unmanagedNames []string
		for i := range objectCount {
			managedNames = append(managedNames, fmt.Sprint("managed_", i))
			unmanagedNames = append(unmanagedNames, fmt.Sprint("unmanaged_", i))
		}
		f.applyConfig(generator.formatObjects(managedNames))
		for _, name := range managedNames {
			f.editVariable(name, generator.generateValue())
			f.editConnection(name, generator.generateConnection())
		}
		for _, name := range unmanagedNames {
			f.airflow.sendRequest("POST", "/pools", fmt.Sprintf(`{"name": %q, "slots": 1, "description": %q}`, name, generator.generateLine()))
			f.airflow.sendRequest("POST", "/variables", fields{"key": name, "value": generator.generateValue(), "description": generator.generateLine()}.String())
			connection := generator.generateConnection()
			connection["description"] = generator.generateLine()
			f.createConnection(name, connection)
		}

		// The first object is removed from the configuration, and the declarations of the other objects may change.
		f.writeConfig(generator.formatObjects(append(managedNames[1:], unmanagedNames...)))
		outputs := map[string]string{
			"export":  f.damper.ExpectExit(0, "export", "--log-level", "debug").Output(),
			"diff":    f.runInEachFormat(2, "diff"),
			"status":  f.runCommand(2, "status"),
			"service": f.collectServiceOutput(),
			"apply":   f.runCommand(0, "--once --log-level debug -o json"),
		}
		for name, output := range outputs {
			f.assertContains(name+": "+output, "unmanaged_0")
			f.assertNotContains(output, generator.secrets...)
		}
	})
}

// collectServiceOutput returns the log, the page, the status and the metrics of a read-only service after its first pass.
func (f *fixture) collectServiceOutput() (output string) {
	address := harness.FindFreeAddress(f.t)
	service := f.damper.Start("-f", "state", "--observe", "--listen", address, "--log-level", "debug")
	service.WaitForOutput("first pass done")
	getBody := func(path string) string {
		request, err := http.NewRequest(http.MethodGet, "http://"+address+path, nil)
		requireNoError(f.t, err)
		return readResponse(f.t, request)
	}
	harness.WaitUntil(f.t, "the service to be ready", func() bool { return strings.Contains(getBody("/api/status"), `"ready":true`) })
	for _, path := range []string{"/?kind=pool", "/?kind=variable", "/?kind=connection", "/api/status", "/metrics"} {
		output += getBody(path)
	}
	return output + service.Stop().Output()
}
