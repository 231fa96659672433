// Package harness runs the built damper binary against the real servers of hack/lab.
//
//	airflow := harness.AcquireAirflow3(t)
//	damper := harness.New(t, airflow)
//	damper.WriteFile("state.yaml", "pools: {etl: 8}")
//	damper.ExpectExit(0, "--once", "-f", "state.yaml")
//	slots := airflow.QueryValue("select slots from slot_pool where pool = $1", "etl")
//
// A handle belongs to the test that acquired it, and fails that test on any error. A subtest acquires its own
// handle, which shares the server state that its parent set up.
//
// A test has exclusive use of a server until it ends. To avoid deadlock, parallel tests that need several must
// acquire them in this order: Airflow 3, Airflow 2, Nomad.
//
// Tests that use a server carry the build tag "live". [New] alone needs only Go.
package harness
