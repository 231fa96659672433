package web

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
)

var historyStart = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func newGroupChange(group reconcile.GroupCapacity) reconcile.Change {
	group.Group = "server"
	group.Source = "pool/gpu"
	group.PerAllocation = 4
	group.Max = 3
	return reconcile.Change{ID: resource.KindJob.ID("inference"), State: reconcile.StateInSync, Capacity: reconcile.Capacity{Groups: []reconcile.GroupCapacity{group}}}
}

func newPoolChange(name string, slots, occupiedSlots, waitingSlots int) reconcile.Change {
	return reconcile.Change{
		ID: resource.KindPool.ID(name), State: reconcile.StateInSync,
		Health:   reconcile.Health{Counts: []reconcile.Usage{{Name: "slots", Current: occupiedSlots, Total: slots}}},
		Capacity: reconcile.Capacity{Pool: &reconcile.PoolCapacity{Slots: slots, DesiredSlots: slots, OccupiedSlots: occupiedSlots, WaitingSlots: waitingSlots}},
	}
}

func TestGroupHasItsCountAfterTheScalingStep(t *testing.T) {
	change := newGroupChange(reconcile.GroupCapacity{Demand: 13, Count: 1, DesiredCount: 3, HealthyCount: 1, Reason: "<b>limited</b>"})
	change.Action = reconcile.ActionScale
	change.Applied = true
	monitor := newMonitorAfterPass(change)
	assertBodyContains(t, monitor, "/", "Demand</dt> <dd><b>13<", "Count</dt> <dd><b>3<", "0–3", "above max", "&lt;b&gt;limited", "server 1 → 3", `class="demand" d="M`)
	const labels = `{group="server",nomad_job="inference"} `
	assertBodyContains(t, monitor, "/metrics", "damper_group_allocations"+labels+"3", "damper_group_demand"+labels+"13",
		"damper_group_capacity"+labels+"4", "damper_group_demand_above_max"+labels+"1", "damper_group_unreadable"+labels+"0")
}

func TestUnknownDemandIsNotShownAsZero(t *testing.T) {
	monitor := newMonitorAfterPass(newGroupChange(reconcile.GroupCapacity{Count: 2, DesiredCount: 2, Error: "read pool: HTTP 503"}))
	assertBodyContains(t, monitor, "/", "demand unknown", "HTTP 503", "Demand</dt> <dd><b>?<")
	assertBodyContains(t, monitor, "/metrics", `damper_group_unreadable{group="server",nomad_job="inference"} 1`)
	assertBodyOmits(t, monitor, "/metrics", "damper_group_demand")
}

func TestPoolIsStarvedOnlyWithWaitingTasksAndNoFreeSlot(t *testing.T) {
	resizedPool := newPoolChange("resized", 0, 0, 5)
	resizedPool.Capacity.Pool.Source = "job/inference"
	resizedPool.Capacity.Pool.DesiredSlots = 8
	resizedPool.Applied = true
	monitor := newMonitorAfterPass(newPoolChange("closed", 0, 0, 1), newPoolChange("full", 4, 4, 0), newPoolChange("gpu", 2, 4, 7),
		newPoolChange("open", 4, 3, 1), resizedPool, newPoolChange("unlimited", -1, 9, 2), newGroupChange(reconcile.GroupCapacity{}))
	assertBodyContains(t, monitor, "/metrics", "damper_pools_starved 2", `damper_pool_starved{pool="gpu"} 1`, `damper_pool_waiting_slots{pool="gpu"} 7`,
		`damper_pool_starved{pool="resized"} 0`, `damper_pool_slots{pool="resized"} 8`)
	assertBodyOmits(t, monitor, "/metrics", `pool="closed"`)
	assertBodyContains(t, monitor, "/?q=closed", "waiting <b>1</b></span> <span class=\"badge error\">starved")
	assertBodyContains(t, monitor, "/", "2 starved", "waiting <b>7</b>")
}

func TestChartKeepsShortBurstsAndOmitsUnknownLevels(t *testing.T) {
	var history capacityHistory
	for _, step := range []struct {
		second int
		group  reconcile.GroupCapacity
	}{
		{0, reconcile.GroupCapacity{}},
		{11, reconcile.GroupCapacity{Demand: 9}},
		{12, reconcile.GroupCapacity{Demand: 2, HealthyCount: 1}},
		{40, reconcile.GroupCapacity{Error: "HTTP 503"}},
		{60, reconcile.GroupCapacity{HealthyCount: 1}},
	} {
		history.recordReport(&reconcile.Report{Changes: []reconcile.Change{newGroupChange(step.group)}}, historyStart.Add(time.Duration(step.second)*time.Second))
	}
	key := seriesKey{id: resource.KindJob.ID("inference"), group: "server"}
	expected := capacityChart{Width: 360, Height: 9, PeakDemand: 9, DemandPath: "M1 0V-9H2V0ZM2 0V-2H4V0Z", CapacityPath: "M0 0H1V-4H4M6 -4H360"}
	if actual := *newCapacityChart(history.listLevels(key, historyStart.Add(time.Hour-time.Second), time.Hour)); actual != expected {
		t.Errorf("chart = %+v, expected %+v", actual, expected)
	}
	expected = capacityChart{Width: 360, Height: 4, CapacityPath: "M0 -4H360"}
	if actual := *newCapacityChart(history.listLevels(key, historyStart.Add(2*time.Hour), time.Hour)); actual != expected {
		t.Errorf("chart after 2h = %+v, expected %+v", actual, expected)
	}
}

func TestChartDurationGrowsToOneHour(t *testing.T) {
	var history capacityHistory
	history.recordReport(&reconcile.Report{}, historyStart)
	for age, expected := range map[time.Duration]time.Duration{0: 5 * time.Minute, 20 * time.Minute: 30 * time.Minute, 48 * time.Hour: time.Hour} {
		if actual := history.selectChartDuration(historyStart.Add(age)); actual != expected {
			t.Errorf("chart duration after %s = %s, expected %s", age, actual, expected)
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var history capacityHistory
	now := historyStart
	recordPools := func(poolCount, maxWaitingSlots int) {
		var changes []reconcile.Change
		for i := range poolCount {
			changes = append(changes, newPoolChange(fmt.Sprint(i), 4, 0, min(maxWaitingSlots, 1+random.IntN(1000))))
		}
		now = now.Add(4 * time.Second)
		history.recordReport(&reconcile.Report{Changes: changes}, now)
	}
	for range 2000 {
		recordPools(1, 1000)
	}
	if actual := len(history.samplesByKey[seriesKey{id: resource.KindPool.ID("0")}]); actual != bucketCount+1 {
		t.Errorf("sample count = %d, expected %d", actual, bucketCount+1)
	}
	recordPools(3*maxSeriesCountPerKind, 1000)
	if actual := len(history.samplesByKey); actual != maxSeriesCountPerKind {
		t.Errorf("series count = %d, expected %d", actual, maxSeriesCountPerKind)
	}
	for range 1000 {
		recordPools(2, 0)
	}
	if actual := len(history.samplesByKey); actual != 0 {
		t.Errorf("series count after an idle hour = %d, expected 0", actual)
	}
}

func TestStandbyDiscardsHistory(t *testing.T) {
	monitor := newMonitorAfterPass(newPoolChange("etl", 4, 4, 2))
	monitor.OnRoleChange(report.RoleStandby, "")
	monitor.OnRoleChange(report.RoleLeader, "")
	completePass(monitor, &reconcile.Report{Changes: []reconcile.Change{newPoolChange("etl", 4, 0, 0)}})
	assertBodyOmits(t, monitor, "/", "<svg")
}
