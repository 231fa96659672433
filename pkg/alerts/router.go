package alerts

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
)

// router queues events for their subscribers, and tracks which alerts are firing.
type router struct {
	config         *desired.State
	state          *sharedState
	receiverStates *receiverStates
}

// raiseEventLocked queues event for its subscribers and for extraReceivers, and records it if it is firing.
func (r *router) raiseEventLocked(event model.Event, extraReceivers ...string) {
	receiverNames := extraReceivers
	if event.Type != event.Resolves { // a withdrawal goes only to the receivers that were notified of the alert
		receiverNames = mergeSorted(findSubscribers(r.config, event), extraReceivers)
	}
	event.Owner = cmp.Or(r.config.FullOwner(), r.config.Env)
	event.DAGTags = nil
	persistedState := r.state.persistent
	if event.Status == model.StatusFiring {
		notifiedReceivers := mergeSorted(persistedState.FiringAlerts[event.Subject()].NotifiedReceivers, receiverNames)
		persistedState.FiringAlerts[event.Subject()] = firingAlert{Event: event, NotifiedReceivers: notifiedReceivers}
	}
	for _, name := range receiverNames {
		if wasEvicted := persistedState.enqueueEvent(name, event); wasEvicted {
			r.receiverStates.recordDrops(name, 1, fmt.Sprintf("queue is at its limit of %d events", maxQueueLength))
		}
	}
	if len(receiverNames) > 0 || event.Status != model.StatusNotice {
		r.state.recordChangeLocked()
	}
}

// resolveAlertLocked raises event as the resolution of alert.
func (r *router) resolveAlertLocked(alert firingAlert, event model.Event) {
	delete(r.state.persistent.FiringAlerts, alert.Subject())
	event.Status = model.StatusResolved
	event.Resolves = alert.Type
	event.Key = alert.Key
	event.Priority = alert.Priority
	r.raiseEventLocked(event, alert.NotifiedReceivers...)
}

// withdrawAlertLocked resolves an alert whose condition ended without a resolution event.
func (r *router) withdrawAlertLocked(alert firingAlert, summary string) {
	r.resolveAlertLocked(alert, model.Event{
		ID:      model.HashStrings(alert.ID),
		Type:    alert.Type,
		Time:    time.Now().UTC(),
		DAG:     alert.DAG,
		Run:     alert.Run,
		Object:  alert.Object,
		Summary: summary,
	})
}

// findSubscribers returns the names of the receivers whose filters match event.
// A controller event has priority zero, so it passes every threshold.
func findSubscribers(config *desired.State, event model.Event) []string {
	var names []string
	for name, receiver := range config.Alerts {
		if subscribesToAny(receiver, event.Type) && event.Priority <= receiver.Threshold &&
			(event.DAG == "" || receiver.MatchesDAG(event.DAG, event.DAGTags)) {
			names = append(names, name)
		}
	}
	return names
}

// hasSubscriber reports whether any receiver subscribes to any of eventTypes.
func hasSubscriber(config *desired.State, eventTypes ...desired.Event) bool {
	for _, receiver := range config.Alerts {
		if subscribesToAny(receiver, eventTypes...) {
			return true
		}
	}
	return false
}

func subscribesToAny(receiver *desired.Receiver, eventTypes ...desired.Event) bool {
	return slices.ContainsFunc(receiver.Events, func(eventType desired.Event) bool { return slices.Contains(eventTypes, eventType) })
}

// mergeSorted returns the distinct elements of lists in sorted order.
func mergeSorted(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
