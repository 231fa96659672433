package desired_test

import (
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
)

const autoscalingYAML = `
nomad: {namespace: ml}
pools:
  gpu:
    slots: {job: ml/inference, group: server, per_allocation: 4}
    during: [{from: "0 22 * * *", until: "0 6 * * *", slots: 50}]
  external: {slots: {job: other, group: server, per_allocation: 2}}
jobs:
  inference:
    allocations:
      server: {max: 10, pool: gpu, per_allocation: 4}
      proxy: auto
    during:
      - from: "0 22 * * *"
        until: "0 6 * * *"
        allocations:
          server: {min: 2, max: 20, queue: night, per_allocation: 8, scale_down_delay: 0, drains_on_stop: true}
`

func TestAutoscalingFollowsWindows(t *testing.T) {
	state := mustLoadYAML(t, autoscalingYAML)
	job := state.Jobs["inference"]
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	night := noon.Add(11 * time.Hour)
	for now, expected := range map[time.Time]desired.Autoscaling{
		noon:  {Max: 10, Pool: "gpu", PerAllocation: 4, ScaleDownDelay: 5 * time.Minute},
		night: {Min: 2, Max: 20, Queue: "night", PerAllocation: 8, DrainsOnStop: true},
	} {
		if actual := *job.AllocationsAt(now)["server"].Autoscaling; actual != expected {
			t.Errorf("autoscaling at %s = %+v, expected %+v", now, actual, expected)
		}
	}
	pool := state.Pools["gpu"]
	if source := pool.SlotSourceAt(noon); source == nil || source.Target != job {
		t.Errorf("slot source at noon = %+v, expected job inference", source)
	}
	if source := pool.SlotSourceAt(night); source != nil || pool.SlotsAt(night) != 50 {
		t.Errorf("slot source at night = %+v with %d slots, expected none and 50", source, pool.SlotsAt(night))
	}
}

func TestMaxCountIncludesWindows(t *testing.T) {
	job := mustLoadYAML(t, autoscalingYAML).Jobs["inference"]
	for group, expected := range map[string]int{"server": 20, "proxy": 0} {
		if actual := job.MaxCount(group); actual != expected {
			t.Errorf("MaxCount(%s) = %d, expected %d", group, actual, expected)
		}
	}
}

func TestInvalidAutoscalingIsRejected(t *testing.T) {
	const tasks = "task_groups: [{name: g, tasks: [{name: t, driver: exec}]}]"
	formatGroup := func(settings string) string { return "jobs: {a: {allocations: {g: {" + settings + "}}}}" }
	const allocations = "allocations: {g: {max: 1, pool: p, per_allocation: 1}}"
	assertSingleErrors(t, map[string]string{
		formatGroup("pool: p, per_allocation: 1"):                                                        "`max` is required",
		formatGroup("pool: p, max: 1"):                                                                   "`per_allocation` is required",
		formatGroup("max: 1, per_allocation: 1"):                                                         "`pool` or `queue` is required",
		formatGroup("max: 1, per_allocation: 1, pool: p, queue: q"):                                      "not both",
		formatGroup("max: 1, per_allocation: 1, queue: 'a,b'"):                                           "must name a single queue",
		formatGroup("max: 1, per_allocation: 0, pool: p"):                                                "`per_allocation` is 0, but must be between 1 and 10000",
		formatGroup("min: 3, max: 2, per_allocation: 1, pool: p"):                                        "`min` is 3, which exceeds `max` of 2",
		formatGroup("min: -1, max: 2, per_allocation: 1, pool: p"):                                       "`min` is -1",
		formatGroup("max: 50001, per_allocation: 1, pool: p"):                                            "`max` is 50001",
		formatGroup("max: 1, per_allocation: 1, pool: p, scale_down_dealy: 1s"):                          "scale_down_delay",
		"jobs: {a: {" + allocations + ", spec: {type: batch, " + tasks + "}}}":                           "autoscaling is for service jobs",
		"jobs: {a: {" + allocations + ", on_demand: true, spec: {" + tasks + "}}}":                       "cannot follow the demand",
		"pools: {p: {slots: {job: a, per_allocation: 1}}}":                                               "`group` is required",
		"pools: {p: {slots: {job: 'a b', group: g, per_allocation: 1}}}":                                 "without spaces",
		"pools: {p: {slots: {job: a, group: h, per_allocation: 1}}}\njobs: {a: {spec: {" + tasks + "}}}": "has no task group `h`",
	})
}
