package holds

import (
	"context"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/store"
)

// Operators end a hold by deleting its record, and extend one by overwriting it. So the DAGs that it
// paused, and the pools that it resized, are also stored in a backup record in the same table, under this suffix.
const backupSuffix = " (to resume)"

// parseEntries parses the holds in records, and merges each with its backup. A backup without a hold becomes an expired hold.
func (s *Store) parseEntries(records []store.Record[record], now time.Time) []*holdEntry {
	var entries []*holdEntry
	var backups []store.Record[record]
	for _, stored := range records {
		if stored.Value.BackupOf == "" {
			entries = append(entries, s.parseEntry(stored, now))
		} else {
			backups = append(backups, stored)
		}
	}
	for _, backup := range backups {
		index := slices.IndexFunc(entries, func(entry *holdEntry) bool { return entry.stored.Name == backup.Value.BackupOf })
		if index < 0 {
			index = len(entries)
			entries = append(entries, s.parseEntry(store.Record[record]{Name: backup.Value.BackupOf}, now))
		}
		entries[index].mergeBackup(backup)
	}
	return entries
}

func (e *holdEntry) mergeBackup(backup store.Record[record]) {
	e.backup = backup
	e.stored.Value.inheritDAGs(backup.Value, backup.Value.DAGsToResume)
	e.stored.Value.inheritResizes(backup.Value)
}

// saveBackup must follow the write of the hold, so that a backup without a hold always means that the hold was deleted.
func (s *Store) saveBackup(ctx context.Context, entry *holdEntry) (err error) {
	backup := record{BackupOf: entry.stored.Name, DAGsToResume: entry.dagsToResume(), PauseBatches: entry.stored.Value.PauseBatches, Resizes: entry.stored.Value.Resizes}
	if backup.encode() == entry.backup.Value.encode() {
		return nil
	}
	if !entry.backup.Exists() {
		// A service may have removed an expired hold by now, and a backup without its hold would end the freeze a second time.
		if !backup.hasWritesToUndo() || entry.expiresAt.Before(time.Now()) {
			return nil
		}
		entry.backup.Name = entry.stored.Name + backupSuffix
	}
	entry.backup, err = s.swapRecord(ctx, entry.backup, backup)
	return err
}
