package runner

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/secret"
)

func TestExceededMaxRunDurationIsFailure(t *testing.T) {
	allocation := &api.AllocationListStub{
		ID: "0123456789", JobType: api.JobTypeBatch, DesiredStatus: api.AllocDesiredStatusRun, ClientStatus: api.AllocClientStatusComplete,
		TaskStates: map[string]*api.TaskState{"load": {State: "dead"}},
	}
	if actual := findAllocationFailure([]*api.AllocationListStub{allocation}, secret.Text{}); actual.exitCode != 0 {
		t.Errorf("result of a complete allocation = %+v, expected success", actual)
	}
	allocation.ClientDescription = "allocation exceeded max_run_duration"
	if actual := findAllocationFailure([]*api.AllocationListStub{allocation}, secret.Text{}); actual.exitCode != 1 || !strings.Contains(actual.failureReason, "max_run_duration") {
		t.Errorf("result = %+v, expected exit code 1 and the limit's name", actual)
	}
}
