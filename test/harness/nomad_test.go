//go:build live

package harness_test

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/harness"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestResetEmptiesNomad(t *testing.T) {
	nomad := harness.AcquireNomad(t)
	client := nomad.Client
	_, err := client.Namespaces().Register(&api.Namespace{Name: "analytics"}, nil)
	requireNoError(t, err)
	_, _, err = client.Variables().AcquireLock(&api.Variable{Path: "leader", Lock: &api.VariableLock{TTL: "1h", LockDelay: "1s"}}, nil)
	requireNoError(t, err)
	task := api.NewTask("sleep", "raw_exec").SetConfig("command", "sleep").SetConfig("args", []string{"600"})
	job := api.NewServiceJob("sleeper", "sleeper", "global", 50).AddTaskGroup(api.NewTaskGroup("main", 1).AddTask(task))
	_, _, err = client.Jobs().Register(job, &api.WriteOptions{Namespace: "analytics"})
	requireNoError(t, err)
	allNamespaces := &api.QueryOptions{Namespace: "*"}
	harness.WaitUntil(t, "the task to run", func() bool {
		allocations, _, err := client.Allocations().List(allNamespaces)
		requireNoError(t, err)
		return len(allocations) == 1 && allocations[0].ClientStatus == api.AllocClientStatusRunning
	})

	nomad.Restart()
	nomad.Reset()

	jobs, _, err := client.Jobs().List(allNamespaces)
	requireNoError(t, err)
	variables, _, err := client.Variables().List(allNamespaces)
	requireNoError(t, err)
	namespaces, _, err := client.Namespaces().List(nil)
	requireNoError(t, err)
	if len(jobs) != 0 || len(variables) != 0 || len(namespaces) != 1 {
		t.Errorf("%d jobs, %d variables and %d namespaces remain, expected 0, 0 and 1", len(jobs), len(variables), len(namespaces))
	}
}

func TestSecureNomadEnforcesPolicies(t *testing.T) {
	nomad := harness.StartSecureNomad(t)
	reader := &api.QueryOptions{AuthToken: nomad.NewToken(`namespace "default" { policy = "read" }`)}
	_, _, err := nomad.Client.Jobs().List(reader)
	requireNoError(t, err)
	if _, _, err := nomad.Client.Nodes().List(reader); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("list nodes without the permission: error = %v, expected 403", err)
	}
}
