package alerts

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

const maxDetailBytes = 1500

// evaluator turns reconcile reports and configuration errors into controller events.
type evaluator struct {
	config Config
	log    *zap.Logger
	inbox  *inbox
	state  *sharedState
	router *router
	tags   *tagCache
}

// revertEvent is a drift notice that has no ID yet.
type revertEvent struct {
	event model.Event
	// occurredAt distinguishes this revert from other reverts of the same object.
	occurredAt time.Time
}

// runEvaluationLoop evaluates the inbox at the start, at each update, and once more when ctx is canceled.
func (e *evaluator) runEvaluationLoop(ctx context.Context) {
	for {
		isLastIteration := ctx.Err() != nil
		e.evaluateInput(ctx, e.inbox.takeInput())
		if isLastIteration {
			return
		}
		select {
		case <-ctx.Done():
		case <-e.inbox.updated:
		}
	}
}

func (e *evaluator) evaluateInput(ctx context.Context, input evaluationInput) {
	e.state.mu.Lock()
	events := e.evaluateConfigLocked(input.configErr, input.fetchErr)
	if input.mergedReport != nil {
		events = append(events, e.evaluateConditionsLocked(input.mergedReport)...)
	}
	e.state.mu.Unlock()

	now := time.Now()
	keyScope := e.config.buildControllerKeyScope()
	for i, event := range events {
		event.Time = now
		events[i] = event.WithIdentity(keyScope, model.FormatOccurrence(now))
	}
	for _, revert := range input.reverts {
		events = append(events, revert.event.WithIdentity(keyScope, model.FormatOccurrence(revert.occurredAt)))
	}
	if len(events) > 0 && e.hasTagFilter() {
		readCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		if _, err := e.tags.populateTags(readCtx, events, false); err != nil {
			e.log.Warn("read DAG tags failed; receivers that filter by tag miss some controller events", zap.Error(err))
		}
	}

	e.state.mu.Lock()
	defer e.state.mu.Unlock()
	for _, event := range events {
		if len(findSubscribers(e.config.State, event)) == 0 {
			continue
		}
		if event.Status == model.StatusFiring || e.state.persistent.addSeenEvent(event) {
			e.router.raiseEventLocked(event)
		}
	}
}

// hasTagFilter reports whether any receiver filters controller events by DAG tag.
func (e *evaluator) hasTagFilter() bool {
	if e.config.Airflow == nil {
		return false
	}
	isTagRule := func(rule string) bool { return strings.HasPrefix(rule, "tag:") }
	for _, receiver := range e.config.State.Alerts {
		if subscribesToAny(receiver, desired.Drifted, desired.ManuallyPaused, desired.Contested, desired.ImportError) && slices.ContainsFunc(receiver.DAGs, isTagRule) {
			return true
		}
	}
	return false
}

func buildRevertEvents(report *reconcile.Report) []revertEvent {
	var reverts []revertEvent
	for _, change := range report.Changes {
		if !change.Applied || change.Cause != reconcile.CauseDrift {
			continue
		}
		event := newObjectEvent(change.ID, desired.Drifted, "had drifted, and was reverted", describeDrift(change))
		event.Status = model.StatusNotice
		event.Time = report.Time
		occurredAt := report.Time
		if change.Edit != nil {
			occurredAt = change.Edit.At // reverting one edit can take two writes
		}
		reverts = append(reverts, revertEvent{event: event, occurredAt: occurredAt})
	}
	return reverts
}

// newObjectEvent returns a firing event whose summary is id followed by description.
func newObjectEvent(id resource.ID, eventType desired.Event, description, detail string) model.Event {
	event := model.Event{
		Type:    eventType,
		Status:  model.StatusFiring,
		Object:  id.String(),
		Summary: id.String() + " " + description,
		Detail:  model.TruncateText(detail, maxDetailBytes),
	}
	if id.Kind == resource.KindDAG || eventType == desired.ImportError {
		event.DAG = id.Name
	}
	return event
}

// describeDrift lists the account and the changed fields. It omits their values, which may be secret.
func describeDrift(change reconcile.Change) string {
	var lines, fields []string
	if change.Edit != nil {
		lines = append(lines, "By: "+change.Edit.By)
	}
	for _, diff := range change.Diffs {
		fields = append(fields, diff.Field)
	}
	if len(fields) > 0 {
		lines = append(lines, "Fields: "+strings.Join(fields, ", "))
	}
	return strings.Join(lines, "\n")
}
