package jobs

import (
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestSetCountsClampsLiveCountToScalingBounds(t *testing.T) {
	newGroup := func(name string, count int, scaling *api.ScalingPolicy) *api.TaskGroup {
		return &api.TaskGroup{Name: &name, Count: &count, Scaling: scaling}
	}
	desiredJob := &api.Job{TaskGroups: []*api.TaskGroup{
		newGroup("scaled", 2, &api.ScalingPolicy{Max: new(int64(5))}),
		newGroup("disabled", 2, &api.ScalingPolicy{Max: new(int64(9)), Enabled: new(false)}),
		newGroup("new", 2, &api.ScalingPolicy{Max: new(int64(9))}),
	}}
	live := &api.Job{TaskGroups: []*api.TaskGroup{newGroup("scaled", 7, nil), newGroup("disabled", 7, nil)}}
	_, err := setCounts(desiredJob, live, nil)
	requireNoError(t, err)
	for name, expected := range map[string]int{"scaled": 5, "disabled": 2, "new": 2} {
		assertEqual(t, "count of group "+name, *desiredJob.LookupTaskGroup(name).Count, expected)
	}
	assertEqual(t, "scaling minimum", *desiredJob.LookupTaskGroup("scaled").Scaling.Min, 2)
}
