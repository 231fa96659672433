// Package leaks_test checks what the built binary prints: no secret from a server, every destructive
// write, and accurate wording. Each test runs on the fakes and, with the build tag "live", on the real servers.
package leaks_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

// airflowServer is an empty Airflow, fake or real.
type airflowServer struct {
	url          string
	majorVersion int
	// sendRequest calls the API as the user admin, and fails the test unless the request succeeds.
	sendRequest func(method, path, body string)
	// readStoredValues returns the unmasked value of each variable, and the fields of each connection, by ID.
	readStoredValues func() map[string]string
	addDAG           func(id string)
}

var serverFactories = map[string]func(*testing.T) airflowServer{
	"fake2": func(t *testing.T) airflowServer { return startFakeServer(t, 2) },
	"fake3": func(t *testing.T) airflowServer { return startFakeServer(t, 3) },
}

func startFakeServer(t *testing.T, majorVersion int) airflowServer {
	fake := airflowtest.New(t, majorVersion)
	return airflowServer{
		url: fake.URL, majorVersion: majorVersion,
		sendRequest: func(method, path, body string) {
			request, err := http.NewRequest(method, fmt.Sprintf("%s/api/v%d%s", fake.URL, majorVersion-1, path), strings.NewReader(body))
			requireNoError(t, err)
			request.Header.Set("Authorization", "Bearer "+fake.IssueToken("admin"))
			request.Header.Set("Content-Type", "application/json")
			readResponse(t, request)
		},
		readStoredValues: func() map[string]string {
			values := map[string]string{}
			for _, variable := range fake.Variables() {
				values["variable/"+variable.Key] = variable.Value
			}
			for _, connection := range fake.Connections() {
				values["connection/"+connection.ID] = strings.Join([]string{connection.Host, connection.Schema, connection.Login, connection.Password, connection.Extra}, "|")
			}
			return values
		},
		addDAG: func(id string) { fake.SetDAGs(airflowtest.DAG{ID: id}) },
	}
}

// readResponse returns the body, and fails the test unless the request succeeds.
func readResponse(t *testing.T, request *http.Request) string {
	t.Helper()
	response, err := http.DefaultClient.Do(request)
	requireNoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	requireNoError(t, err)
	if response.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: status %d: %s", request.Method, request.URL, response.StatusCode, body)
	}
	return string(body)
}

// fixture is a working directory with the configuration in "state", and an empty Airflow.
type fixture struct {
	t       *testing.T
	airflow airflowServer
	damper  *harness.Damper
}

func runOnEachAirflow(t *testing.T, test func(*fixture)) {
	for _, name := range slices.Sorted(maps.Keys(serverFactories)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{t: t, airflow: serverFactories[name](t), damper: harness.New(t)}
			f.damper.Setenv("AIRFLOW_URL", f.airflow.url)
			f.damper.Setenv("AIRFLOW_USERNAME", "damper")
			f.damper.Setenv("AIRFLOW_PASSWORD", "damper")
			test(f)
		})
	}
}

// writeConfig removes tabs, so that yaml can be indented like the test's source.
func (f *fixture) writeConfig(yaml string) {
	f.damper.WriteFile("state/main.yaml", strings.ReplaceAll(yaml, "\t", ""))
}

// runCommand runs damper on the configuration, asserts the exit code, and returns stdout and stderr.
func (f *fixture) runCommand(expectedCode int, command string) string {
	f.t.Helper()
	return f.damper.ExpectExit(expectedCode, strings.Fields(command+" -f state")...).Output()
}

func (f *fixture) applyConfig(yaml string) {
	f.t.Helper()
	f.writeConfig(yaml)
	f.runCommand(0, "--once")
}

// runInEachFormat returns the concatenated output of command as text, JSON and Markdown.
func (f *fixture) runInEachFormat(expectedCode int, command string) (output string) {
	f.t.Helper()
	for _, format := range []string{"text", "json", "markdown"} {
		output += f.runCommand(expectedCode, command+" --log-level debug -o "+format)
	}
	return output
}

// fields is a request body, or a JSON value.
type fields map[string]string

func (f fields) String() string {
	fieldsJSON, _ := json.Marshal(map[string]string(f)) // a map of strings always marshals
	return string(fieldsJSON)
}

func (f *fixture) createVariable(key, value string) {
	f.airflow.sendRequest("POST", "/variables", fields{"key": key, "value": value}.String())
}

// editVariable changes a value as the UI does, which keeps the description.
func (f *fixture) editVariable(key, value string) {
	f.airflow.sendRequest("PATCH", "/variables/"+key, fields{"key": key, "value": value}.String())
}

func (f *fixture) createConnection(id string, body fields) {
	f.airflow.sendRequest("POST", "/connections", formatConnection(id, body))
}

func (f *fixture) editConnection(id string, body fields) {
	updateMask := strings.Join(slices.Sorted(maps.Keys(body)), map[int]string{2: ",", 3: "&update_mask="}[f.airflow.majorVersion])
	f.airflow.sendRequest("PATCH", "/connections/"+id+"?update_mask="+updateMask, formatConnection(id, body))
}

func formatConnection(id string, body fields) string {
	connection := fields{"connection_id": id, "conn_type": "http"}
	maps.Copy(connection, body)
	return connection.String()
}

// readUserValues omits damper's own records.
func (f *fixture) readUserValues() map[string]string {
	values := f.airflow.readStoredValues()
	maps.DeleteFunc(values, func(id, _ string) bool { return strings.HasPrefix(id, "variable/damper.") })
	return values
}

func (f *fixture) assertContains(text string, substrings ...string) {
	f.t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			f.t.Errorf("%q is missing from:\n%s", substring, text)
		}
	}
}

func (f *fixture) assertNotContains(text string, substrings ...string) {
	f.t.Helper()
	for line := range strings.Lines(text) {
		if index := slices.IndexFunc(substrings, func(substring string) bool { return strings.Contains(line, substring) }); index >= 0 {
			f.t.Errorf("%q appears in: %.500s", substrings[index], line)
		}
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
