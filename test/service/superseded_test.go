package service_test

import (
	"testing"
)

const (
	olderConfig = `
owner: us
prune: true
airflow: {accounts: [damper, op]}
pools: {etl: 8, default_pool: 64}
variables: {same: a, removed: a}
connections: {api: {type: http, password: "${env:PASSWORD}"}}
dags: {stopped: {paused: false}, started: {paused: true}}
`
	newerConfig = `
owner: us
prune: true
airflow: {accounts: [damper, op]}
pools: {etl: 16, default_pool: 32}
variables: {same: a, added: a}
connections: {api: {type: http, password: "${env:PASSWORD}"}}
dags: {stopped: {paused: true}, started: {paused: false}}
`
)

// Package ordering_test has the cases with git repositories, concurrent applies and rotations.
func TestServiceDoesNotRevertNewerConfig(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.seedDAG("stopped", false)
		f.airflow.seedDAG("started", true)
		f.damper.Setenv("PASSWORD", "hunter-older")
		f.writeConfig(olderConfig)
		service := f.startService()

		ciDamper := f.newDamper("damper")
		ciDamper.Setenv("PASSWORD", "hunter-newer")
		ciDamper.WriteFile("state/main.yaml", newerConfig)
		ciDamper.ExpectExit(0, "-f", "state", "--once")
		for range 2 {
			for _, id := range []string{"pool/etl", "pool/default_pool", "variable/removed", "dag/stopped", "dag/started"} {
				service.waitForLogEntry("msg=superseded", "id="+id)
			}
			f.editValue("variable/same", "edited")
			f.waitForValues("variable/same", "a")
			f.assertValues("pool/etl", "16", "pool/default_pool", "32", "variable/removed", "", "variable/added", "a",
				"connection/api", "hunter-newer", "dag/stopped", "true", "dag/started", "false")
			service.stopAndVerify()
			service = f.startService()
		}
		service.waitForLogEntry("msg=superseded", "id=variable/added")

		f.writeConfig(olderConfig + "values: {revision: 2}\n")
		f.waitForValues("pool/etl", "8", "pool/default_pool", "64", "variable/removed", "a", "dag/stopped", "false", "dag/started", "true")
		f.assertValues("connection/api", "hunter-newer") // an edit of the configuration does not make the service's secret newer
	})
}

func TestReplicasDoNotTriggerEachOthersWrites(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("{pools: {etl: 8}, connections: {api: {type: http, password: hunter2}}}")
		f.declareSentinels()
		firstReplica := f.startService()
		secondReplica := f.startService()
		f.editValue("connection/api", "other")
		f.waitForValues("connection/api", "hunter2")
		f.waitForPass(firstReplica, secondReplica)
		f.proxy.Reset()
		f.waitForPass(firstReplica, secondReplica)
		f.assertNoWrites()
	})
}
