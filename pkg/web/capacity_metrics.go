package web

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// gaugeSender sends one sample of a gauge.
type gaugeSender func(name, help string, value int64, labels prometheus.Labels)

// sendCapacityGauges sends the only metrics whose labels name objects, and only for autoscaled ones. It omits a value that is unknown.
func sendCapacityGauges(report *reconcile.Report, sendGauge gaugeSender) {
	groups, pools := listCapacity(report)
	isDemandSource := map[string]bool{}
	for _, group := range groups {
		isDemandSource[group.Source] = true
		// Prometheus reserves the label job for the scrape job.
		labels := prometheus.Labels{"nomad_job": group.JobID.Name, "group": group.Group}
		sendGauge("damper_group_allocations", "The count of an autoscaled task group.", int64(group.CurrentCount), labels)
		sendGauge("damper_group_min_allocations", "The lower bound of the count.", int64(group.Min), labels)
		sendGauge("damper_group_max_allocations", "The upper bound of the count.", int64(group.Max), labels)
		sendGauge("damper_group_unreadable", "1 while the demand or the allocations cannot be read, so that the count is kept.", boolToInt(!group.IsDemandKnown), labels)
		if !group.IsDemandKnown {
			continue
		}
		sendGauge("damper_group_healthy_allocations", "Healthy allocations of an autoscaled task group.", int64(group.HealthyCount), labels)
		sendGauge("damper_group_demand", "Slots of the pool, or tasks of the queue, that the group follows.", int64(group.Demand), labels)
		sendGauge("damper_group_capacity", "The demand that the healthy allocations can serve.", int64(group.getLevel().capacity), labels)
		sendGauge("damper_group_demand_above_max", "1 while the maximum count cannot serve the demand.", boolToInt(group.ExceedsMax()), labels)
	}
	sendGauge("damper_pools_starved", "Declared pools in which tasks wait while no slot is free.", int64(countStarvedPools(pools)), nil)
	for _, pool := range pools {
		isAutoscaled := pool.Capacity.Source != "" || isDemandSource[pool.ID.String()]
		if !isAutoscaled || !pool.IsDemandKnown {
			continue
		}
		labels := prometheus.Labels{"pool": pool.ID.Name}
		sendGauge("damper_pool_slots", "Slots of a pool that follows allocations, or that a group follows; -1 is unlimited.", int64(pool.Total), labels)
		sendGauge("damper_pool_occupied_slots", "Slots that tasks occupy.", int64(pool.Current), labels)
		sendGauge("damper_pool_waiting_slots", "Slots that scheduled tasks wait for.", int64(pool.Capacity.WaitingSlots), labels)
		sendGauge("damper_pool_starved", "1 while tasks wait and the pool has no free slot.", boolToInt(pool.IsStarved()), labels)
	}
}
