package alerts_test

import (
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

func TestDemandAboveMaxFiresAfterFiveMinutes(t *testing.T) {
	const config = `
alerts:
  team: {webhook: HOOK/team, events: [demand_above_max, manual_pause]}
  drift: {webhook: HOOK/drift, events: drift}`
	f := newParallelFixture(t)
	f.startRun(config)
	start := time.Now()
	reportDemand := func(minute int, state reconcile.State, demand int, readError string) {
		group := reconcile.GroupCapacity{Group: "server", Source: "pool/gpu", Demand: demand, PerAllocation: 4, Max: 2, Error: readError}
		f.evaluateReport(reconcile.Report{
			Time:    start.Add(time.Duration(minute) * time.Minute),
			Changes: []reconcile.Change{{ID: resource.KindJob.ID("inference"), State: state, Capacity: reconcile.Capacity{Groups: []reconcile.GroupCapacity{group}}}},
		})
	}
	reportDemand(0, reconcile.StateInSync, 20, "")
	reportDemand(4, reconcile.StateInSync, 21, "")
	reportDemand(5, reconcile.StateInSync, 8, "")
	reportDemand(6, reconcile.StateHeld, 22, "")
	reportDemand(12, reconcile.StateHeld, 23, "")
	reportDemand(13, reconcile.StateInSync, 24, "")
	reportDemand(15, reconcile.StateInSync, 0, "HTTP 503")
	reportDemand(18, reconcile.StateInSync, 9, "")
	const firing = "demand_above_max firing job/inference"
	f.requireEvents("/team", firing)
	if actual := f.receiver.Events("/team")[0].Detail; !strings.Contains(actual, "the demand in pool/gpu is 9, but max: 2 with per_allocation: 4 serves 8") {
		t.Errorf("detail = %q, expected the demand of minute 18", actual)
	}

	// Neither a restart nor a failed read resolves the alert or fires it again.
	f.replaceManager()
	f.startRun(config)
	reportDemand(19, reconcile.StateInSync, 0, "HTTP 503")
	reportDemand(20, reconcile.StateInSync, 9, "")
	reportDemand(26, reconcile.StateInSync, 9, "")
	reportDemand(27, reconcile.StateInSync, 8, "")
	f.requireEvents("/team", firing, "demand_above_max resolved job/inference")
}
