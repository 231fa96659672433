//go:build live

// Package deploy_test tests damper as it is deployed: the status page, replicas, packages and scheduler manifests.
package deploy_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// serviceURL is the base URL of a running service.
type serviceURL string

// sendGet returns the status code 0 if the request fails.
func (u serviceURL) sendGet(path string) (statusCode int, body string) {
	response, err := http.Get(string(u) + path)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

type serviceStatus struct {
	Role   string
	Reason string `json:"role_reason"`
	Ready  bool
	States map[string]int
}

func (u serviceURL) getStatus() serviceStatus {
	var status serviceStatus
	_, body := u.sendGet("/api/status")
	_ = json.Unmarshal([]byte(body), &status) // status stays zero until the service listens
	return status
}

func (u serviceURL) waitForRole(t *testing.T, role string) {
	t.Helper()
	harness.WaitUntil(t, string(u)+" to be ready as "+role, func() bool {
		status := u.getStatus()
		return status.Role == role && status.Ready
	})
}

type serviceProcess struct {
	*harness.Process
	serviceURL
}

// startService starts a service with main.yaml, and waits until it is ready and has the given role.
func startService(t *testing.T, damper *harness.Damper, role string, flags ...string) serviceProcess {
	t.Helper()
	address := harness.FindFreeAddress(t)
	args := append([]string{"-f", "main.yaml", "--listen", address}, flags...)
	service := serviceProcess{Process: damper.Start(args...), serviceURL: serviceURL("http://" + address)}
	service.WaitForOutput("role: ")
	service.waitForRole(t, role)
	return service
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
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

// runCommand runs program to completion in dir, and returns its combined stdout and stderr.
func runCommand(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = env
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func getDeployFilePath(t *testing.T, name string) string {
	return filepath.Join(harness.FindRepoRoot(t), "config", "deploy", name)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	requireNoError(t, err)
	return string(data)
}

// formatSleepJob returns the YAML value of an entry in `jobs` that runs count allocations of /bin/sleep.
func formatSleepJob(count string) string {
	return ` {spec: {update: {min_healthy_time: 100ms}, task_groups: [{name: worker, count: ` + count + `, tasks: [
    {name: sleep, driver: raw_exec, config: {command: /bin/sleep, args: ["600"]}, resources: {cpu: 20, memory_mb: 16}}]}]}}
`
}
