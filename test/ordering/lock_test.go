package ordering_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func formatLargeConfig(value string) string {
	var config strings.Builder
	config.WriteString(pruningHeader + "variables:\n")
	for index := range largeVariableCount {
		fmt.Fprintf(&config, "  key_%d: %s\n", index, value)
	}
	return config.String()
}

func (f *fixture) assertLargeConfigIsApplied(value string) {
	f.t.Helper()
	values := slices.Sorted(maps.Values(f.airflow.listVariables("key_")))
	assertEqual(f.t, "the variable count", len(values), largeVariableCount)
	assertEqual(f.t, "the distinct values", strings.Join(slices.Compact(values), " "), value)
}

func TestConcurrentAppliesEndInTheStateOfOne(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.commitConfig(formatLargeConfig("first"))
		first := f.cloneOrigin()
		f.commitConfig(formatLargeConfig("second"))
		second := f.cloneOrigin()

		firstWrites := first.blockRequests(faultproxy.ObjectWrites)
		firstApply := first.startApply()
		firstWrites.waitForRequest()
		secondApply := second.startApply()
		second.waitUntilWaitingForLock()
		second.assertNoRequests(faultproxy.ObjectWrites)

		firstWrites.open()
		waitForExit(f.t, firstApply, 0)
		waitForExit(f.t, secondApply, 0)
		f.assertLargeConfigIsApplied("second")
	})
}

func TestCIAndServiceApplyTheSameCommitConcurrently(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.commitConfig(newerConfig + "pools: {etl: 4}\nconnections: {api: {type: http}}\n")
		checkout := f.cloneOrigin()
		serviceWrites := checkout.blockRequests(faultproxy.ObjectWrites)
		service := checkout.launchService()
		serviceWrites.waitForRequest()
		ci := f.cloneOrigin()
		ciApply := ci.startApply()
		ci.waitUntilWaitingForLock()

		serviceWrites.open()
		waitForExit(f.t, ciApply, 0)
		service.WaitForOutput("first pass done")
		service.stopAndVerify()
		assertEqual(f.t, "the service's error count", strings.Count(service.Output(), `"level":"error"`), 0)
		f.assertNewerConfigIsApplied()
		f.assertValues("pool/etl", "4")
	})
}

func TestReadOnlyCommandsIgnoreTheLock(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		holder := f.newWriter(olderConfig)
		holderWrites := holder.blockRequests(faultproxy.ObjectWrites)
		holderApply := holder.startApply()
		holderWrites.waitForRequest()

		reader := f.newWriter(newerConfig)
		output := reader.ExpectExit(2, "diff", "-f", "state").Output() + reader.ExpectExit(0, "export").Output()
		assertEqual(f.t, "the mentions of the lock", strings.Count(output, "damper.lock"), 0)
		reader.assertNoRequests(faultproxy.Writes)
		reader.assertNoRequests(isLockRequest)

		holderWrites.open()
		waitForExit(f.t, holderApply, 0)
	})
}

func TestKilledApplyDoesNotBlockTheNext(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.commitConfig(olderConfig)
		killed := f.cloneOrigin()
		killedWrites := barrier{t: f.t, rule: killed.proxy.Always(faultproxy.ObjectWrites, faultproxy.Stall)}
		killedApply := killed.startApply()
		killedWrites.waitForRequest()
		killedApply.Kill()

		f.commitConfig(newerConfig)
		next := f.cloneOrigin()
		next.runApply(0)
		f.assertNewerConfigIsApplied()

		next.proxy.Reset()
		next.runApply(0)
		next.assertNoRequests(faultproxy.Writes)
	})
}

func TestLockPoolNameIsReserved(t *testing.T) {
	runOnFakeAirflow(t, func(f *fixture) {
		f.newWriter("pools: {damper.lock.abc: 1}").assertApplyIsRefused("reserved for damper's apply locks")
	})
}

func TestPauseByKilledApplyIsNoManualPause(t *testing.T) {
	runOnFakeAirflow(t, func(f *fixture) {
		airflow := f.airflow.(fakeAirflow).server
		airflow.SetDAGs(airflowtest.DAG{ID: "nightly"})
		running := f.newWriter("{owner: data, dags: {nightly: {paused: false}}}")
		running.runApply(0)

		killed := f.newWriter("{owner: data, dags: {nightly: {paused: true}}}")
		killed.proxy.Always(faultproxy.ObjectWrites, faultproxy.Forward, faultproxy.Stall)
		killedApply := killed.startApply()
		isPaused := func() bool {
			dag, _ := airflow.DAG("nightly")
			return dag.Paused
		}
		harness.WaitUntil(f.t, "the pause", isPaused)
		killedApply.Kill()

		running.runApply(0)
		assertEqual(f.t, "the pause state", isPaused(), false)
	})
}
