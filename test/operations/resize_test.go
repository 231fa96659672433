package operations_test

import (
	"net/http"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestHoldResizesPoolForItsDuration(t *testing.T) { runOnFakes(t, assertHoldResizesPool) }

func assertHoldResizesPool(f *fixture) {
	f.writeConfig("owner: data\npools: {default_pool: 128, etl: {slots: 16, include_deferred: true, description: Loads}}")
	f.runCommand(0, "-f state --once")
	f.runCommand(0, "hold pool/* --reason overload --slots 2", "held at 2 slots until", "Resized: pool/etl, slots 16 -> 2")
	f.runCommand(0, "-f state --once")
	f.assertSlots("etl", 2)
	f.assertSlots("default_pool", 2)
	f.runCommand(0, "hold pool/* --reason outage --slots 0", "Resized: pool/etl, slots 16 -> 0")
	f.runCommand(0, "hold pool/* --reason extended --for 4h")
	f.runCommand(0, "status", "held at 0 slots")
	f.runCommand(0, "release pool/*", "Restored: pool/etl, slots 0 -> 16", "Restored: pool/default_pool, slots 0 -> 128")
	f.runCommand(0, "diff -f state", "No changes")
	f.assertNoHolds()
}

func TestServiceResizesAndRestoresUndeclaredPool(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig(financeConfig)
		f.startService()
		f.writeHoldVariable("pool/etl", "1h --slots 3 overload")
		f.waitForHoldText("pool/etl", `"resized"`)
		f.assertSlots("etl", 3)
		f.deleteHoldVariable("pool/etl")
		f.waitForSlots("etl", 16)
	})
}

func TestServiceRestoresPoolWhoseHoldIsDeletedDuringResize(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig(financeConfig)
		isResize := faultproxy.And(faultproxy.Writes, faultproxy.Path("/pools/etl"))
		f.proxy.Nth(1, isResize, faultproxy.Call(func() { f.deleteHoldVariable("pool/etl") }))
		f.startService()
		f.writeHoldVariable("pool/etl", "1h --slots 3 overload")
		harness.WaitUntil(f.t, "the write that restores the pool", func() bool { return len(f.proxy.Requests(isResize)) >= 2 })
		f.waitForSlots("etl", 16)
	})
}

func TestOverlappingResizesRestoreOriginalSlots(t *testing.T) {
	for _, firstReleased := range []string{"pool/et?", "pool/e?l"} {
		t.Run(firstReleased, func(t *testing.T) {
			runOnFakes(t, func(f *fixture) {
				f.runCommand(0, "hold pool/et? --reason first --slots 8")
				f.runCommand(0, "hold pool/e?l --reason second --slots 2")
				f.assertSlots("etl", 2)
				f.runCommand(0, "release "+firstReleased)
				f.assertSlots("etl", map[string]int{"pool/et?": 2, "pool/e?l": 8}[firstReleased])
				f.runCommand(0, "release pool/*")
				f.assertSlots("etl", 16)
			})
		})
	}
}

func TestEndOfHoldKeepsOperatorsResize(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.runCommand(0, "hold pool/etl --reason overload --slots 2")
		f.getFake().SetPools(airflowtest.Pool{Name: "etl", Slots: 5})
		f.runCommand(0, "release pool/etl")
		f.assertSlots("etl", 5)
	})
}

func TestEndOfHoldNeverExceedsDeclaredSlots(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.runCommand(0, "hold pool/etl --reason overload --slots 2")
		f.writeConfig("pools: {etl: 6}")
		f.runCommand(0, "release pool/etl -f state", "slots 2 -> 6")
	})
}

func TestEndOfHoldAddsNoSlotsThatFollowAllocations(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.runCommand(0, "hold pool/etl --reason overload --slots 2")
		f.writeConfig("pools: {etl: {slots: {job: loader, group: worker, per_allocation: 4}}}\njobs: {loader: {allocations: {worker: 1}}}")
		f.runCommand(0, "release pool/etl -f state", "Released pool/etl.")
		f.assertSlots("etl", 2)
	})
}

func TestApplyCompletesInterruptedResize(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.getFake().SetPools(airflowtest.Pool{Name: "api_token", Slots: 9}) // Airflow 3.3 masks the strings in this hold's record
		failure := f.proxy.Always(faultproxy.And(faultproxy.Writes, faultproxy.Path("/pools/api_token")), faultproxy.Status(http.StatusForbidden, "{}"))
		f.runCommand(1, "hold pool/api_token --reason limit --slots 1", "set pool/api_token to slots: 1")
		failure.Remove()

		f.writeConfig(financeConfig)
		f.runCommand(2, "diff -f state", "A hold has pools to resize or restore")
		f.runCommand(0, "-f state --once")
		f.assertSlots("api_token", 1)
		f.deleteHoldVariable("pool/api_token")
		f.runCommand(2, "diff -f state", "the next apply restores the pools that it resized")
		f.runCommand(0, "-f state --once")
		f.assertSlots("api_token", 9)
		f.assertNoHolds()
	})
}

func TestInvalidSlotsInVariableHoldWithoutResize(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeHoldVariable("pool/etl", "1h --slots few")
		f.writeConfig("pools: {etl: 16}")
		f.runCommand(0, "-f state --once", "--slots needs a whole number", "1 held")
		f.assertSlots("etl", 16)
	})
}
