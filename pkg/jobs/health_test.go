package jobs

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

type allocationOption func(*api.AllocationListStub)

// newAllocation returns an allocation of group web on the current version, modified by options.
func newAllocation(clientStatus string, options ...allocationOption) *api.AllocationListStub {
	allocation := &api.AllocationListStub{TaskGroup: "web", NodeID: "a", JobVersion: 1, DesiredStatus: "run", ClientStatus: clientStatus}
	for _, applyOption := range options {
		applyOption(allocation)
	}
	return allocation
}

func withOldVersion(allocation *api.AllocationListStub)   { allocation.JobVersion = 0 }
func withOtherNode(allocation *api.AllocationListStub)    { allocation.NodeID = "b" }
func withDesiredStop(allocation *api.AllocationListStub)  { allocation.DesiredStatus = "stop" }
func withReplacement(allocation *api.AllocationListStub)  { allocation.NextAllocation = "next" }
func withFollowupEval(allocation *api.AllocationListStub) { allocation.FollowupEvalID = "later" }

func withExceededDuration(allocation *api.AllocationListStub) {
	allocation.ClientDescription = "allocation exceeded max_run_duration"
}

func withHealth(isHealthy bool) allocationOption {
	return func(allocation *api.AllocationListStub) {
		allocation.DeploymentStatus = &api.AllocDeploymentStatus{Healthy: &isHealthy}
	}
}

func TestAssessHealth(t *testing.T) {
	type allocations = []*api.AllocationListStub
	const (
		healthy     = reconcile.HealthOK
		progressing = reconcile.HealthProgressing
		failed      = reconcile.HealthFailed
	)
	for name, test := range map[string]struct {
		jobType, jobStatus, deploymentStatus string
		allocations                          allocations
		expectedLevel                        reconcile.HealthLevel
		expectedReady, expectedTotal         int
		expectedReason                       string
	}{
		"running":                              {"service", "running", "successful", allocations{newAllocation("running"), newAllocation("running", withDesiredStop)}, healthy, 1, 1, ""},
		"just registered":                      {"service", "pending", "", nil, progressing, 0, 1, "not all running"},
		"health check pending":                 {"service", "running", "running", allocations{newAllocation("running")}, progressing, 0, 1, "rolling out"},
		"health check failed":                  {"service", "running", "", allocations{newAllocation("running", withHealth(false))}, progressing, 0, 1, ""},
		"failed after health check":            {"service", "dead", "successful", allocations{newAllocation("failed", withHealth(true))}, progressing, 0, 1, ""},
		"on a disconnected node":               {"service", "running", "successful", allocations{newAllocation("unknown", withHealth(true))}, progressing, 0, 1, "disconnected node"},
		"replaced on another node":             {"service", "running", "successful", allocations{newAllocation("unknown", withReplacement), newAllocation("running", withOtherNode)}, healthy, 1, 1, ""},
		"kept after a reconnection":            {"service", "running", "successful", allocations{newAllocation("running", withReplacement), newAllocation("complete", withOtherNode, withDesiredStop)}, healthy, 1, 1, ""},
		"batch completed after a reconnection": {"batch", "dead", "", allocations{newAllocation("complete", withReplacement), newAllocation("complete", withOtherNode, withDesiredStop)}, healthy, 1, 1, "completed"},
		"earlier version":                      {"service", "running", "", allocations{newAllocation("running", withOldVersion)}, progressing, 0, 1, "earlier version"},
		"failed canary":                        {"service", "running", "failed", allocations{newAllocation("running", withOldVersion), newAllocation("failed")}, failed, 0, 1, "rollout failed"},
		"paused deployment":                    {"service", "running", "paused", nil, progressing, 0, 1, "resume"},
		"batch completed on retry":             {"batch", "dead", "", allocations{newAllocation("failed", withReplacement), newAllocation("complete")}, healthy, 1, 1, "completed"},
		"batch reschedule pending":             {"batch", "pending", "", allocations{newAllocation("failed", withFollowupEval)}, progressing, 0, 1, ""},
		"batch failed":                         {"batch", "dead", "", allocations{newAllocation("failed")}, failed, 0, 1, "failed"},
		"batch of an earlier version":          {"batch", "dead", "", allocations{newAllocation("failed", withOldVersion), newAllocation("complete", withOldVersion)}, progressing, 0, 1, ""},
		"batch exceeded its duration":          {"batch", "dead", "", allocations{newAllocation("complete", withExceededDuration)}, failed, 0, 1, "failed"},
		"batch allocation stopped":             {"batch", "dead", "", allocations{newAllocation("complete", withDesiredStop)}, failed, 0, 1, "stopped"},
		"sysbatch stopped on one node":         {"sysbatch", "dead", "", allocations{newAllocation("complete"), newAllocation("complete", withOtherNode, withDesiredStop)}, failed, 1, 2, "stopped"},
		"system on two nodes":                  {"system", "running", "", allocations{newAllocation("running"), newAllocation("running", withOtherNode)}, healthy, 2, 2, ""},
		"system failed on one node":            {"system", "running", "", allocations{newAllocation("running"), newAllocation("failed", withOtherNode)}, progressing, 1, 2, ""},
		"system on no node":                    {"system", "running", "", nil, progressing, 0, 0, "no node"},
		"sysbatch failed on one node":          {"sysbatch", "dead", "", allocations{newAllocation("complete"), newAllocation("failed", withOtherNode)}, failed, 1, 2, ""},
	} {
		t.Run(name, func(t *testing.T) {
			j := &job{
				stub:        &api.JobListStub{Status: test.jobStatus},
				live:        &api.Job{Type: &test.jobType, Stop: new(false), Version: new(uint64(1)), TaskGroups: []*api.TaskGroup{{Name: new("web")}}},
				allocations: test.allocations,
			}
			if test.deploymentStatus != "" {
				j.deployments = []*api.Deployment{{JobVersion: 1, Status: test.deploymentStatus}, {JobVersion: 0, Status: "failed"}}
			}
			actual := j.assessHealth()
			assertEqual(t, "level", actual.health.Level, test.expectedLevel)
			assertEqual(t, "counts", actual.health.Counts[0], reconcile.Usage{Name: "web", Current: test.expectedReady, Total: test.expectedTotal})
			assertContains(t, "reason", actual.health.Reason, test.expectedReason)
			assertEqual(t, "failure is set", actual.failure != "", test.expectedLevel == failed)
		})
	}
}

func TestSystemJobIgnoresInactiveAllocationOnUnavailableNode(t *testing.T) {
	for _, clientStatus := range []string{"failed", "unknown"} {
		j := &job{
			stub:               &api.JobListStub{},
			live:               &api.Job{Type: new("system"), Stop: new(false), Version: new(uint64(1)), TaskGroups: []*api.TaskGroup{{Name: new("web")}}},
			allocations:        []*api.AllocationListStub{newAllocation("running"), newAllocation(clientStatus, withOtherNode)},
			feasibleNodeCounts: map[string]int{"web": 1},
		}
		actual := j.assessHealth().health
		assertEqual(t, "level with a "+clientStatus+" allocation", actual.Level, reconcile.HealthOK)
		assertEqual(t, "counts", actual.Counts[0], reconcile.Usage{Name: "web", Current: 1, Total: 1})
	}
}

func TestSystemJobLacksAllocationOnFeasibleNode(t *testing.T) {
	j := &job{
		stub:               &api.JobListStub{},
		live:               &api.Job{Type: new("system"), Stop: new(false), Version: new(uint64(1)), TaskGroups: []*api.TaskGroup{{Name: new("web")}}},
		allocations:        []*api.AllocationListStub{newAllocation("running")},
		feasibleNodeCounts: map[string]int{"web": 2},
	}
	actual := j.assessHealth().health
	assertEqual(t, "level", actual.Level, reconcile.HealthProgressing)
	assertEqual(t, "counts", actual.Counts[0], reconcile.Usage{Name: "web", Current: 1, Total: 2})
}
