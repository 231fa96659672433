//go:build live

package deploy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

// replicaFixture starts replicas for one owner, which declares one pool of the same name.
type replicaFixture struct {
	t       *testing.T
	owner   string
	airflow *harness.Airflow
	nomad   *harness.NomadAgent
}

// replica has its own copy of the configuration, and its own proxy to each server.
type replica struct {
	serviceProcess
	damper       *harness.Damper
	airflowProxy *faultproxy.Proxy
	nomadProxy   *faultproxy.Proxy
}

func (f replicaFixture) formatConfig(slots int) string {
	return fmt.Sprintf("owner: %s\npools: {%[1]s: %d}\n", f.owner, slots)
}

const nomadSection = "nomad: {namespace: default}\n"

func (f replicaFixture) prepareReplica(config string) *replica {
	instance := &replica{damper: harness.New(f.t, f.airflow), airflowProxy: faultproxy.Start(f.t, f.airflow.URL), nomadProxy: faultproxy.Start(f.t, f.nomad.URL)}
	instance.damper.Setenv("AIRFLOW_URL", instance.airflowProxy.URL)
	instance.damper.Setenv("NOMAD_ADDR", instance.nomadProxy.URL)
	instance.damper.WriteFile("main.yaml", config)
	return instance
}

func (f replicaFixture) startReplica(config, role string, flags ...string) *replica {
	f.t.Helper()
	instance := f.prepareReplica(config)
	instance.serviceProcess = startService(f.t, instance.damper, role, append(flags, "--interval", "5s")...)
	return instance
}

func (f replicaFixture) waitForSlots(expected int) {
	f.t.Helper()
	harness.WaitUntil(f.t, fmt.Sprint(expected, " slots"), func() bool {
		return f.airflow.QueryValue("select coalesce(max(slots), 0) from slot_pool where pool = $1", f.owner) == fmt.Sprint(expected)
	})
}

// assertDriftRepaired changes the pool through the API, and waits until it has the expected slots again.
func (f replicaFixture) assertDriftRepaired(expected int) {
	f.t.Helper()
	f.airflow.Call("PATCH", "/pools/"+f.owner, `{"pool":"`+f.owner+`","slots":99,"include_deferred":false}`)
	f.waitForSlots(expected)
}

func (f replicaFixture) readLock() *api.Variable {
	variable, _, err := f.nomad.Client.Variables().Read("damper/leader/"+f.owner, nil)
	requireNoError(f.t, err)
	variable.Items = nil
	return variable
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	harness.AcquireAirflow3(t)
	harness.AcquireNomad(t)
	// The scenarios mostly wait for locks, so the scenarios run with more concurrency than t.Parallel allows.
	scenarios := map[string]func(replicaFixture){
		"handover":    testHandover,
		"crash":       testLeaderCrash,
		"lost-lock":   testLockLoss,
		"outage":      testNomadOutage,
		"no-nomad":    testReplicasWithoutNomad,
		"independent": testIndependentServices,
		"alerts":      testAlertStateSurvivesHandover,
	}
	done := make(chan bool)
	for name, scenario := range scenarios {
		go func() {
			done <- t.Run(name, func(t *testing.T) {
				scenario(replicaFixture{t: t, owner: name, airflow: harness.AcquireAirflow3(t), nomad: harness.AcquireNomad(t)})
			})
		}()
	}
	for range scenarios {
		<-done
	}
}

func testHandover(f replicaFixture) {
	t := f.t
	config := f.formatConfig(4) + nomadSection
	leader := f.startReplica(config, "leader")
	standby := f.startReplica(config, "standby")
	assertContains(t, standby.getStatus().Reason, fmt.Sprint("process ", leader.PID()))
	_, page := standby.sendGet("/")
	assertContains(t, page, "Standby replica")

	lockIndex := f.readLock().ModifyIndex
	standby.damper.WriteFile("main.yaml", f.formatConfig(5)+nomadSection)
	leader.damper.WriteFile("main.yaml", f.formatConfig(5)+nomadSection)
	f.waitForSlots(5)
	if f.readLock().ModifyIndex != lockIndex {
		t.Error("a configuration reload released the lock")
	}
	if requests := standby.airflowProxy.Requests(faultproxy.Any); len(requests) > 0 {
		t.Errorf("the standby sent %v", requests)
	}

	standby.nomadProxy.Always(faultproxy.Any, faultproxy.Drop) // prevents the standby from acquiring the lock before the assertion
	exitCode := leader.Stop().Code
	if exitCode != 0 || f.readLock().Lock != nil {
		t.Errorf("after a graceful stop: exit code = %d, lock = %v; expected 0 and no lock", exitCode, f.readLock().Lock)
	}
	standby.nomadProxy.Reset()
	standby.waitForRole(t, "leader")
	f.assertDriftRepaired(5)
}

func testAlertStateSurvivesHandover(f replicaFixture) {
	receiver := alertstest.New(f.t)
	waitForAlerts := func(expected ...string) {
		f.t.Helper()
		harness.WaitUntil(f.t, fmt.Sprint(expected), func() bool { return slices.Equal(receiver.FormatEvents("/team"), expected) })
	}
	f.airflow.SeedDAGs(harness.DAG{ID: "nightly"})
	config := f.formatConfig(4) + nomadSection + "dags: {nightly: {paused: false}}\nalerts: {team: {webhook: '" + receiver.URL + "/team', events: [manual_pause]}}"
	leader := f.startReplica(config, "leader")
	standby := f.startReplica(config, "standby")
	f.airflow.Call("PATCH", "/dags/nightly", `{"is_paused": true}`)
	waitForAlerts("manual_pause firing dag/nightly")
	leader.Stop()
	standby.waitForRole(f.t, "leader")
	f.airflow.Call("PATCH", "/dags/nightly", `{"is_paused": false}`)
	waitForAlerts("manual_pause firing dag/nightly", "manual_pause resolved dag/nightly")
}

func testLeaderCrash(f replicaFixture) {
	config := f.formatConfig(4) + nomadSection
	leader := f.startReplica(config, "leader")
	standby := f.startReplica(config, "standby")
	leader.Kill()
	killedAt := time.Now()
	standby.waitForRole(f.t, "leader")
	f.t.Log("the standby acquired the lock and completed a pass after", time.Since(killedAt).Round(time.Second))
	f.assertDriftRepaired(4)
}

// testLockLoss revokes the lock during a pass. The in-flight write must be canceled, and no other write may follow.
func testLockLoss(f replicaFixture) {
	t := f.t
	leader := f.startReplica(f.formatConfig(4)+nomadSection, "leader")
	writeCanceled := make(chan bool, 1)
	stallRule := leader.airflowProxy.Nth(1, faultproxy.And(faultproxy.Writes, faultproxy.Path("pools")), func(exchange *faultproxy.Exchange) {
		defer close(writeCanceled)
		faultproxy.Stall(exchange)
	})
	leader.damper.WriteFile("main.yaml", f.formatConfig(5)+nomadSection+"variables: {after_the_pool: 1}")
	harness.WaitUntil(t, "the stalled write", func() bool { return stallRule.HitCount() == 1 })
	writeCount := len(leader.airflowProxy.Requests(faultproxy.Writes))

	variables := f.nomad.Client.Variables()
	_, _, err := variables.ReleaseLock(f.readLock(), nil)
	requireNoError(t, err)
	_, _, err = variables.AcquireLock(&api.Variable{
		Path: "damper/leader/" + f.owner, Items: api.VariableItems{"by": "test"}, Lock: &api.VariableLock{TTL: "10m"},
	}, nil)
	requireNoError(t, err)
	leader.WaitForOutput("this replica has lost the lock")
	<-writeCanceled
	leader.WaitForOutput("another replica holds the lock")
	if extraWrites := leader.airflowProxy.Requests(faultproxy.Writes)[writeCount:]; len(extraWrites) > 0 {
		t.Errorf("writes after the lock was lost: %v", extraWrites)
	}

	_, _, err = variables.ReleaseLock(f.readLock(), nil)
	requireNoError(t, err)
	leader.waitForRole(t, "leader")
	f.waitForSlots(5)
}

// testNomadOutage makes Nomad unreachable and then kills the leader, as when both run in one failing cluster.
func testNomadOutage(f replicaFixture) {
	t := f.t
	config := f.formatConfig(4) + nomadSection
	first := f.startReplica(config, "leader")
	second := f.startReplica(config, "standby")
	third := f.prepareReplica(config)
	for _, instance := range []*replica{first, second, third} {
		instance.nomadProxy.Always(faultproxy.Any, faultproxy.Drop)
	}
	f.assertDriftRepaired(4)
	first.waitForRole(t, "unlocked")
	second.waitForRole(t, "unlocked")
	f.assertDriftRepaired(4)
	first.Kill()
	f.assertDriftRepaired(4)
	third.serviceProcess = startService(t, third.damper, "unlocked")

	second.nomadProxy.Reset()
	second.waitForRole(t, "leader")
	third.nomadProxy.Reset()
	third.waitForRole(t, "standby")
	f.assertDriftRepaired(4)
}

// testReplicasWithoutNomad runs two replicas concurrently, and then updates the configuration of only one replica.
func testReplicasWithoutNomad(f replicaFixture) {
	t := f.t
	outdatedReplica := f.startReplica(f.formatConfig(4), "solo")
	updatedReplica := f.startReplica(f.formatConfig(4), "solo")
	f.assertDriftRepaired(4)
	updatedReplica.damper.WriteFile("main.yaml", f.formatConfig(6))
	f.waitForSlots(6)
	harness.WaitUntil(t, "the older configuration to be superseded", func() bool { return outdatedReplica.getStatus().States["superseded"] == 1 })
	writeCount := len(outdatedReplica.airflowProxy.Requests(faultproxy.Writes))
	f.assertDriftRepaired(6)

	outdatedReplica.damper.WriteFile("main.yaml", f.formatConfig(6))
	harness.WaitUntil(t, "both replicas to be in sync", func() bool {
		return outdatedReplica.getStatus().States["in_sync"]+updatedReplica.getStatus().States["in_sync"] == 2
	})
	for _, request := range outdatedReplica.airflowProxy.Requests(faultproxy.Writes)[writeCount:] {
		if strings.Contains(request.Path, "pools") {
			t.Errorf("the outdated replica sent %s", request)
		}
	}
	if requests := outdatedReplica.nomadProxy.Requests(faultproxy.Any); len(requests) > 0 {
		t.Errorf("a configuration without Nomad caused the Nomad requests %v", requests)
	}
}

// testIndependentServices starts services that are not replicas of each other, so none may become a standby.
func testIndependentServices(f replicaFixture) {
	config := f.formatConfig(4) + nomadSection
	observer := f.startReplica(config, "observer", "--observe")
	f.startReplica(config, "leader", "--only", "pool/*")
	f.startReplica(config, "leader", "--only", "variable/*")
	f.startReplica("jobs: {ownerless:"+formatSleepJob("0")+"  }", "solo")
	if writes := observer.nomadProxy.Requests(faultproxy.Writes); len(writes) > 0 {
		f.t.Errorf("the observer sent %v", writes)
	}
}

func TestApplyPolicyAllowsLeaderElection(t *testing.T) {
	nomad := harness.StartSecureNomad(t)
	damper := harness.New(t, nomad)
	damper.Setenv("NOMAD_TOKEN", nomad.NewToken(readFile(t, getDeployFilePath(t, "../nomad/apply.policy.hcl"))))
	damper.WriteFile("main.yaml", "owner: team.with.dots\n"+nomadSection)
	leader := startService(t, damper, "leader")
	standby := startService(t, damper, "standby")
	assertContains(t, standby.getStatus().Reason, fmt.Sprint("process ", leader.PID()))

	damper.Setenv("NOMAD_TOKEN", nomad.NewToken(readFile(t, getDeployFilePath(t, "../nomad/diff.policy.hcl"))))
	assertContains(t, startService(t, damper, "unlocked").getStatus().Reason, `the token needs "write"`)

	if output := leader.Stop().Output(); strings.Contains(output, `"warn"`) {
		t.Errorf("the leader logged a warning:\n%s", output)
	}
	standby.waitForRole(t, "leader")
}
