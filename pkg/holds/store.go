// Package holds stores the holds with which operators suspend the reconciliation of objects.
// They are stored on the managed servers, so they outlast restarts and apply to every replica and CI run.
package holds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/applyrecord"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

// Store reads and writes the holds on one server. Nomad stores the holds of its own kinds, and Airflow all others.
type Store struct {
	table store.Table[record]
	// baseTable is table with baseRecordFormat. It is used only to write.
	baseTable store.Table[record]
	kinds     []resource.Kind
	// formatLocation returns the server and the key of a record, for messages.
	formatLocation func(recordName string) string

	// These are zero in Nomad's store.
	airflow       *airflow.Client
	applyRecords  *applyrecord.Store
	pauseReleases *PauseReleases
	pauseLog      PauseLog

	// OnLockWait, if set, is called when a release waits for the apply lock of holder.
	OnLockWait func(holder string)
}

// AirflowConfig has the dependencies of the Store of the holds in Airflow.
type AirflowConfig struct {
	Client *airflow.Client
	// Records stores the hold table.
	Records       store.Store
	ApplyRecords  *applyrecord.Store
	PauseReleases *PauseReleases
	PauseLog      PauseLog
}

// NewAirflowStore returns the Store of the holds in Airflow.
func NewAirflowStore(config AirflowConfig) *Store {
	return &Store{
		table:     store.NewEditableTable[record](config.Records, store.HoldTable, recordFormat),
		baseTable: store.NewEditableTable[record](config.Records, store.HoldTable, baseRecordFormat),
		kinds:     resource.FilterKinds(func(info resource.KindInfo) bool { return info.Server != resource.ServerNomad }),
		formatLocation: func(recordName string) string {
			return "Airflow variable " + store.AirflowVariableKey(store.HoldTable, recordName)
		},
		airflow:       config.Client,
		applyRecords:  config.ApplyRecords,
		pauseReleases: config.PauseReleases,
		pauseLog:      config.PauseLog,
	}
}

// ListNomadKinds returns the kinds whose holds Nomad stores. In a deployment without Airflow they include programs and files.
func ListNomadKinds(hasAirflow bool) []resource.Kind {
	return resource.FilterKinds(func(info resource.KindInfo) bool {
		return info.Server == resource.ServerNomad || !hasAirflow && info.Server != resource.ServerAirflow
	})
}

// NewNomadStore returns the Store of the holds in Nomad.
func NewNomadStore(records store.Store, hasAirflow bool) *Store {
	return &Store{
		table:     store.NewTable[record](records, store.HoldTable, recordFormat),
		baseTable: store.NewTable[record](records, store.HoldTable, baseRecordFormat),
		kinds:     ListNomadKinds(hasAirflow),
		formatLocation: func(recordName string) string {
			return "Nomad variable " + store.NomadPrefix(store.HoldTable) + recordName
		},
	}
}

// ListHolds implements reconcile.HoldStore. It returns one hold for each of this store's kinds that a record matches.
func (s *Store) ListHolds(ctx context.Context) ([]reconcile.Hold, error) {
	entries, err := s.listEntries(ctx)
	var dags []airflow.DAG
	if slices.ContainsFunc(entries, (*holdEntry).isActiveFreeze) {
		dags, _ = s.airflow.ListDAGs(ctx) // a failure only delays the update of the freeze; the holds themselves are known
	}
	var holds []reconcile.Hold
	for _, entry := range entries {
		location := s.formatLocation(entry.stored.Name)
		kinds := slices.DeleteFunc(slices.Clone(s.kinds), func(kind resource.Kind) bool { return !entry.matchesKind(kind) })
		if len(kinds) == 0 {
			warning := location + " has no effect: holds of jobs are stored in Nomad, and all others in Airflow"
			holds = append(holds, reconcile.Hold{ID: entry.id, Warning: warning})
		}
		hold := entry.toHold(location)
		if entry.isActiveFreeze() {
			s.addFreezeState(ctx, &hold, entry, dags)
		}
		for _, kind := range kinds {
			hold.ID = kind.ID(entry.id.Name)
			holds = append(holds, hold)
		}
	}
	return holds, err
}

// addFreezeState marks hold as pending if its freeze needs an update, and sets the progress of a drain.
func (s *Store) addFreezeState(ctx context.Context, hold *reconcile.Hold, entry *holdEntry, dags []airflow.DAG) {
	update, err := s.computeUpdate(ctx, entry, dags)
	if err != nil || dags == nil {
		hold.DrainingDAGs = entry.stored.Value.DrainingDAGs
	} else {
		hold.DrainingDAGs = update.busyDAGs
	}
	dagIDs := update.listAffectedDAGs(entry.stored.Value)
	switch {
	case err != nil:
		hold.Warning = fmt.Sprintf("the drain of %s cannot advance: %v", entry.id, err)
	case len(dagIDs) == 0:
	case len(subtract(dagIDs, entry.stored.Value.DrainingDAGs)) == 0:
		hold.Pending = true // a DAG has become idle, which is expected and needs no warning
		hold.DrainingDAGs = mergeSorted(update.busyDAGs, dagIDs)
	default:
		hold.Pending = true
		hold.Warning = fmt.Sprintf("the freeze of %s has not recorded the current state of dag/%s; the next apply updates the freeze", entry.id, dagIDs[0])
	}
}

func (s *Store) listEntries(ctx context.Context) ([]*holdEntry, error) {
	records, err := s.table.List(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("read the holds: %w", err)
	}
	return s.parseEntries(records, time.Now()), nil
}

// ApplyPending implements reconcile.HoldStore. It activates holds that were created manually, updates freezes, and removes expired holds.
func (s *Store) ApplyPending(ctx context.Context, state *desired.State) error {
	entries, err := s.listEntries(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, entry := range entries {
		var err error
		switch {
		case entry.isExpired:
			_, err = s.removeExpired(ctx, state, entry)
		case entry.isActiveFreeze():
			_, _, err = s.synchronizeFreeze(ctx, entry)
		case entry.isPending() && entry.stored.Value.isResizePending():
			_, err = s.resizePools(ctx, entry)
		case entry.isPending():
			_, err = s.modifyEntry(ctx, entry, func(*holdEntry) {})
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("update hold %s: %w", entry.id, err))
		}
	}
	return errors.Join(errs...)
}

// CreateResult lists the objects that Store.Create wrote.
type CreateResult struct {
	PausedDAGs   []string
	ResizedPools PoolResizes
}

// Create stores hold, and replaces any hold with the same ID.
func (s *Store) Create(ctx context.Context, hold reconcile.Hold) (CreateResult, error) {
	result, err := s.createHold(ctx, hold)
	if err != nil {
		return CreateResult{}, fmt.Errorf("hold %s: %w", hold.ID, err)
	}
	return result, nil
}

func (s *Store) createHold(ctx context.Context, hold reconcile.Hold) (CreateResult, error) {
	value := record{Reason: hold.Reason, By: hold.By}
	if s.airflow != nil {
		value.Pause, value.Drain, value.Slots = hold.Pause || hold.Drain, hold.Drain, hold.Slots
	}
	if value.Slots != nil {
		if err := s.checkResize(ctx, hold); err != nil {
			return CreateResult{}, err
		}
	}
	previous, err := s.reloadEntry(ctx, &holdEntry{stored: store.Record[record]{Name: hold.ID.String()}})
	if err != nil {
		return CreateResult{}, err
	}
	// The DAGs that a replaced hold paused stay paused until this one ends, and its pools stay resized.
	value.inheritDAGs(previous.stored.Value, previous.dagsToResume())
	value.inheritResizes(previous.stored.Value)
	entry := &holdEntry{stored: previous.stored, backup: previous.backup, id: hold.ID, expiresAt: hold.Until}
	entry.stored.Value = value
	// The hold is stored before the objects are read, so that no apply reverts one unnoticed.
	if err := s.saveEntry(ctx, entry); err != nil {
		return CreateResult{}, err
	}
	switch {
	case value.Slots != nil:
		current, err := s.resizePools(ctx, entry)
		if err != nil {
			return CreateResult{}, err
		}
		return CreateResult{ResizedPools: current.stored.Value.Resizes}, nil
	case entry.isActiveFreeze():
		pausedDAGs, err := s.startFreeze(ctx, entry, previous)
		return CreateResult{PausedDAGs: pausedDAGs}, err
	}
	return CreateResult{}, nil
}

// startFreeze returns the DAGs that entry has paused, and that the hold which it replaced had not.
func (s *Store) startFreeze(ctx context.Context, entry, replaced *holdEntry) ([]string, error) {
	current, update, err := s.synchronizeFreeze(ctx, entry)
	if err != nil {
		return nil, err
	}
	if !current.isActiveFreeze() {
		return nil, errors.New("the freeze expired, or another process ended it, before it had paused its DAGs")
	}
	// A service may have paused some of the DAGs first.
	pausedDAGs := mergeSorted(subtract(current.dagsToResume(), replaced.dagsToResume()), update.toPause)
	return subtract(pausedDAGs, current.stored.Value.DrainingDAGs), nil
}

// synchronizeFreeze starts a freeze, or brings it up to date with the DAGs. It returns the entry as last stored.
func (s *Store) synchronizeFreeze(ctx context.Context, entry *holdEntry) (*holdEntry, freezeUpdate, error) {
	dags, err := s.airflow.ListDAGs(ctx)
	if err != nil {
		return nil, freezeUpdate{}, err
	}
	update, err := s.computeUpdate(ctx, entry, dags)
	if err != nil {
		return nil, freezeUpdate{}, err
	}
	current, err := s.updateFreeze(ctx, entry, update)
	return current, update, err
}

func (s *Store) reloadEntry(ctx context.Context, entry *holdEntry) (*holdEntry, error) {
	// The hold is read after its backup, to minimize the read-modify-write race window.
	backup, err := s.table.Get(ctx, entry.stored.Name+backupSuffix)
	if err != nil {
		return nil, err
	}
	stored, err := s.table.Reload(ctx, entry.stored)
	if err != nil {
		return nil, err
	}
	current := s.parseEntry(stored, time.Now())
	current.mergeBackup(backup)
	return current, nil
}

// modifyEntry reads a hold again, and stores it if modify changes it or its duration has not started. Airflow has
// no check-and-set, so writing an entry that was read earlier could undo a release, an extension or an operator's edit.
func (s *Store) modifyEntry(ctx context.Context, entry *holdEntry, modify func(current *holdEntry)) (*holdEntry, error) {
	current, err := s.reloadEntry(ctx, entry)
	if err != nil || current.parseErr != nil {
		return current, err
	}
	original := current.stored.Value.encode()
	modify(current)
	if current.stored.Value.encode() == original && current.stored.Value.Duration == "" {
		return current, nil
	}
	return current, s.saveEntry(ctx, current)
}

func (s *Store) saveEntry(ctx context.Context, entry *holdEntry) (err error) {
	entry.stored.Value.Until = entry.expiresAt.UTC().Format(time.RFC3339)
	entry.stored.Value.Duration = ""
	entry.stored, err = s.swapRecord(ctx, entry.stored, entry.stored.Value)
	if err != nil {
		return err
	}
	return s.saveBackup(ctx, entry)
}

func (s *Store) swapRecord(ctx context.Context, previous store.Record[record], value record) (store.Record[record], error) {
	if value.Drain || value.getHeldSlots() != nil {
		return s.table.Swap(ctx, previous, value)
	}
	return s.baseTable.Swap(ctx, previous, value)
}

func (s *Store) deleteEntry(ctx context.Context, entry *holdEntry) error {
	if err := s.table.Delete(ctx, entry.backup); err != nil {
		return err
	}
	return s.table.Delete(ctx, entry.stored)
}
