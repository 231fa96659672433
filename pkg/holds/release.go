package holds

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	// delegationTimeout is how long Release waits for a service to end a freeze.
	delegationTimeout      = 5 * time.Second
	delegationPollInterval = 200 * time.Millisecond
	// maxClockSkew is how far in the past a released freeze expires, because the service's clock may be behind.
	maxClockSkew = time.Minute
)

// ReleaseResult is the result of Store.Release.
type ReleaseResult struct {
	Released []resource.ID
	Resumed  []string // the DAGs that a freeze had paused
	// RestoredPools has the writes that undid the resizes of the released holds.
	RestoredPools PoolResizes
	// ResumedByService is true if a running service resumed the DAGs instead.
	ResumedByService bool
	// Remaining lists the broader holds that still match the released ID.
	Remaining []reconcile.Hold
}

// Release ends the holds whose IDs match id, and removes expired ones.
//
// Only the configuration determines whether a frozen DAG should still be resumed. A caller without it
// sets preferService if a service may be running. The service then has delegationTimeout to start ending the freeze.
func (s *Store) Release(ctx context.Context, state *desired.State, id resource.ID, preferService bool) (ReleaseResult, error) {
	var result ReleaseResult
	entries, err := s.listEntries(ctx)
	if err != nil {
		return result, err
	}
	tags, err := s.loadTags(ctx, slices.DeleteFunc(slices.Clone(entries), func(entry *holdEntry) bool { return id.Matches(entry.id) }))
	if err != nil {
		return result, err
	}
	var endedEntries []*holdEntry
	for _, entry := range entries {
		switch {
		// An expired freeze counts as a match. Otherwise a release that comes late would end manual pauses instead.
		case id.Matches(entry.id) && (!entry.isExpired || entry.isPending()):
			result.Released = append(result.Released, entry.id)
			endedEntries = append(endedEntries, entry)
		case entry.isExpired:
			endedEntries = append(endedEntries, entry)
		case entry.id.Matches(id), entry.id.MatchesTagged(id, tags[id.Name]):
			result.Remaining = append(result.Remaining, entry.toHold(s.formatLocation(entry.stored.Name)))
		}
	}
	// The pools are restored while they are still held, so that no pass takes the held slots for drift.
	result.RestoredPools, err = s.restorePools(ctx, state, endedEntries)
	if err != nil {
		return result, fmt.Errorf("release %s: %w", id, err)
	}
	freeze, err := s.mergeEntries(ctx, endedEntries)
	switch {
	case err != nil || freeze == nil:
	case preferService && s.waitForService(ctx, freeze):
		result.ResumedByService = true
	default:
		result.Resumed, err = s.lockAndRemoveExpired(ctx, state, freeze)
	}
	if err != nil {
		return result, fmt.Errorf("release %s: %w", id, err)
	}
	return result, nil
}

// mergeEntries deletes all entries but one, which receives their DAGs and is stored as expired. It returns nil if there
// are no DAGs. If the entries ended separately, a service could transfer DAGs to a hold that is about to be deleted.
func (s *Store) mergeEntries(ctx context.Context, entries []*holdEntry) (*holdEntry, error) {
	var merged *holdEntry
	if index := slices.IndexFunc(entries, func(entry *holdEntry) bool { return len(entry.dagsToResume()) > 0 }); index >= 0 {
		merged = entries[index]
		for _, entry := range entries {
			merged.stored.Value.inheritDAGs(entry.stored.Value, entry.dagsToResume())
		}
	}
	others := slices.DeleteFunc(slices.Clone(entries), func(entry *holdEntry) bool { return entry == merged })
	if slices.ContainsFunc(others, func(entry *holdEntry) bool { return len(entry.dagsToResume()) > 0 }) {
		if err := s.saveEntry(ctx, merged); err != nil {
			return nil, err
		}
	}
	for _, entry := range others {
		if err := s.deleteEntry(ctx, entry); err != nil {
			return nil, err
		}
	}
	if merged == nil {
		return nil, nil
	}
	// A freeze that is stored as active would take the unpauses that follow for an operator's.
	merged.expiresAt = time.Now().Add(-maxClockSkew)
	return merged, s.saveEntry(ctx, merged)
}

// waitForService reports whether a service deleted an expired hold in a pass that began within delegationTimeout.
func (s *Store) waitForService(ctx context.Context, entry *holdEntry) bool {
	if s.waitForDelete(ctx, entry) {
		return true
	}
	// Resuming many DAGs takes longer than the timeout, and a service holds its apply lock meanwhile.
	records, _ := s.applyRecords.ListAll(ctx) // after any failure, the caller resumes the DAGs itself
	for key, record := range records {
		if len(record.Services) == 0 {
			continue
		}
		if _, unlock, err := s.lockRecord(ctx, key); err == nil {
			unlock()
		}
	}
	stored, err := s.table.Reload(ctx, entry.stored)
	return err == nil && !stored.Exists()
}

func (s *Store) waitForDelete(ctx context.Context, entry *holdEntry) bool {
	ctx, cancel := context.WithTimeout(ctx, delegationTimeout)
	defer cancel()
	for {
		stored, err := s.table.Reload(ctx, entry.stored)
		if err == nil && !stored.Exists() {
			return true
		}
		if err != nil || !backoff.Sleep(ctx, delegationPollInterval) {
			return false
		}
	}
}

// lockAndRemoveExpired is removeExpired outside a pass. Without DAG rules no apply record is written, so it takes no lock.
func (s *Store) lockAndRemoveExpired(ctx context.Context, state *desired.State, entry *holdEntry) (resumedDAGs []string, err error) {
	if s.airflow != nil && len(state.DAGs) > 0 {
		var unlock func()
		ctx, unlock, err = s.lockRecord(ctx, reconcile.NewRecordKey(state))
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	return s.removeExpired(ctx, state, entry)
}

// removeExpired undoes the pauses and resizes of an expired hold. It deletes the hold last, so that a failure can be retried.
func (s *Store) removeExpired(ctx context.Context, state *desired.State, entry *holdEntry) (resumedDAGs []string, err error) {
	if len(entry.dagsToResume()) > 0 && s.airflow != nil {
		unheldDAGs, err := s.transferPausedDAGs(ctx, entry)
		if err == nil && len(unheldDAGs) > 0 {
			resumedDAGs, err = s.resumeDAGs(ctx, state, entry, unheldDAGs)
		}
		if err != nil {
			return nil, err
		}
	}
	if _, err := s.restorePools(ctx, state, []*holdEntry{entry}); err != nil {
		return nil, err
	}
	current, err := s.reloadEntry(ctx, entry)
	if err != nil || !current.isExpired { // a new hold with the same ID has replaced it
		return resumedDAGs, err
	}
	return resumedDAGs, s.deleteEntry(ctx, current)
}

// transferPausedDAGs moves each DAG of an expired hold to the first unexpired hold that matches it, and returns the rest.
// It returns none if another process has removed the expired hold.
func (s *Store) transferPausedDAGs(ctx context.Context, expired *holdEntry) ([]string, error) {
	entries, err := s.listEntries(ctx)
	if err != nil || !slices.ContainsFunc(entries, func(entry *holdEntry) bool { return entry.stored.Name == expired.stored.Name }) {
		return nil, err
	}
	tags, err := s.loadTags(ctx, entries)
	if err != nil {
		return nil, err
	}
	dagIDs := expired.dagsToResume()
	for _, entry := range entries {
		matchedDAGs := entry.filterMatchingDAGs(dagIDs, tags)
		if entry.isExpired || len(matchedDAGs) == 0 {
			continue
		}
		if entry.parseErr != nil {
			return nil, fmt.Errorf("%s cannot be read, and may hold dag/%s", s.formatLocation(entry.stored.Name), matchedDAGs[0])
		}
		_, err := s.modifyEntry(ctx, entry, func(current *holdEntry) { current.stored.Value.inheritDAGs(expired.stored.Value, matchedDAGs) })
		if err != nil {
			return nil, err
		}
		dagIDs = subtract(dagIDs, matchedDAGs)
	}
	return dagIDs, nil
}
