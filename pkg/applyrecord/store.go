// Package applyrecord stores apply records: one for each owner, environment and server.
package applyrecord

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/applylock"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

const (
	recordFormat = 1
	namePrefix   = "of/"
)

// Store implements reconcile.RecordStore.
type Store struct {
	server      resource.Server
	records     store.Store
	table       store.Table[storedRecord]
	newRegister func(owner string) applylock.Register
	holder      applylock.Holder
}

// storedRecord has the key, because a record's name does not separate the owner from the environment.
type storedRecord struct {
	Owner       string `json:"owner,omitempty"`
	Environment string `json:"environment,omitempty"`
	reconcile.ApplyRecord
}

// NewAirflow returns the apply records in an Airflow.
func NewAirflow(client *airflow.Client, holder string) *Store {
	return newStore(resource.ServerAirflow, store.NewAirflow(client), holder, func(owner string) applylock.Register {
		return applylock.NewAirflowRegister(client, owner)
	})
}

// NewNomad returns the apply records in a store that has check-and-set.
func NewNomad(records store.Store, holder string) *Store {
	return newStore(resource.ServerNomad, records, holder, func(owner string) applylock.Register {
		return applylock.NewStoreRegister(records, owner)
	})
}

func newStore(server resource.Server, records store.Store, holder string, newRegister func(string) applylock.Register) *Store {
	table := store.NewOpaqueTable[storedRecord](records, store.ApplyTable, recordFormat)
	return &Store{server: server, records: records, table: table, newRegister: newRegister, holder: applylock.NewHolder(holder)}
}

func formatOwner(key reconcile.RecordKey) string {
	owner := cmp.Or(key.Owner, "-")
	if key.Environment != "" {
		owner += "/" + key.Environment
	}
	return owner
}

// formatName avoids the names that Airflow treats as sensitive. Its processes add each value of such a
// variable to one regular expression and never remove it, so every write of a record would slow them down.
func formatName(key reconcile.RecordKey) string {
	parts := strings.Split(formatOwner(key), "/")
	for i, part := range parts {
		if secret.IsSensitiveName(part) {
			parts[i] = "0x" + hex.EncodeToString([]byte(part))
		}
	}
	return namePrefix + strings.Join(parts, "/")
}

// Server implements reconcile.RecordStore.
func (s *Store) Server() resource.Server { return s.server }

// Lock implements reconcile.RecordStore. One pass at a time may call it.
func (s *Store) Lock(ctx context.Context, key reconcile.RecordKey, onWait func(holder string)) (context.Context, func(), error) {
	return applylock.Acquire(ctx, s.newRegister(formatOwner(key)), s.holder, onWait)
}

// ListAll returns the records of all owners.
func (s *Store) ListAll(ctx context.Context) (map[reconcile.RecordKey]reconcile.ApplyRecord, error) {
	return s.listByPrefix(ctx, namePrefix)
}

// GetRecord implements reconcile.RecordStore.
func (s *Store) GetRecord(ctx context.Context, key reconcile.RecordKey) (reconcile.ApplyRecord, error) {
	record, err := s.readRecord(ctx, key)
	return record.Value.ApplyRecord, err
}

func (s *Store) readRecord(ctx context.Context, key reconcile.RecordKey) (store.Record[storedRecord], error) {
	record, err := s.table.Get(ctx, formatName(key))
	if err != nil {
		return record, fmt.Errorf("read the apply record: %w", err)
	}
	return record, explainDecodeError(record.Err)
}

func explainDecodeError(err error) error {
	if err == nil || errors.Is(err, store.ErrNewerFormat) {
		return err
	}
	return fmt.Errorf("%w; restore the record, or delete it and apply an unchanged configuration", err)
}

// ListRecords implements reconcile.RecordStore.
func (s *Store) ListRecords(ctx context.Context, owner string) (map[string]reconcile.ApplyRecord, error) {
	records, err := s.listByPrefix(ctx, formatName(reconcile.RecordKey{Owner: owner})+"/")
	byEnvironment := map[string]reconcile.ApplyRecord{}
	for key, record := range records {
		if key.Owner == owner {
			byEnvironment[key.Environment] = record
		}
	}
	return byEnvironment, err
}

func (s *Store) listByPrefix(ctx context.Context, prefix string) (map[reconcile.RecordKey]reconcile.ApplyRecord, error) {
	records, err := s.table.List(ctx, prefix)
	if err != nil {
		return nil, fmt.Errorf("list the apply records: %w", err)
	}
	byKey := map[reconcile.RecordKey]reconcile.ApplyRecord{}
	for _, record := range records {
		if record.Err != nil {
			return nil, explainDecodeError(record.Err)
		}
		byKey[reconcile.RecordKey{Owner: record.Value.Owner, Environment: record.Value.Environment}] = record.Value.ApplyRecord
	}
	return byKey, nil
}

// UpdateRecord implements reconcile.RecordStore.
func (s *Store) UpdateRecord(ctx context.Context, key reconcile.RecordKey, modify func(*reconcile.ApplyRecord)) error {
	record, err := s.readRecord(ctx, key)
	if err != nil {
		return err
	}
	modified := storedRecord{Owner: key.Owner, Environment: key.Environment, ApplyRecord: record.Value.ApplyRecord}
	hadService := len(modified.Services) > 0
	modify(&modified.ApplyRecord)
	if _, err := s.table.Swap(ctx, record, modified); err != nil {
		return fmt.Errorf("write the apply record: %w", err)
	}
	if !hadService && len(modified.Services) > 0 {
		s.deleteLegacyRecords(ctx, key)
	}
	return nil
}
