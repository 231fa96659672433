package holds

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

// A drain is a freeze that postpones the pause of each DAG until the DAG has no active run.

// DrainProgress is the state of a drain after one step.
type DrainProgress struct {
	// PausedDAGs has every DAG that the drain has paused so far.
	PausedDAGs []string
	// DrainingDAGs are not paused yet, and ActiveRuns are their queued and running runs.
	DrainingDAGs []string
	ActiveRuns   []airflow.Run
}

// ErrDrainEnded is the error of AdvanceDrain for a hold that is no longer an active drain or freeze.
var ErrDrainEnded = errors.New("the hold expired, or was released or replaced, before its DAGs had drained")

// AdvanceDrain pauses the DAGs of the drain with id that have become idle.
func (s *Store) AdvanceDrain(ctx context.Context, id resource.ID) (DrainProgress, error) {
	progress, err := s.advanceDrain(ctx, id)
	if err != nil {
		return DrainProgress{}, fmt.Errorf("drain %s: %w", id, err)
	}
	return progress, nil
}

func (s *Store) advanceDrain(ctx context.Context, id resource.ID) (DrainProgress, error) {
	entry, err := s.reloadEntry(ctx, &holdEntry{stored: store.Record[record]{Name: id.String()}})
	if err != nil {
		return DrainProgress{}, err
	}
	if !entry.isActiveFreeze() {
		return DrainProgress{}, ErrDrainEnded
	}
	entry, update, err := s.synchronizeFreeze(ctx, entry)
	if err != nil {
		return DrainProgress{}, err
	}
	if !entry.isActiveFreeze() {
		return DrainProgress{}, ErrDrainEnded
	}
	// The stored list also has the DAGs whose pause was undone in this step, and those that an operator has paused.
	drainingDAGs := intersect(entry.stored.Value.DrainingDAGs, mergeSorted(update.busyDAGs, update.toPause, update.toConfirm))
	return DrainProgress{PausedDAGs: entry.listPausedDAGs(), DrainingDAGs: drainingDAGs, ActiveRuns: update.activeRuns}, nil
}

// listPausedDAGs returns the DAGs that the hold keeps paused.
func (e *holdEntry) listPausedDAGs() []string {
	return subtract(e.dagsToResume(), e.stored.Value.DrainingDAGs)
}

// postponeBusyDAGs moves the DAGs that have an active run from update.toPause to update.busyDAGs.
func (s *Store) postponeBusyDAGs(ctx context.Context, update freezeUpdate) (freezeUpdate, error) {
	runs, err := s.airflow.ListActiveRuns(ctx, update.toPause)
	if err != nil {
		return freezeUpdate{}, err
	}
	update.activeRuns = runs
	update.busyDAGs = listDAGsOfRuns(runs)
	update.toPause = subtract(update.toPause, update.busyDAGs)
	return update, nil
}

// unpauseBusyDAGs undoes each pause that raced with the start of a run, which it would strand. It returns those DAGs.
func (s *Store) unpauseBusyDAGs(ctx context.Context, pausedDAGs []string) ([]string, error) {
	runs, err := s.airflow.ListActiveRuns(ctx, pausedDAGs)
	if err != nil {
		return nil, err
	}
	busyDAGs := listDAGsOfRuns(runs)
	return busyDAGs, s.setPaused(ctx, busyDAGs, false)
}

// listDAGsOfRuns requires that runs are sorted by DAG.
func listDAGsOfRuns(runs []airflow.Run) []string {
	var dagIDs []string
	for _, run := range runs {
		dagIDs = append(dagIDs, run.DAG)
	}
	return slices.Compact(dagIDs)
}
