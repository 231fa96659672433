// Package autoscale_test tests counts that follow the demand, and slots that follow allocations.
package autoscale_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/nomad/nomadtest"
)

const (
	jobID     = "inference"
	groupName = "server"
	poolName  = "gpu"

	// The first parameter of configTemplate is the group's settings, and the second is added to the group's spec.
	configTemplate = `
pools:
  gpu: {slots: {job: inference, group: server, per_allocation: 2}}
jobs:
  inference:
    allocations:
      server: {%s}
    spec:
      task_groups:
        - {name: server, tasks: [{name: t, driver: raw_exec, config: {command: /bin/sleep, args: [1d]}}], %s}
`
	defaultSettings = "max: 5, pool: gpu, per_allocation: 2, scale_down_delay: 20s"
)

var defaultConfig = formatConfig(defaultSettings)

func formatConfig(settings string) string { return fmt.Sprintf(configTemplate, settings, "") }

// cluster is a fake Airflow and a fake Nomad.
type cluster struct {
	t       *testing.T
	airflow *airflowtest.Server
	nomad   *nomadtest.Server
	// nomadClient calls the fake without a connection, so it also works on a virtual clock.
	nomadClient *api.Client

	// mu makes an update of the tasks and of their pool's counters atomic for requests that serveRequest handles.
	mu    sync.Mutex
	tasks []airflowtest.TaskInstance
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func newCluster(t *testing.T, airflowMajor int) *cluster {
	c := &cluster{t: t, airflow: airflowtest.New(t, airflowMajor), nomad: nomadtest.NewServer(t)}
	c.airflow.SetDAGs(airflowtest.DAG{ID: "active"}, airflowtest.DAG{ID: "paused", Paused: true})
	transport := roundTripperFunc(func(request *http.Request) (*http.Response, error) { return callHandler(c.nomad, request), nil })
	var err error
	c.nomadClient, err = api.NewClient(&api.Config{Address: c.nomad.URL, HttpClient: &http.Client{Transport: transport}})
	requireNoError(t, err)
	return c
}

// Env implements harness.Server.
func (c *cluster) Env() []string {
	return []string{"AIRFLOW_URL=" + c.airflow.URL, "AIRFLOW_USERNAME=damper", "AIRFLOW_PASSWORD=damper", "NOMAD_ADDR=" + c.nomad.URL}
}

func isNomadRequest(request *http.Request) bool { return strings.HasPrefix(request.URL.Path, "/v1/") }

func (c *cluster) serveRequest(request *http.Request) *http.Response {
	c.mu.Lock()
	defer c.mu.Unlock()
	if isNomadRequest(request) {
		return callHandler(c.nomad, request)
	}
	return callHandler(c.airflow, request)
}

func callHandler(handler http.Handler, request *http.Request) *http.Response {
	inbound := httptest.NewRequest(request.Method, request.URL.String(), request.Body)
	inbound.Header = request.Header.Clone()
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, inbound)
	response := recorder.Result()
	response.Request = request
	return response
}

func newTask(state string) airflowtest.TaskInstance {
	return airflowtest.TaskInstance{DAG: "active", Run: "run", Pool: poolName, Queue: "default", State: state}
}

func newRunningTask(hostname string) airflowtest.TaskInstance {
	task := newTask("running")
	task.Hostname = hostname
	return task
}

func repeatTask(count int, task airflowtest.TaskInstance) []airflowtest.TaskInstance {
	return slices.Repeat([]airflowtest.TaskInstance{task}, count)
}

// setTasks ends all earlier tasks, and sets the pool's counters as Airflow computes them.
func (c *cluster) setTasks(tasks ...airflowtest.TaskInstance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, task := range c.tasks {
		task.State = "success"
		c.airflow.SetTaskInstances(task)
	}
	c.tasks = slices.Clone(tasks)
	slotsByState := map[string]int{}
	for i, task := range tasks {
		c.tasks[i].Task = fmt.Sprint("task", i)
		slotsByState[task.State] += max(task.PoolSlots, 1)
	}
	c.airflow.SetTaskInstances(c.tasks...)
	if pool, exists := c.airflow.Pool(poolName); exists {
		pool.Scheduled = slotsByState["scheduled"]
		pool.Queued = slotsByState["queued"]
		pool.Running = slotsByState["running"]
		pool.Deferred = slotsByState["deferred"]
		c.airflow.SetPools(pool)
	}
}

func (c *cluster) getSlots() int {
	pool, _ := c.airflow.Pool(poolName)
	return pool.Slots
}

func (c *cluster) getCount() int { return getCount(c.nomadClient, jobID) }

func (c *cluster) startAllocations() { c.nomad.StartAllocations(api.DefaultNamespace, jobID) }

func (c *cluster) assertCapacity(situation string, expectedCount, expectedSlots int) {
	c.t.Helper()
	if c.getCount() != expectedCount || c.getSlots() != expectedSlots {
		c.t.Fatalf("%s: count %d and %d slots, expected %d and %d", situation, c.getCount(), c.getSlots(), expectedCount, expectedSlots)
	}
}

// getCount returns -1 if the job cannot be read.
func getCount(client *api.Client, id string) int {
	job, _, err := client.Jobs().Info(id, nil)
	if err != nil {
		return -1
	}
	return *job.LookupTaskGroup(groupName).Count
}

// listActiveAllocations returns the allocations that are not stopped, sorted by name.
func listActiveAllocations(t *testing.T, client *api.Client) []*api.AllocationListStub {
	allocations, _, err := client.Jobs().Allocations(jobID, false, nil)
	requireNoError(t, err)
	slices.SortFunc(allocations, func(a, b *api.AllocationListStub) int { return strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(allocations, func(a *api.AllocationListStub) bool { return a.DesiredStatus != api.AllocDesiredStatusRun })
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s = %v, expected %v", name, actual, expected)
	}
}

func assertContains(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, expected := range substrings {
		if !strings.Contains(text, expected) {
			t.Errorf("expected %q in:\n%s", expected, text)
		}
	}
}
