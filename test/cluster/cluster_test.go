//go:build live

// Package cluster_test runs the damper binary against a Nomad cluster of three servers and two clients.
package cluster_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

type fixture struct {
	t      *testing.T
	damper *harness.Damper
	nomad  *api.Client
}

// formatJob returns the YAML of a job. jobFields and groupFields are empty or end with a comma.
func formatJob(name, jobFields, groupFields, script string) string {
	return fmt.Sprintf(`  %s: {spec: {%s task_groups: [{name: g, %s tasks: [{name: t, driver: raw_exec, kill_signal: SIGKILL,
    resources: {cpu: 1, memory_mb: 16}, config: {command: /bin/sh, args: [-c, %q]}}]}]}}
`, name, jobFields, groupFields, script)
}

const fastUpdate = "update: {min_healthy_time: 100ms, max_parallel: 2},"

func formatService(name string, count int, groupFields string) string {
	return formatJob(name, fastUpdate, fmt.Sprintf("count: %d, migrate: {min_healthy_time: 100ms, max_parallel: 2}, %s", count, groupFields), "exec sleep 600")
}

func (f *fixture) declareJobs(jobs ...string) {
	f.damper.WriteFile("state.yaml", "owner: team\njobs:\n"+strings.Join(jobs, ""))
}

func (f *fixture) requireNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// waitForStatus waits until `damper status` exits with expectedCode, and prints each job's text on the line of that job.
func (f *fixture) waitForStatus(expectedCode int, expectedTextByJob map[string]string) {
	f.t.Helper()
	harness.WaitUntil(f.t, fmt.Sprintf("exit code %d and the status %v", expectedCode, expectedTextByJob), func() bool {
		result := f.damper.Run("status", "-f", "state.yaml")
		lines := strings.Split(result.Stdout, "\n")
		for job, text := range expectedTextByJob {
			if !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, "job/"+job+" ") && strings.Contains(line, text) }) {
				return false
			}
		}
		return result.Code == expectedCode
	})
}

// waitForAllocations waits until Nomad runs expectedCount allocations of job.
func (f *fixture) waitForAllocations(job string, expectedCount int) {
	f.t.Helper()
	harness.WaitUntil(f.t, fmt.Sprintf("%d allocations of %s", expectedCount, job), func() bool {
		allocations, _, err := f.nomad.Jobs().Allocations(job, false, nil)
		return err == nil && expectedCount == len(slices.DeleteFunc(allocations, func(allocation *api.AllocationListStub) bool {
			return allocation.DesiredStatus != api.AllocDesiredStatusRun || allocation.ClientStatus != api.AllocClientStatusRunning
		}))
	})
}

func (f *fixture) assertVersion(job string, expected uint64) {
	f.t.Helper()
	live, _, err := f.nomad.Jobs().Info(job, nil)
	f.requireNoError(err)
	if *live.Version != expected {
		f.t.Errorf("version of %s = %d, expected %d", job, *live.Version, expected)
	}
}

// replica is a damper service.
type replica struct {
	*harness.Process
	address string
}

func (f *fixture) startReplica(agent *harness.NomadAgent) replica {
	address := harness.FindFreeAddress(f.t)
	return replica{harness.New(f.t, agent).Start("-f", filepath.Join(f.damper.Dir, "state.yaml"), "--listen", address), address}
}

// getRole returns "" if the replica does not respond.
func (r replica) getRole() string {
	response, err := http.Get("http://" + r.address + "/api/status")
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	var status struct{ Role string }
	_ = json.NewDecoder(response.Body).Decode(&status)
	return status.Role
}

func (f *fixture) waitForRoles(replicas []replica, expectedRoles ...string) {
	f.t.Helper()
	harness.WaitUntil(f.t, fmt.Sprint("the roles ", expectedRoles), func() bool {
		var roles []string
		for _, r := range replicas {
			roles = append(roles, r.getRole())
		}
		slices.Sort(roles)
		return slices.Equal(roles, expectedRoles)
	})
}

func TestLeaderFailoverDrainAndLostNode(t *testing.T) {
	cluster := harness.StartNomadCluster(t, 3, 2)
	leader, followers := cluster.FindLeader()
	f := &fixture{t: t, damper: harness.New(t, followers[0]), nomad: followers[0].Client}
	jobs := []string{
		formatJob("agent", "type: system, "+fastUpdate, "", "exec sleep 600"),
		formatService("api", 2, ""),
		formatService("pair", 2, "constraints: [{operator: distinct_hosts, value: 'true'}],"),
	}
	f.declareJobs(jobs...)

	t.Log("A system job runs on both nodes.")
	f.damper.ExpectExit(0, "--once", "-f", "state.yaml")
	f.waitForStatus(0, map[string]string{"agent": "2/2", "api": "2/2", "pair": "2/2"})
	f.damper.WriteFile("edited.yaml", "owner: team\njobs:\n"+strings.Replace(jobs[0], "sleep 600", "sleep 601", 1))
	harness.WaitUntil(t, "a plan that replaces both allocations and creates none", func() bool {
		return strings.Contains(f.damper.ExpectExit(2, "diff", "-f", "edited.yaml").Stdout, "allocations of g: 2 replaced\n")
	})
	replicas := []replica{f.startReplica(followers[1]), f.startReplica(cluster.Clients[0])}
	f.waitForRoles(replicas, "leader", "standby")

	t.Log("An apply succeeds although Nomad's leader is killed before the registration, and its batch job is registered once.")
	proxy := faultproxy.Start(t, followers[0].URL)
	var hasRegistrationStarted atomic.Bool
	leaderKilled := make(chan struct{})
	proxy.Nth(1, faultproxy.And(faultproxy.Writes, faultproxy.Path("/v1/jobs")), faultproxy.Call(func() {
		hasRegistrationStarted.Store(true)
		<-leaderKilled
	}))
	ciDamper := harness.New(t, followers[0])
	ciDamper.Setenv("NOMAD_ADDR", proxy.URL)
	runLogPath := filepath.Join(ciDamper.Dir, "runs")
	ciDamper.WriteFile("state.yaml", "owner: reports\njobs:\n"+formatJob("report", "type: batch,", "", "echo >> "+runLogPath))
	apply := ciDamper.Start("--once", "-f", "state.yaml")
	harness.WaitUntil(t, "the registration", hasRegistrationStarted.Load)
	leader.Destroy()
	close(leaderKilled)
	if result := apply.Wait(); result.Code != 0 {
		t.Fatalf("exit code of the apply = %d, expected 0", result.Code)
	}
	harness.WaitUntil(t, "the batch job to run", func() bool {
		runLog, _ := os.ReadFile(runLogPath)
		return len(runLog) > 0
	})
	ciDamper.ExpectExit(0, "--once", "-f", "state.yaml")
	f.assertVersion("report", 0)

	t.Log("After the failover, one replica holds the lock and applies a change.")
	f.waitForRoles(replicas, "leader", "standby")
	jobs[1] = formatService("api", 3, "")
	f.declareJobs(jobs...)
	f.waitForStatus(0, map[string]string{"api": "3/3"})

	nodes, _, err := f.nomad.Nodes().List(nil)
	f.requireNoError(err)
	nodeID := nodes[slices.IndexFunc(nodes, func(node *api.NodeListStub) bool { return node.Name == "client1" })].ID
	waitForOneNode := func() {
		t.Helper()
		f.waitForAllocations("agent", 1)
		f.waitForStatus(2, map[string]string{"agent": "1/1", "api": "3/3", "pair": "1/2"})
		f.waitForStatus(2, map[string]string{"pair": "distinct_hosts"})
		f.waitForAllocations("api", 3)
	}

	t.Log("A drained node is not expected to run the system job, until it is eligible again.")
	_, err = f.nomad.Nodes().UpdateDrain(nodeID, &api.DrainSpec{Deadline: -1}, false, nil)
	f.requireNoError(err)
	waitForOneNode()
	_, err = f.nomad.Nodes().UpdateDrain(nodeID, nil, true, nil)
	f.requireNoError(err)
	f.waitForStatus(0, map[string]string{"agent": "2/2", "api": "3/3", "pair": "2/2"})

	t.Log("The allocations of a lost node are replaced where they fit, and the status names the one that does not.")
	cluster.Clients[1].Destroy()
	waitForOneNode()
	jobs[2] = strings.Replace(jobs[2], "count: 2", "count: 1", 1)
	f.declareJobs(jobs...)
	f.waitForStatus(0, map[string]string{"agent": "1/1", "api": "3/3", "pair": "1/1"})

	f.assertVersion("agent", 0)
	f.assertVersion("api", 1)
	f.assertVersion("pair", 1)
}
