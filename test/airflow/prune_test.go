package airflow_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

const pruneHeader = "owner: data\nprune: true\n"

func sortedKeys[V any](objects map[string]V) []string { return slices.Sorted(maps.Keys(objects)) }

func TestPruneDeletesOnlyOwnedObjects(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("pools: {ownerless: 1}")
		f.runApply()
		f.writeConfig("owner: other\nvariables: {theirs: 1}")
		f.runApply()
		f.airflow.setVariables(map[string]string{"manual": "1"})
		f.writeConfig(pruneHeader + "pools: {a: 1, b: 1}\nvariables: {a: 1, b: old-value}\nconnections: {a: {type: http}, b: {type: http, protect: false}}")
		f.runApply()
		f.airflow.sendRequest("POST", "/connections", fmt.Sprintf(`{"connection_id": "a_copy1", "conn_type": "http", "description": %q}`, f.airflow.readConnections()["a"].Description))

		const reducedConfig = "pools: {a: 1}\nvariables: {a: 1}\nconnections: {a: {type: http}}"
		f.writeConfig("owner: data\n" + reducedConfig)
		f.runForReport(0, "--once").assertChanges("pool/b undeclared", "variable/b undeclared", "connection/b undeclared")

		f.writeConfig(pruneHeader + reducedConfig)
		f.assertNotContains(f.runForOutput(2, "diff"), "old-value")
		f.runApply().assertChanges("pool/b delete files", "variable/b delete files", "connection/b delete files")
		f.assertEqual("the remaining objects", [][]string{sortedKeys(f.airflow.readPools()), sortedKeys(f.readVariableValues()), sortedKeys(f.airflow.readConnections())},
			[][]string{{"a", "default_pool", "ownerless"}, {"a", "manual", "theirs"}, {"a", "a_copy1"}})
	})
}

func TestMassDeleteIsRefused(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		unmanagedVariables := map[string]string{"x": "1", "y": "2", "z": "3"}
		f.airflow.setVariables(unmanagedVariables)
		f.writeConfig(pruneHeader + "pools: {etl: 1}\nvariables: {" + formatNumberedEntries("v", 12) + "}")
		f.runApply()

		for config, reason := range map[string]string{"pools: {etl: 1}": "12 objects", "": "declares no objects"} {
			f.writeConfig(pruneHeader + config)
			f.assertEqual("the writes", f.recordWrites(func() {
				f.assertContains(f.runForReport(1, "--once", "--only", "variable/v001").formatErrors(), reason)
			}), []string{})
		}
		f.writeConfig(pruneHeader + "pools: {etl: 1}")
		f.assertContains(f.runForReport(1, "--once", "--allow-deletes", "11").formatErrors(), "--allow-deletes 12")
		f.runApply("--allow-deletes", "12")
		f.assertEqual("the variables", f.readVariableValues(), unmanagedVariables)
	})
}

func TestPruneSkipsObjectsOfUnloadedFiles(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(pruneHeader + "variables: {a: 1}")
		f.damper.WriteFile("state/team.yaml", "variables: {b: 2}")
		f.runApply()
		f.assertContains(f.damper.ExpectExit(0, "--once", "-f", "state/main.yaml").Output(), "team.yaml")

		f.damper.WriteFile("state/team.yaml", "variables: {b: 2")
		f.runForOutput(1, "--once")
		f.assertEqual("the variables", f.readVariableValues(), map[string]string{"a": "1", "b": "2"})
	})
}

func TestObjectOfOtherOwnerIsConflict(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("owner: other\nvariables: {shared: theirs}")
		f.runApply()
		f.writeConfig("owner: data\nvariables: {shared: ours, own: 1}")
		f.runForReport(1, "--once").assertChanges("variable/own create", "variable/shared conflict")
		f.assertEqual("the value", f.readVariableValues()["shared"], "theirs")
		f.runApply("--take-over")
		f.assertEqual("the value after --take-over", f.readVariableValues()["shared"], "ours")
	})
}

func TestOwnershipIsRecheckedBeforeDelete(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(pruneHeader + "variables: {a: 1, b: 2}")
		f.runApply()
		f.writeConfig(pruneHeader + "pools: {etl: 1}\nvariables: {a: 1}")
		f.proxy.Nth(1, faultproxy.And(faultproxy.Writes, faultproxy.Path("/pools")), faultproxy.Call(func() {
			f.airflow.setVariables(map[string]string{"b": "a task's"})
		}))
		f.runApply().assertChanges("pool/etl create", "variable/b undeclared")
		f.assertEqual("the value", f.readVariableValues()["b"], "a task's")
	})
}

func TestServiceDoesNotRevertNewerApply(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		const olderConfig = pruneHeader + "pools: {etl: 1}\nvariables: {a: old, b: 1}"
		f.damper.WriteFile("older/main.yaml", olderConfig)
		service := f.damper.Start("-f", "older", "--interval", "1s", "--listen", harness.FindFreeAddress(f.t))
		harness.WaitUntil(f.t, "the service's apply", func() bool { return len(f.readVariableValues()) == 2 })

		f.writeConfig(strings.Replace(olderConfig, "a: old", "a: new, c: 1", 1))
		f.runApply()
		service.WaitForOutput("superseded")
		f.airflow.sendRequest("DELETE", "/pools/etl", "")
		harness.WaitUntil(f.t, "a later pass", func() bool { return f.airflow.readPools()["etl"].Slots == 1 })
		service.Stop()
		f.assertEqual("the variables", f.readVariableValues(), map[string]string{"a": "new", "b": "1", "c": "1"})
	})
}
