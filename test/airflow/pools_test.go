package airflow_test

import (
	"strings"
	"testing"
)

func TestDefaultPool(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("owner: data\nprune: true\npools: {default_pool: 48, etl: 1}")
		f.runApply().assertChanges("pool/default_pool update, slots: 128 > 48", "pool/etl create")

		f.writeConfig("owner: data\nprune: true\npools: {etl: 1}")
		f.assertEqual("the writes", f.recordWrites(func() { f.runApply().assertChanges() }), []string{})
		f.assertEqual("the pool", f.airflow.readPools()["default_pool"], pool{Name: "default_pool", Slots: 48, Description: "Default pool"})
	})
}

func TestAdoption(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.sendRequest("POST", "/pools", `{"name": "same", "slots": 4, "description": "Manual"}`)
		f.airflow.sendRequest("POST", "/pools", `{"name": "deferring", "slots": 4, "include_deferred": true}`)
		f.writeConfig("owner: data\npools: {same: 4, deferring: 4}")
		f.runDiff(2).assertChanges("pool/deferring update adopt, include_deferred: true > false", "pool/same mark adopt")
		f.runApply()
		f.assertEqual("include_deferred", f.airflow.readPools()["deferring"].IncludeDeferred, false)
		f.assertContains(f.airflow.readPools()["same"].Description, "Manual [damper ")
		f.assertEqual("the writes of a rerun", f.recordWrites(func() { f.runForReport(0, "--once") }), []string{})

		f.writeConfig(`{owner: data, pools: {same: {slots: 4, description: ""}, deferring: 4}}`)
		f.runApply().assertChanges("pool/same update files, description: (not shown) > ")
		f.assertEqual("the description is cleared", strings.HasPrefix(f.airflow.readPools()["same"].Description, "[damper "), true)
	})
}

func TestUnsupportedValuesFailBeforeAnyWrite(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.setVariables(map[string]string{"depth": "untouched"})
		f.writeConfig(`
			pools:
			  unlimited: -1
			  team/etl: 2
			  at_night: {slots: 1, during: [{from: "0 0 29 2 *", until: "1 0 29 2 *", slots: -1}]}
			variables: {/depth: 1}`)
		if f.airflow.majorVersion() == 3 {
			f.runApply()
			f.assertEqual("the slots", []int{f.airflow.readPools()["unlimited"].Slots, f.airflow.readPools()["team/etl"].Slots}, []int{-1, 2})
			f.writeConfig("pools: {unlimited: 5, team/etl: 3}\nvariables: {/depth: 2}")
			f.runApply()
			f.assertEqual("the variables", f.readVariableValues(), map[string]string{"depth": "untouched", "/depth": "2"})
			return
		}
		plan := f.runDiff(1).assertChanges("pool/at_night failed", "pool/team/etl failed", "pool/unlimited failed", "variable//depth failed")
		f.assertContains(plan.getChange("pool/unlimited").Reason, "breaks the pool list")
		f.assertEqual("the writes", f.recordWrites(func() { f.runForReport(1, "--once") }), []string{})
	})
}

func TestOpenWindowOverridesSlots(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		// The window opens every minute, and closes only on 29 February.
		f.writeConfig(`pools: {etl: {slots: 2, during: [{from: "* * * * *", until: "0 0 29 2 *", slots: 48}]}}`)
		f.runApply()
		f.assertEqual("the slots", f.airflow.readPools()["etl"].Slots, 48)
	})
}
