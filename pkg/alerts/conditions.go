package alerts

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

const (
	// stallTimeout is how long an unhealthy job may make no progress before job_unhealthy fires.
	stallTimeout = 5 * time.Minute
	// contestedResolveDelay is how long an object must be uncontested before its alert
	// resolves. Between two rate-limited reverts, the object is briefly in sync.
	contestedResolveDelay = 10 * time.Minute
)

// conditionState is the history of a time-dependent condition.
type conditionState struct {
	// updatedAt is when the job last made progress, when its demand began to exceed its maximum, or when the object was last contested.
	updatedAt    time.Time
	healthyCount int
}

var resolutionDescriptions = map[desired.Event]string{
	desired.Drifted:        "no longer drifts",
	desired.ManuallyPaused: "no longer has a pause that overrides the configuration",
	desired.Contested:      "is no longer contested",
	desired.JobUnhealthy:   "is no longer unhealthy",
	desired.DemandAboveMax: "no longer has more demand than its maximum count can serve",
	desired.ImportError:    "no longer has an import error",
}

// evaluateConfigLocked resolves config_invalid if configErr and fetchErr are nil, and otherwise returns its event
// unless the alert is already firing.
func (e *evaluator) evaluateConfigLocked(configErr, fetchErr error) []model.Event {
	event := model.Event{
		Type:    desired.ConfigInvalid,
		Status:  model.StatusFiring,
		Summary: "damper's configuration is invalid; the last valid configuration stays in effect",
	}
	if configErr == nil && fetchErr != nil {
		configErr = fetchErr
		event.Summary = "damper cannot fetch its configuration; the last valid commit stays in effect"
	}
	alert, isFiring := e.state.persistent.FiringAlerts[event.Subject()]
	switch {
	case configErr != nil && !isFiring:
		event.Detail = model.TruncateText(configErr.Error(), maxDetailBytes)
		return []model.Event{event}
	case configErr == nil && isFiring:
		e.router.withdrawAlertLocked(alert, "Resolved: damper's configuration is valid")
	}
	return nil
}

// evaluateConditionsLocked resolves the alerts whose condition has ended, and returns the events of the alerts
// that start to fire.
func (e *evaluator) evaluateConditionsLocked(report *reconcile.Report) (newEvents []model.Event) {
	firingAlerts := e.state.persistent.FiringAlerts
	conditions := e.state.conditions
	activeSubjects := map[string]bool{}
	unknownObjects := map[string]bool{} // the read of the object, or the audit log query for its pause, failed
	for _, change := range report.Changes {
		if change.ReadFailed || change.State == reconcile.StatePending && change.Unpause && change.Exists {
			unknownObjects[change.ID.String()] = true
		}
		// A new version of a broken file resolves the alert only once Airflow has loaded it.
		if change.ID.Kind == resource.KindDAGFile && (change.Health.Level == reconcile.HealthProgressing || change.State == reconcile.StatePending) {
			activeSubjects[newObjectEvent(change.ID, desired.ImportError, "", "").Subject()] = true
		}
		if hasUnknownDemand(change) {
			activeSubjects[newObjectEvent(change.ID, desired.DemandAboveMax, "", "").Subject()] = true
		}
		for _, event := range detectConditions(change) {
			activeSubjects[event.Subject()] = true
			shouldFire := e.updateConditionLocked(change, event, report.Time)
			_, isFiring := firingAlerts[event.Subject()]
			if shouldFire && !isFiring {
				newEvents = append(newEvents, event)
			}
		}
	}
	for subject, alert := range firingAlerts {
		if alert.Type == desired.Contested && !activeSubjects[subject] {
			conditions[subject] = cmp.Or(conditions[subject], conditionState{updatedAt: report.Time})
			activeSubjects[subject] = report.Time.Sub(conditions[subject].updatedAt) < contestedResolveDelay
		}
		kind, _, _ := strings.Cut(alert.Object, "/")
		if alert.Object != "" && !activeSubjects[subject] && !unknownObjects[alert.Object] && !report.HasReadError(resource.Kind(kind)) {
			e.router.withdrawAlertLocked(alert, "Resolved: "+alert.Object+" "+resolutionDescriptions[alert.Type])
		}
	}
	maps.DeleteFunc(conditions, func(subject string, _ conditionState) bool { return !activeSubjects[subject] })
	return newEvents
}

// detectConditions returns a firing event for each alert condition that an object meets.
func detectConditions(change reconcile.Change) (events []model.Event) {
	isUnrevertedDrift := change.Cause == reconcile.CauseDrift && !change.Applied &&
		(change.State == reconcile.StateOutOfSync || change.State == reconcile.StateFailed)
	switch {
	case change.State == reconcile.StatePaused:
		events = append(events, newObjectEvent(change.ID, desired.ManuallyPaused, "is paused, but the configuration declares it unpaused", change.Reason))
	case change.State == reconcile.StateContested:
		events = append(events, newObjectEvent(change.ID, desired.Contested, "is contested: another writer repeatedly overwrites it", describeDrift(change)))
	case isUnrevertedDrift:
		detail := strings.TrimSpace(describeDrift(change) + "\n" + change.Reason)
		events = append(events, newObjectEvent(change.ID, desired.Drifted, "has drifted, and is not reverted", detail))
	}
	isWorkload := change.ID.Kind == resource.KindJob || change.ID.Kind == resource.KindProgram
	if isWorkload && change.Health.Level != reconcile.HealthOK {
		events = append(events, newObjectEvent(change.ID, desired.JobUnhealthy, "is unhealthy", change.Health.Reason))
	}
	isDAG := change.ID.Kind == resource.KindDAG || change.ID.Kind == resource.KindDAGFile
	if isDAG && change.Health.Level == reconcile.HealthFailed {
		detail := strings.Join(append([]string{change.Health.Reason}, change.Health.Detail...), "\n")
		events = append(events, newObjectEvent(change.ID, desired.ImportError, "fails to import", detail))
	}
	return append(events, detectExcessDemand(change)...)
}

// updateConditionLocked records the condition of event, and reports whether its alert should fire. job_unhealthy
// fires only if the job is not held, and has failed or has made no progress for stallTimeout.
func (e *evaluator) updateConditionLocked(change reconcile.Change, event model.Event, now time.Time) (shouldFire bool) {
	if event.Type == desired.Contested {
		e.state.conditions[event.Subject()] = conditionState{updatedAt: now}
	}
	if event.Type == desired.DemandAboveMax {
		return e.updateExcessDemandLocked(change, event.Subject(), now)
	}
	if event.Type != desired.JobUnhealthy {
		return true
	}
	healthyCount := 0
	for _, count := range change.Health.Counts {
		healthyCount += count.Current
	}
	isHeld := change.State == reconcile.StateHeld
	condition, isKnown := e.state.conditions[event.Subject()]
	if !isKnown || healthyCount > condition.healthyCount || isHeld {
		condition.updatedAt = now
	}
	condition.healthyCount = healthyCount
	e.state.conditions[event.Subject()] = condition
	return !isHeld && (change.Health.Level == reconcile.HealthFailed || now.Sub(condition.updatedAt) >= stallTimeout)
}
