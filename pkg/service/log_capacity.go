package service

import (
	"slices"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// logCapacity logs each scaling step of change, and each decision whose reason differs from that in last.
func logCapacity(log *zap.Logger, last, change reconcile.Change) {
	logDecision := func(isStep, hasNewReason bool, fields ...zap.Field) {
		fields = append([]zap.Field{zap.Stringer("id", change.ID)}, fields...)
		switch {
		case isStep && change.Applied:
			log.Info("scaled", append(fields, zap.String("cause", string(reconcile.CauseAutoscale)))...)
		case hasNewReason:
			log.Info("scaling decision", fields...)
		}
	}
	for _, group := range change.Capacity.Groups {
		wasLogged := slices.ContainsFunc(last.Capacity.Groups, func(g reconcile.GroupCapacity) bool { return g.Group == group.Group && g.Reason == group.Reason })
		logDecision(group.DesiredCount != group.Count, !wasLogged,
			zap.String("group", group.Group), zap.String("source", group.Source), zap.Int("demand", group.Demand),
			zap.Int("count", group.Count), zap.Int("desired_count", group.DesiredCount),
			zap.Int("min", group.Min), zap.Int("max", group.Max), zap.String("reason", group.Reason))
	}
	if pool := change.Capacity.Pool; pool != nil && pool.Source != "" {
		wasLogged := last.Capacity.Pool != nil && last.Capacity.Pool.Reason == pool.Reason
		logDecision(pool.DesiredSlots != pool.Slots, !wasLogged,
			zap.String("source", pool.Source), zap.String("group", pool.Group), zap.Int("healthy", pool.HealthyCount),
			zap.Int("slots", pool.Slots), zap.Int("desired_slots", pool.DesiredSlots), zap.String("reason", pool.Reason))
	}
}
