// Package audit determines from the Airflow audit log who last changed an object.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// unnamedEventMaxAge is the maximum age at which an event that names no object is attributed to one.
const unnamedEventMaxAge = 5 * time.Minute

// PauseReleases reports which manual pauses were released.
type PauseReleases interface {
	LoadMatcher(context.Context) (func(dagID string, pausedAt time.Time) bool, error)
}

// Log attributes changes to accounts.
type Log struct {
	Client   *airflow.Client
	Accounts *Accounts
	Releases PauseReleases
}

// eventsByID holds the newest relevant event of each object.
type eventsByID map[resource.ID]airflow.Event

// ListEdits implements reconcile.AuditLog.
func (l Log) ListEdits(ctx context.Context, _ *desired.State, changes []reconcile.Change) (map[resource.ID]reconcile.Edit, error) {
	var dagChanges, objectChanges []reconcile.Change
	for _, change := range changes {
		if change.ID.Kind == resource.KindDAG {
			dagChanges = append(dagChanges, change)
		} else if hasWriteEvents(change.ID.Kind.Info()) {
			objectChanges = append(objectChanges, change)
		}
	}
	var lastEvents eventsByID
	var query sync.WaitGroup
	query.Go(func() { lastEvents = l.findLastWrites(ctx, objectChanges) })
	pauseEvents, err := l.findLastPauses(ctx, dagChanges)
	query.Wait()
	maps.Copy(lastEvents, pauseEvents)
	if err == nil && len(pauseEvents) > 0 {
		err = CheckVisibility(ctx, l.Client) // a hidden event may be newer than those that were found
	}
	if IsPermanentError(err) || errors.Is(err, ErrEventsHidden) {
		err = fmt.Errorf("%w: %w", reconcile.ErrAuditLogUnavailable, err)
	}
	if len(pauseEvents) > 0 {
		l.Accounts.learnLegacyAccount(ctx)
	}
	if len(lastEvents) > 0 {
		l.Accounts.ResolveOwnAccount(ctx)
	}
	edits, releaseErr := l.convertToEdits(ctx, lastEvents)
	return edits, cmp.Or(err, releaseErr)
}

// hasWriteEvents reports whether the audit log records creates, updates and deletes of a kind. For a DAG, damper reads pauses instead.
func hasWriteEvents(info resource.KindInfo) bool {
	return info.IsAuditLogged && info.Kind != resource.KindDAG
}

// convertToEdits omits damper's own events, and pauses that were released.
func (l Log) convertToEdits(ctx context.Context, events eventsByID) (map[resource.ID]reconcile.Edit, error) {
	edits := map[resource.ID]reconcile.Edit{}
	var isReleased func(dagID string, pausedAt time.Time) bool
	for id, event := range events {
		// Pauses decide writes, and an operator's `damper release` also takes the apply lock.
		if l.Accounts.IsOwnEvent(event) || id.Kind != resource.KindDAG && l.Accounts.hasTakenLock(event) {
			continue
		}
		if event.IsPause && isReleased == nil {
			var err error
			isReleased, err = l.Releases.LoadMatcher(ctx)
			if err != nil {
				return nil, err
			}
		}
		if !event.IsPause || !isReleased(id.Name, event.Time) {
			edits[id] = reconcile.Edit{
				By: event.Account, At: event.Time, Pause: event.IsPause,
				Scheduler: event.Channel == airflow.ChannelScheduler, IsDelete: event.IsDelete,
			}
		}
	}
	return edits, nil
}

// findLastWrites returns the newest event of each changed object. An event that names no object, such as
// a delete in Airflow 2's UI, matches if it is recent and its kind and action agree with the change.
func (l Log) findLastWrites(ctx context.Context, changes []reconcile.Change) eventsByID {
	lastEvents := eventsByID{}
	if len(changes) == 0 {
		return lastEvents
	}
	// The result only adds an account name to the report, so one page suffices and errors are ignored.
	events, _, _ := l.Client.ListEvents(ctx, newObjectEventQuery())

	l.Accounts.LearnFromEvents(events)
	namedEvents := eventsByID{}
	var unnamedEvents []airflow.Event
	for _, event := range slices.Backward(events) {
		if len(event.Names) == 0 && time.Since(event.Time) < unnamedEventMaxAge {
			unnamedEvents = append(unnamedEvents, event)
		}
		for _, name := range event.Names {
			namedEvents[resource.Kind(event.Kind).ID(name)] = event
		}
	}
	for _, change := range changes {
		newest := namedEvents[change.ID]
		for _, event := range unnamedEvents {
			// A resend is no evidence that its object was edited, so only an event with a matching name explains it.
			mayNameObject := len(event.MaskedNames) == 0 && change.Action != reconcile.ActionResend ||
				slices.ContainsFunc(event.MaskedNames, func(name string) bool { return airflow.MatchesMasked(name, change.ID.Name) })
			if mayNameObject && event.Kind == string(change.ID.Kind) && event.IsDelete != change.Exists && event.ID > newest.ID {
				newest = event
			}
		}
		if newest.ID > 0 {
			lastEvents[change.ID] = newest
		}
	}
	return lastEvents
}

// IsPermanentError reports whether the account may not read the audit log, or the server is too old to filter it.
func IsPermanentError(err error) bool {
	return errors.Is(err, airflow.ErrForbidden) || errors.Is(err, airflow.ErrNotFound) || airflow.StatusCode(err) == http.StatusBadRequest
}
