package autoscale_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/test/harness"
)

const configPath = "state.yaml"

// commandFixture runs the binary against a cluster.
type commandFixture struct {
	*cluster
	damper *harness.Damper
}

// newCommandFixture returns a cluster to which defaultConfig has been applied.
func newCommandFixture(t *testing.T) *commandFixture {
	t.Parallel()
	f := &commandFixture{cluster: newCluster(t, 3)}
	f.damper = harness.New(t, f.cluster)
	f.damper.WriteFile(configPath, defaultConfig)
	f.expectExit(0, "--once")
	f.assertCapacity("without a demand", 0, 0)
	return f
}

func (f *commandFixture) expectExit(expectedCode int, args ...string) string {
	f.t.Helper()
	return f.damper.ExpectExit(expectedCode, append(args, "-f", configPath)...).Output()
}

// startAllocationsAfterWrites makes the allocations of each new count healthy, and then calls onWrite.
func (f *commandFixture) startAllocationsAfterWrites(onWrite func()) {
	f.nomad.SetInterceptor(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		if r.Method == http.MethodPut && (r.URL.Path == "/v1/jobs" || strings.HasSuffix(r.URL.Path, "/scale")) && f.getCount() > 0 {
			f.startAllocations()
			onWrite()
		}
	})
}

// readCapacity returns the capacity of an object from the JSON output of `damper diff`.
func readCapacity(t *testing.T, damper *harness.Damper, id resource.ID) reconcile.Capacity {
	t.Helper()
	var report reconcile.Report
	requireNoError(t, json.Unmarshal([]byte(damper.Run("diff", "-o", "json", "-f", configPath).Stdout), &report))
	change, _ := report.Find(id)
	return change.Capacity
}

func TestDiffShowsAStepAndExitsZero(t *testing.T) {
	f := newCommandFixture(t)
	f.setTasks(repeatTask(5, newTask("scheduled"))...)
	const decision = "count of server: 0 -> 3 (min 0, max 5, demand 5 in pool/gpu, 2 per allocation); the demand needs more allocations"
	assertContains(t, f.expectExit(0, "diff"), "~ job/inference  (scaling step)", decision, "Plan: 1 to scale.")
	assertContains(t, f.expectExit(0, "diff", "-o", "markdown"), decision)
	assertContains(t, f.expectExit(0, "status"), decision, "slots: 0 (healthy allocations 0 in group server of job/inference, 2 per allocation)")
	assertEqual(t, "the group", readCapacity(t, f.damper, resource.KindJob.ID(jobID)).Groups[0], reconcile.GroupCapacity{
		Group: groupName, Source: "pool/gpu", Demand: 5, PerAllocation: 2, Max: 5, DesiredCount: 3, Reason: "the demand needs more allocations",
	})
	f.assertCapacity("after the dry runs", 0, 0)

	f.damper.Run("--once", "--wait", "0", "-f", configPath)
	f.assertCapacity("during the deployment", 3, 0)
	f.expectExit(0, "diff")
	f.startAllocations()
	assertContains(t, f.expectExit(0, "diff"), "~ slots: 0 -> 6")
}

func TestOnceMakesOneStepAndLowersOnlyACountAboveMax(t *testing.T) {
	f := newCommandFixture(t)
	f.setTasks(repeatTask(6, newTask("scheduled"))...)
	f.startAllocationsAfterWrites(func() { f.setTasks(repeatTask(10, newTask("scheduled"))...) })
	assertContains(t, f.expectExit(0, "--once"), "count of server: 0 -> 3", "slots: 0 -> 6", "Applied: 2 scaled.")
	f.assertCapacity("after one step", 3, 6)

	f.startAllocationsAfterWrites(func() {})
	f.setTasks()
	f.damper.WriteFile(configPath, formatConfig("max: 5, pool: gpu, per_allocation: 2, scale_down_delay: 0"))
	f.expectExit(0, "--once")
	f.assertCapacity("without a demand", 3, 6)
	f.damper.WriteFile(configPath, formatConfig("max: 2, pool: gpu, per_allocation: 2"))
	f.expectExit(0, "--once")
	f.assertCapacity("with a lower `max`", 2, 4)
}

func TestSavedPlanRemainsValidWhenTheDemandChanges(t *testing.T) {
	f := newCommandFixture(t)
	f.startAllocationsAfterWrites(func() {})
	f.damper.WriteFile(configPath, strings.NewReplacer("[1d]", "[2d]", "gpu: {", "gpu: {description: GPUs, ").Replace(defaultConfig))
	f.expectExit(2, "diff", "--out", "plan.json")
	_, _, err := f.nomadClient.Jobs().Scale(jobID, groupName, new(1), "", false, nil, nil) // as a service would
	requireNoError(t, err)
	f.setTasks(repeatTask(8, newTask("scheduled"))...)
	f.expectExit(0, "--once", "--plan", "plan.json")
	f.assertCapacity("after the apply", 4, 8)
}

func TestDeferredTasksAreDemandOnlyIfThePoolCountsThem(t *testing.T) {
	f := newCommandFixture(t)
	f.setTasks(newTask("deferred"), newTask("queued"), newRunningTask("node-7"))
	assertContains(t, f.expectExit(0, "diff"), "demand 2 in")
	pool, _ := f.airflow.Pool(poolName)
	pool.IncludeDeferred = true
	f.airflow.SetPools(pool)
	assertContains(t, f.expectExit(2, "diff"), "demand 3 in")
}

func TestJobWithoutSpecFollowsAnUndeclaredPool(t *testing.T) {
	f := newCommandFixture(t)
	f.startAllocationsAfterWrites(func() {})
	const config = "jobs: {inference: {allocations: {server: {max: 5, pool: %s, per_allocation: 2}}}}"
	f.damper.WriteFile(configPath, fmt.Sprintf(config, "mistyped"))
	assertContains(t, f.expectExit(0, "--once"), `the count of group server is kept: read the demand: pool "mistyped" neither exists nor is declared`)

	f.airflow.SetPools(airflowtest.Pool{Name: "external", Slots: 8, Running: 3})
	f.airflow.ClearRequests()
	f.damper.WriteFile(configPath, fmt.Sprintf(config, "external"))
	f.expectExit(0, "--once")
	assertEqual(t, "the count", f.getCount(), 2)
	assertEqual(t, "the number of writes to Airflow", len(f.airflow.Writes()), 0)
}

func TestNomadScalingPolicyIsAnError(t *testing.T) {
	f := newCommandFixture(t)
	f.damper.WriteFile(configPath, fmt.Sprintf(configTemplate, defaultSettings, "scaling: {min: 0, max: 9}"))
	assertContains(t, f.expectExit(1, "diff"), "group server has an enabled Nomad `scaling` policy")
	f.damper.WriteFile(configPath, fmt.Sprintf(configTemplate, defaultSettings, "scaling: {enabled: false, min: 0, max: 3}"))
	assertContains(t, f.expectExit(1, "diff"), "Nomad enforces the bounds 0 to 3")

	job, _, err := f.nomadClient.Jobs().Info(jobID, nil)
	requireNoError(t, err)
	job.TaskGroups[0].Scaling = &api.ScalingPolicy{Min: new(int64(0)), Max: new(int64(9))}
	_, _, err = f.nomadClient.Jobs().Register(job, nil)
	requireNoError(t, err)
	f.damper.WriteFile(configPath, "jobs: {inference: {allocations: {server: {"+defaultSettings+"}}}}")
	f.setTasks(newTask("scheduled"))
	assertContains(t, f.expectExit(1, "--once"), "group server has an enabled Nomad `scaling` policy")
	assertEqual(t, "the count", f.getCount(), 0)
}
