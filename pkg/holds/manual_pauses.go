package holds

import (
	"context"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// PauseReleaseResult lists the DAGs whose manual pauses Store.ReleaseManualPauses ended.
type PauseReleaseResult struct {
	UnpausedDAGs []string
	// DeclaredPausedDAGs stay paused for as long as the configuration declares that, as during a window.
	DeclaredPausedDAGs []string
}

// ReleaseManualPauses ends the manual pauses of the DAGs that match id, except those that a hold matches.
func (s *Store) ReleaseManualPauses(ctx context.Context, state *desired.State, id resource.ID) (PauseReleaseResult, error) {
	var result PauseReleaseResult
	records, err := s.applyRecords.ListAll(ctx)
	if err != nil {
		return result, err
	}
	dags, err := s.airflow.ListDAGs(ctx)
	if err != nil {
		return result, err
	}
	// A freeze is stored before it pauses, so this listing has every freeze that paused one of dags.
	entries, err := s.listEntries(ctx)
	if err != nil {
		return result, err
	}
	state = state.At(time.Now())
	var unrecordedDAGs []string
	for _, dag := range dags {
		dagID := resource.KindDAG.ID(dag.ID)
		isHeld := slices.ContainsFunc(entries, func(entry *holdEntry) bool { return !entry.isExpired && entry.matchesDAG(dag) })
		if !dag.Paused || !id.MatchesTagged(dagID, dag.Tags) || isHeld {
			continue
		}
		lastApplied, hasEntry := findLastApplied(records, dagID)
		_, isDeclaredPaused := state.FindDAGRule(dag.ID, dag.Tags)
		switch {
		case lastApplied.Running && !isDeclaredPaused:
			result.UnpausedDAGs = append(result.UnpausedDAGs, dag.ID)
		case lastApplied.Running || lastApplied.ManualPause.Pause:
			result.DeclaredPausedDAGs = append(result.DeclaredPausedDAGs, dag.ID)
		case !hasEntry:
			unrecordedDAGs = append(unrecordedDAGs, dag.ID)
		}
	}
	if len(unrecordedDAGs) > 0 {
		globs := []string{id.Name}
		if id.SelectsByTag() {
			globs = unrecordedDAGs // the audit log has no tags
		}
		if err := s.pauseReleases.Release(ctx, globs...); err != nil {
			return PauseReleaseResult{}, err
		}
	}
	if err := s.setPaused(ctx, result.UnpausedDAGs, false); err != nil {
		return PauseReleaseResult{}, err
	}
	if len(result.UnpausedDAGs) > 0 {
		if _, err := s.RefreezeDAGs(ctx, result.UnpausedDAGs); err != nil {
			return result, err
		}
	}
	for key, record := range records {
		if err := s.storePauseRelease(ctx, key, record, result); err != nil {
			return result, err
		}
	}
	return result, nil
}

// findLastApplied merges the pause states that the records of all owners have for a DAG.
func findLastApplied(records map[reconcile.RecordKey]reconcile.ApplyRecord, dagID resource.ID) (merged reconcile.LastApplied, hasEntry bool) {
	for _, record := range records {
		entry, found := record.Find(dagID)
		hasEntry = hasEntry || found
		merged.Running = merged.Running || entry.Running
		if entry.ManualPause.Pause {
			merged.ManualPause = entry.ManualPause
		}
	}
	return merged, hasEntry
}

// storePauseRelease removes the released pauses from one apply record. Otherwise a later pause would inherit their start times.
func (s *Store) storePauseRelease(ctx context.Context, key reconcile.RecordKey, record reconcile.ApplyRecord, released PauseReleaseResult) error {
	entries := record.Objects[resource.KindDAG]
	runningDAGs := slices.DeleteFunc(slices.Clone(released.UnpausedDAGs), func(dagID string) bool { return !entries[dagID].ManualPause.Pause })
	pausedDAGs := slices.DeleteFunc(slices.Clone(released.DeclaredPausedDAGs), func(dagID string) bool {
		return !entries[dagID].Running && !entries[dagID].ManualPause.Pause
	})
	if len(runningDAGs)+len(pausedDAGs) == 0 {
		return nil
	}
	ctx, unlock, err := s.lockRecord(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	return s.clearManualPauses(ctx, key, runningDAGs, pausedDAGs)
}

func (s *Store) lockRecord(ctx context.Context, key reconcile.RecordKey) (lockCtx context.Context, unlock func(), err error) {
	return s.applyRecords.Lock(ctx, key, func(holder string) {
		if s.OnLockWait != nil {
			s.OnLockWait(holder)
		}
	})
}

// clearManualPauses also records pausedDAGs as last applied paused. The caller holds the apply lock of key.
func (s *Store) clearManualPauses(ctx context.Context, key reconcile.RecordKey, runningDAGs, pausedDAGs []string) error {
	if len(runningDAGs)+len(pausedDAGs) == 0 {
		return nil
	}
	return s.applyRecords.UpdateRecord(ctx, key, func(record *reconcile.ApplyRecord) {
		for i, dagID := range slices.Concat(runningDAGs, pausedDAGs) {
			entry, _ := record.Find(resource.KindDAG.ID(dagID))
			entry.ManualPause = reconcile.Edit{}
			entry.Running = entry.Running && i < len(runningDAGs)
			record.Set(resource.KindDAG.ID(dagID), &entry)
		}
		record.Serial++
	})
}
