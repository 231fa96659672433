package dataloss_test

import (
	"fmt"
	"strconv"
	"testing"
)

// loadInService writes config with an additional pool of a new size, and waits until the service has applied that pool.
// Connections and variables are written after pools, so it then waits for a second pass.
func (f *fixture) loadInService(config string) {
	f.t.Helper()
	previousSlots, _ := strconv.Atoi(f.server.readField("pool/sentinel"))
	for slots := previousSlots + 1; slots <= previousSlots+2; slots++ {
		f.writeConfig(fmt.Sprintf("pools:\n  sentinel: %d\n%s", slots, config))
		f.waitForField("pool/sentinel", strconv.Itoa(slots))
	}
}

func TestServiceLosesNothingToPartialFile(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		const partial = `
			  etl: 8
			  default_pool: 48
			owner: data
			prune: true
			dags: {nightly: {paused: true}}
			connections: {db: {type: http, host: initial, password: initial-password}}
			variables: {cursor: initial, api_token: initial-token}
			`
		const complete = partial + "drift: keep\n"
		f.writeFields(fields{"dag/nightly": "false"})
		f.writeConfig("pools:" + complete)
		f.runApply(0)
		live := fields{
			"variable/cursor": "advanced", "variable/api_token": "rotated-token", "connection/db.password": "rotated-password",
			"pool/etl": "3", "pool/default_pool": "200", "dag/nightly": "false",
		}
		f.writeFields(live)
		setAsTask(f.server, "variable/cursor", "advanced")
		service := f.startService("1h")
		f.waitForMarker("variable/cursor")

		f.loadInService(partial)
		f.assertFields(live)
		f.loadInService(complete)
		service.Stop()
		f.runApply(0)
		f.assertFields(live)
	})
}

func TestServiceMovesRenamedValue(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("owner: data\n" + sourceDeclaration)
		f.runApply(0)
		setAsTask(f.server, "variable/cursor", "advanced")
		f.startService("1h")
		f.waitForMarker("variable/cursor")

		const partial = "owner: data\nvariables:\n  watermark:\n    value: initial\n"
		f.loadInService(partial)
		f.assertFields(fields{"variable/cursor": "advanced", "variable/watermark": absent})

		f.loadInService(partial + "    drift: keep\n    renamed_from: cursor\n")
		f.waitForField("variable/cursor", absent)
		f.assertFields(movedFields)
	})
}
