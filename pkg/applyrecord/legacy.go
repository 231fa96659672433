package applyrecord

import (
	"context"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

// legacyServiceRecord and legacyAppliedRecord are the format 1 records of the `service` and `applied` tables.
type legacyServiceRecord struct {
	Digest   string    `json:"files"`
	LoadedAt time.Time `json:"since"`
}

type legacyAppliedRecord struct {
	Writes map[string]struct {
		Digest string `json:"files"`
		// WrittenAt is text, because Airflow 3.2 and later mask it under a sensitive object name.
		WrittenAt string `json:"at"`
	} `json:"writes"`
}

func (s *Store) getLegacyTables() (store.Table[legacyServiceRecord], store.Table[legacyAppliedRecord]) {
	return store.NewTable[legacyServiceRecord](s.records, store.ServiceTable, 1), store.NewTable[legacyAppliedRecord](s.records, store.AppliedTable, 1)
}

// GetLegacyService implements reconcile.RecordStore.
func (s *Store) GetLegacyService(ctx context.Context, key reconcile.RecordKey) (*reconcile.LegacyService, error) {
	services, applied := s.getLegacyTables()
	service, err := services.Get(ctx, formatOwner(key))
	if err != nil || !service.Exists() {
		return nil, err
	}
	records, err := applied.List(ctx, formatOwner(key)+"/")
	if err != nil {
		return nil, err
	}
	legacy := &reconcile.LegacyService{Digest: service.Value.Digest, LoadedAt: service.Value.LoadedAt, NewerWrites: reconcile.Scope{}}
	for _, record := range records {
		kind := resource.Kind(strings.TrimPrefix(record.Name, formatOwner(key)+"/"))
		for name, write := range record.Value.Writes {
			writtenAt, parseErr := time.Parse(time.RFC3339, write.WrittenAt)
			if write.Digest != legacy.Digest && (parseErr != nil || writtenAt.After(legacy.LoadedAt)) {
				legacy.NewerWrites[kind.ID(name)] = true
			}
		}
	}
	return legacy, nil
}

// deleteLegacyRecords ignores failures, because nothing reads those records once a service is registered.
func (s *Store) deleteLegacyRecords(ctx context.Context, key reconcile.RecordKey) {
	services, applied := s.getLegacyTables()
	service, err := services.Get(ctx, formatOwner(key))
	if err != nil || !service.Exists() {
		return
	}
	for _, kind := range resource.Kinds {
		if record, err := applied.Get(ctx, formatOwner(key)+"/"+string(kind)); err == nil {
			_ = applied.Delete(ctx, record)
		}
	}
	_ = services.Delete(ctx, service)
}
