package holds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// PauseLog distinguishes the pauses of a freeze from an operator's later ones.
type PauseLog interface {
	// GetLastEventID returns zero if the audit log cannot be read.
	GetLastEventID(ctx context.Context) int64
	FindPausedAfter(ctx context.Context, lastEventByDAG map[string]int64) (map[string]bool, error)
}

// freezeUpdate is the difference between a freeze and the DAGs on the server. It is applied to the
// record as read just before each write, because other processes write the same record.
type freezeUpdate struct {
	// isStart is true if the freeze has not yet paused the DAGs that were running when it was created.
	isStart bool
	newDAGs []string
	toPause []string
	// toConfirm has the DAGs that an interrupted update, or a concurrent one, has paused.
	toConfirm []string
	// unpausedDAGs were unpaused by an operator, so the freeze must not resume them if they are paused again.
	unpausedDAGs []string
	// busyDAGs are the DAGs whose pause a drain postpones because of activeRuns.
	busyDAGs   []string
	activeRuns []airflow.Run
}

// listAffectedDAGs returns the DAGs for which the update changes stored.
func (u freezeUpdate) listAffectedDAGs(stored record) []string {
	return mergeSorted(u.newDAGs, u.toPause, u.toConfirm, u.unpausedDAGs, subtract(u.busyDAGs, stored.DrainingDAGs))
}

// computeUpdate requires that dags were listed after the entry was read.
func (s *Store) computeUpdate(ctx context.Context, entry *holdEntry, dags []airflow.DAG) (freezeUpdate, error) {
	update := entry.compareDAGs(dags)
	if entry.stored.Value.Drain {
		return s.postponeBusyDAGs(ctx, update)
	}
	return update, nil
}

func (e *holdEntry) compareDAGs(dags []airflow.DAG) freezeUpdate {
	value := e.stored.Value
	update := freezeUpdate{isStart: !value.IsFrozen}
	for _, dag := range dags {
		if !e.matchesDAG(dag) {
			continue
		}
		isNew := (update.isStart || value.TracksDAGs) && !containsSorted(value.SeenDAGs, dag.ID)
		if isNew {
			update.newDAGs = append(update.newDAGs, dag.ID)
		}
		switch {
		case dag.Paused:
		case update.isStart || isNew || containsSorted(value.UnconfirmedDAGs, dag.ID) || containsSorted(value.DrainingDAGs, dag.ID):
			update.toPause = append(update.toPause, dag.ID)
		case containsSorted(value.DAGsToResume, dag.ID):
			update.unpausedDAGs = append(update.unpausedDAGs, dag.ID)
		}
	}
	update.toConfirm = subtract(value.UnconfirmedDAGs, update.toPause)
	return update
}

// updateFreeze stores the DAGs before it pauses them, so that no crash leaves a pause unrecorded. It returns the entry as last stored.
func (s *Store) updateFreeze(ctx context.Context, entry *holdEntry, update freezeUpdate) (*holdEntry, error) {
	entry, err := s.modifyEntry(ctx, entry, func(current *holdEntry) {
		if current.isActiveFreeze() {
			current.stored.Value.beginUpdate(update)
		}
	})
	pausedDAGs := mergeSorted(update.toPause, update.toConfirm)
	if err != nil || !entry.isActiveFreeze() || len(pausedDAGs) == 0 {
		return entry, err
	}
	if err := s.setPaused(ctx, update.toPause, true); err != nil {
		return nil, err
	}
	var busyDAGs []string
	if entry.stored.Value.Drain {
		busyDAGs, err = s.unpauseBusyDAGs(ctx, pausedDAGs)
		if err != nil {
			return nil, err
		}
	}
	pausedDAGs = subtract(pausedDAGs, busyDAGs)
	batch := pauseBatch{DAGs: pausedDAGs, LastEventID: s.pauseLog.GetLastEventID(ctx)}
	// If the freeze was released during the pauses, this stores it as expired, and the next apply resumes the DAGs.
	return s.modifyEntry(ctx, entry, func(current *holdEntry) {
		value := &current.stored.Value
		value.inheritDAGs(record{PauseBatches: []pauseBatch{batch}}, pausedDAGs)
		value.UnconfirmedDAGs = subtract(value.UnconfirmedDAGs, mergeSorted(pausedDAGs, busyDAGs))
		value.DrainingDAGs = mergeSorted(subtract(value.DrainingDAGs, pausedDAGs), busyDAGs)
		value.IsFrozen = value.IsFrozen || update.isStart
	})
}

func (r *record) beginUpdate(update freezeUpdate) {
	r.TracksDAGs = r.TracksDAGs || update.isStart
	r.SeenDAGs = mergeSorted(r.SeenDAGs, update.newDAGs)
	r.DAGsToResume = mergeSorted(subtract(r.DAGsToResume, update.unpausedDAGs), update.toPause)
	r.UnconfirmedDAGs = mergeSorted(subtract(r.UnconfirmedDAGs, update.busyDAGs), update.toPause)
	// A busy DAG is not removed from DAGsToResume, because another process may have paused it since its runs were read.
	r.DrainingDAGs = mergeSorted(r.DrainingDAGs, update.busyDAGs)
	r.IsFrozen = r.IsFrozen || update.isStart && len(r.UnconfirmedDAGs) == 0
}

// RefreezeDAGs implements reconcile.HoldStore. A freeze is stored before it lists the DAGs, and an
// unpause precedes this call, so in a race between the two at least one of them sees the other.
func (s *Store) RefreezeDAGs(ctx context.Context, dagIDs []string) (map[string]reconcile.Hold, error) {
	entries, err := s.listEntries(ctx)
	if err != nil {
		return nil, err
	}
	tags, err := s.loadTags(ctx, entries)
	if err != nil {
		return nil, err
	}
	holdByDAG := map[string]reconcile.Hold{}
	for _, entry := range entries {
		matchedDAGs := entry.filterMatchingDAGs(dagIDs, tags)
		if !entry.isActiveFreeze() || len(matchedDAGs) == 0 {
			continue
		}
		current, err := s.updateFreeze(ctx, entry, freezeUpdate{toPause: matchedDAGs})
		if err != nil {
			return holdByDAG, fmt.Errorf("hold %s: %w", entry.id, err)
		}
		if !current.isActiveFreeze() {
			continue
		}
		dagIDs = subtract(dagIDs, matchedDAGs)
		for _, dagID := range matchedDAGs {
			holdByDAG[dagID] = current.toHold(s.formatLocation(current.stored.Name))
		}
	}
	return holdByDAG, nil
}

// resumeDAGs unpauses dagIDs, except those that state declares paused at this time, and those that an operator has
// paused again. If state has DAG rules, the caller holds its apply lock.
func (s *Store) resumeDAGs(ctx context.Context, state *desired.State, entry *holdEntry, dagIDs []string) (resumedDAGs []string, err error) {
	dags, err := s.airflow.ListDAGs(ctx)
	if err != nil {
		return nil, err
	}
	pausedAgain, err := s.pauseLog.FindPausedAfter(ctx, entry.stored.Value.indexLastEvents())
	if err != nil {
		return nil, err
	}
	state = state.At(time.Now())
	var declaredPausedDAGs []string
	for _, dag := range dags {
		if !containsSorted(dagIDs, dag.ID) || !dag.Paused || pausedAgain[dag.ID] {
			continue
		}
		if _, isDeclaredPaused := state.FindDAGRule(dag.ID, dag.Tags); isDeclaredPaused {
			declaredPausedDAGs = append(declaredPausedDAGs, dag.ID)
		} else {
			resumedDAGs = append(resumedDAGs, dag.ID)
		}
	}
	// If these stayed last applied as running, they would count as manual pauses, and outlast a window.
	if err := s.clearManualPauses(ctx, reconcile.NewRecordKey(state), nil, declaredPausedDAGs); err != nil {
		return nil, err
	}
	if err := s.setPaused(ctx, resumedDAGs, false); err != nil || len(resumedDAGs) == 0 {
		return nil, err
	}
	refrozen, err := s.RefreezeDAGs(ctx, resumedDAGs)
	return slices.DeleteFunc(resumedDAGs, func(dagID string) bool { return refrozen[dagID].Pause }), err
}

func (s *Store) setPaused(ctx context.Context, dagIDs []string, paused bool) error {
	if len(dagIDs) == 0 {
		return nil
	}
	var errs []error
	for i, err := range s.airflow.SetPaused(ctx, dagIDs, paused) {
		if err != nil && !errors.Is(err, airflow.ErrNotFound) {
			errs = append(errs, fmt.Errorf("set dag/%s to paused: %t: %w", dagIDs[i], paused, err))
		}
	}
	return summarizeErrors(errs, "DAGs")
}

// summarizeErrors returns the first of errs with the number of the others, or nil.
func summarizeErrors(errs []error, pluralNoun string) error {
	if len(errs) > 1 {
		return fmt.Errorf("%w; %d more %s failed", errs[0], len(errs)-1, pluralNoun)
	}
	return errors.Join(errs...)
}
