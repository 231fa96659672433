// Package environments_test tests the built binary on several environments at once.
package environments_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

const baseConfig = "owner: platform\npools: {etl: 4}\nenvironments:\n"

// fixture has a fake Airflow for each environment. All accept the account damper, whose password is in ${env:PASSWORD}.
type fixture struct {
	*harness.Damper
	t       *testing.T
	servers map[string]*airflowtest.Server
}

// newFixture writes main.yaml, which declares the environments in the order of names.
func newFixture(t *testing.T, names ...string) *fixture {
	t.Parallel()
	f := &fixture{Damper: harness.New(t), t: t, servers: map[string]*airflowtest.Server{}}
	f.Setenv("PASSWORD", "damper")
	config := baseConfig
	for _, name := range names {
		config += f.formatEnvironment(name, "")
	}
	f.WriteFile("main.yaml", config)
	return f
}

// formatEnvironment returns an entry of `environments` with extraFields. It starts the environment's server on first use.
// The timeout exceeds that of every wait, so a blocked request cannot expire during a test.
func (f *fixture) formatEnvironment(name, extraFields string) string {
	if f.servers[name] == nil {
		f.servers[name] = airflowtest.New(f.t, 3)
	}
	return fmt.Sprintf("  %s: {airflow: {url: %q, timeout: 10m, username: damper, password: \"${env:PASSWORD}\"}, %s}\n", name, f.servers[name].URL, extraFields)
}

// runCommand splits commandLine at spaces, and adds -f main.yaml.
func (f *fixture) runCommand(expectedCode int, commandLine string) harness.Result {
	f.t.Helper()
	return f.ExpectExit(expectedCode, append(strings.Fields(commandLine), "-f", "main.yaml")...)
}

// runJSON returns "NAME=OUTCOME" for each section of the report, separated by spaces.
func (f *fixture) runJSON(expectedCode int, commandLine string) string {
	f.t.Helper()
	var document struct {
		Environments []struct{ Environment, Outcome string }
	}
	if err := json.Unmarshal([]byte(f.runCommand(expectedCode, commandLine+" -o json").Stdout), &document); err != nil {
		f.t.Fatal(err)
	}
	var outcomes []string
	for _, section := range document.Environments {
		outcomes = append(outcomes, section.Environment+"="+section.Outcome)
	}
	return strings.Join(outcomes, " ")
}

func (f *fixture) getSlots(name string) int {
	pool, _ := f.servers[name].Pool("etl")
	return pool.Slots
}

func (f *fixture) waitForSlots(name string, expected int) {
	f.t.Helper()
	harness.WaitUntil(f.t, fmt.Sprintf("pool etl of %s to have %d slots", name, expected), func() bool { return f.getSlots(name) == expected })
}

func (f *fixture) editSlots(name string, slots int) {
	pool, _ := f.servers[name].Pool("etl")
	pool.Slots = slots
	f.servers[name].As("admin").SetPool(pool)
}

func (f *fixture) assertNoWrites(names ...string) {
	f.t.Helper()
	for _, name := range names {
		if writes := f.servers[name].Writes(); len(writes) > 0 {
			f.t.Errorf("%s received the writes %v, expected none", name, writes)
		}
	}
}

// blockRequests makes the server of the environment name unresponsive until unblock is called.
func (f *fixture) blockRequests(name string) (unblock func()) {
	unblocked := make(chan struct{})
	unblock = sync.OnceFunc(func() { close(unblocked) })
	f.t.Cleanup(unblock)
	f.servers[name].Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		<-unblocked
		next.ServeHTTP(w, r)
	})
	return unblock
}

type serviceProcess struct {
	*harness.Process
	t   *testing.T
	url string
}

func (f *fixture) startService(flags ...string) serviceProcess {
	address := harness.FindFreeAddress(f.t)
	process := f.Start(append([]string{"-f", "main.yaml", "--env", "*", "--listen", address}, flags...)...)
	return serviceProcess{Process: process, t: f.t, url: "http://" + address}
}

// getBody returns "" if the request fails.
func (s serviceProcess) getBody(path string) string {
	response, err := http.Get(s.url + path)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func (s serviceProcess) waitForBody(path, substring string) {
	s.t.Helper()
	harness.WaitUntil(s.t, path+" to contain "+substring, func() bool { return strings.Contains(s.getBody(path), substring) })
}

func assertEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s = %v, expected %v", name, actual, expected)
	}
}

func assertContains(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Errorf("text does not contain %q:\n%s", substring, text)
		}
	}
}

func assertOmits(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if strings.Contains(text, substring) {
			t.Errorf("text contains %q:\n%s", substring, text)
		}
	}
}
