package alerts

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	stateFormat = 2
	// noOwner begins the record names of services without an owner.
	noOwner = "-"

	// Airflow copies each write into its audit log. So changes are batched, a large
	// state is saved less often, and a change to the cursors alone waits for a checkpoint.
	minSaveInterval       = 500 * time.Millisecond
	maxSaveBytesPerSecond = 2000
	checkpointInterval    = 10 * time.Minute

	storeTimeout = 10 * time.Second
	// shutdownTimeout limits a request that outlasts the context of Run, because a reload waits for it.
	shutdownTimeout = 3 * time.Second
)

// stateRecord is the stored form of persistentState, in an opaque table.
type stateRecord struct {
	State json.RawMessage `json:"state,omitempty"`
	// Format1State is the gzipped state. It is only read, because Airflow 3 can mask this string.
	Format1State []byte `json:"packed,omitempty"`
}

// syncState describes the record that this process last read or wrote. It outlasts reloads.
type syncState struct {
	mu       sync.Mutex // held during a request; acquired before sharedState.mu
	encoded  []byte
	revision int
	syncedAt time.Time
	// recordName is the record that encoded was read from or written to.
	recordName string
	// latestStore is that of the latest Run, and the only one that writes. A reload may change the name of the record.
	latestStore atomic.Pointer[stateStore]
}

// stateStore loads and saves the persistent state during one Run.
type stateStore struct {
	config         Config
	log            *zap.Logger
	state          *sharedState
	lastSync       *syncState
	receiverStates *receiverStates
	table          store.Table[stateRecord]
	recordName     string
	// fallbackName is the record that is read if recordName does not exist.
	fallbackName string
	loaded       chan struct{} // closed once the state in memory is known to be current
	errorLog     errorLogger   // guarded by lastSync.mu
}

func (m *Manager) newStateStore(config Config) *stateStore {
	recordName := cmp.Or(config.State.FullOwner(), noOwner)
	if len(config.Only) > 0 {
		recordName += "." + model.HashStrings(fmt.Sprint(config.Only))
	}
	fallbackName := recordName
	if config.State.FullOwner() == "" {
		recordName += "." + hashService(config.State.Env, config.State.Alerts)
	}
	return &stateStore{
		fallbackName:   fallbackName,
		config:         config,
		log:            m.log,
		state:          m.state,
		lastSync:       m.lastSync,
		receiverStates: m.receiverStates,
		table:          store.NewOpaqueTable[stateRecord](config.Store, store.AlertsTable, stateFormat),
		recordName:     recordName,
		loaded:         make(chan struct{}),
		errorLog:       errorLogger{log: m.log, failureMessage: "read or write of the alert state record failed", recoveryMessage: "alert state storage recovered"},
	}
}

// hashService identifies a service without an owner. A secret contributes only its references, because the hash has no key.
func hashService(environment string, receiverByName map[string]*desired.Receiver) string {
	parts := []string{environment}
	for _, name := range slices.Sorted(maps.Keys(receiverByName)) {
		receiver := receiverByName[name]
		parts = append(parts, name, receiver.Service, receiver.Channel, fmt.Sprint(receiver.Email, receiver.Threshold, receiver.Events, receiver.DAGs))
		for _, destination := range []secret.Text{receiver.Webhook, receiver.Slack, receiver.Discord, receiver.PagerDuty, receiver.Alertmanager} {
			parts = append(parts, destination.References()...)
		}
	}
	return model.HashStrings(parts...)
}

func (s *stateStore) isLoaded() bool {
	select {
	case <-s.loaded:
		return true
	default:
		return false
	}
}

// loadState replaces the state in memory with the stored one. If this process wrote the record, memory is newer and is kept.
func (s *stateStore) loadState(ctx context.Context) {
	if s.config.Store == nil {
		close(s.loaded)
		return
	}
	s.lastSync.mu.Lock()
	defer s.lastSync.mu.Unlock()
	readCtx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	stored, err := s.table.Get(readCtx, s.recordName)
	if err == nil && !stored.Exists() && s.fallbackName != s.recordName && s.lastSync.recordName == "" {
		stored, err = s.table.Get(readCtx, s.fallbackName) // all services without an owner used to share this record
	}
	if ctx.Err() == nil {
		s.errorLog.logResult(err)
	}
	if err != nil {
		return
	}
	defer close(s.loaded)
	if stored.Err == nil && len(stored.Value.State) > 0 && bytes.Equal(stored.Value.State, s.lastSync.encoded) {
		return
	}
	decoded, err := decodeState(stored.Value)
	err = cmp.Or(stored.Err, err)

	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if err != nil {
		if stored.Exists() {
			s.log.Error("alert state record is invalid and is ignored; earlier events are not recovered", zap.Error(err))
		}
		if !s.state.persistent.isEmpty() {
			s.state.recordChangeLocked()
		}
		return
	}
	decoded.mergeControllerEvents(s.state.persistent, s.lastSync.syncedAt)
	s.lastSync.encoded = stored.Value.State
	s.lastSync.recordName = stored.Name
	s.lastSync.syncedAt = time.Now()
	s.state.persistent = decoded
	clear(s.state.latestRuns)
	s.state.notifyWorkersLocked()
}

// runSaveLoop saves the state whenever it has changed, until ctx is canceled. It first retries a load that failed.
func (s *stateStore) runSaveLoop(ctx context.Context) {
	delay := minSaveInterval
	for backoff.Sleep(ctx, delay) {
		if !s.isLoaded() {
			s.loadState(ctx)
			delay = s.config.PollInterval
			continue
		}
		s.pruneExpiredEvents()
		byteCount, err := s.saveState(ctx, checkpointInterval)
		delay = minSaveInterval + time.Duration(byteCount)*time.Second/maxSaveBytesPerSecond
		if err != nil {
			delay += storeTimeout
		}
	}
}

// pruneExpiredEvents removes old seen IDs and old queued events. The queue of a receiver
// that was removed from the configuration expires no sooner, in case the receiver is restored.
func (s *stateStore) pruneExpiredEvents() {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	persistent := s.state.persistent
	persistent.pruneSeenEvents()
	isExpired := func(queued queuedEvent) bool { return time.Since(queued.QueuedAt) > maxEventAge }
	for receiverName, queue := range persistent.Queues {
		if len(queue) > 0 && isExpired(queue[0]) {
			removedCount := persistent.removeEvents(receiverName, isExpired)
			s.receiverStates.recordDrops(receiverName, removedCount, fmt.Sprintf("events were queued for more than %.0fh", maxEventAge.Hours()))
			s.state.recordChangeLocked()
		}
	}
}

// flushState saves all unsaved changes after ctx is canceled.
func (s *stateStore) flushState(ctx context.Context) {
	if s.isLoaded() {
		_, _ = s.saveState(ctx, 0) // saveState logs the error
	}
}

// saveState writes the state if its revision changed, or if it needs a checkpoint and the record is older than maxCheckpointAge.
func (s *stateStore) saveState(ctx context.Context, maxCheckpointAge time.Duration) (byteCount int, err error) {
	if s.config.Store == nil {
		return 0, nil
	}
	s.lastSync.mu.Lock()
	defer s.lastSync.mu.Unlock()
	if s.lastSync.latestStore.Load() != s {
		return 0, nil
	}

	s.state.mu.Lock()
	now := time.Now()
	revision := s.state.revision
	isCheckpointDue := s.state.needsCheckpoint && now.Sub(s.lastSync.syncedAt) >= maxCheckpointAge
	if revision == s.lastSync.revision && !isCheckpointDue {
		s.state.mu.Unlock()
		return 0, nil
	}
	snapshot := s.state.persistent.Clone()
	s.state.needsCheckpoint = false
	s.state.mu.Unlock()

	encoded, byteCount := s.encodeWithinLimit(snapshot)
	err = s.writeRecord(ctx, encoded)
	if err == nil {
		s.lastSync.encoded = encoded
		s.lastSync.revision = revision
		s.lastSync.syncedAt = now
	}
	s.errorLog.logResult(err)
	return byteCount, err
}

// encodeWithinLimit drops data from snapshot until its record fits in MaxRecordBytes. byteCount is the stored size.
func (s *stateStore) encodeWithinLimit(snapshot *persistentState) (encoded []byte, byteCount int) {
	for {
		encoded = encodeState(snapshot)
		byteCount = measureStoredSize(encoded)
		if byteCount <= s.config.MaxRecordBytes || !snapshot.reduceSize() {
			return encoded, byteCount
		}
		s.log.Warn(fmt.Sprintf("alert state exceeds %d bytes; the oldest queued events are not persisted", s.config.MaxRecordBytes))
	}
}

// writeRecord continues for shutdownTimeout after ctx is canceled. A canceled
// write may still commit, and would then be mistaken for another leader's.
func (s *stateStore) writeRecord(ctx context.Context, encoded []byte) error {
	writeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(shutdownTimeout, cancel) })
	defer stop()
	if err := s.table.Put(writeCtx, s.recordName, stateRecord{State: encoded}); err != nil {
		return err
	}
	if previousName := s.lastSync.recordName; previousName != s.recordName && strings.HasPrefix(previousName, noOwner) {
		s.deleteRecord(writeCtx, previousName)
	}
	s.lastSync.recordName = s.recordName
	return nil
}

// deleteRecord removes the record whose state has moved to recordName. A failure leaves only an unused record.
func (s *stateStore) deleteRecord(ctx context.Context, name string) {
	if record, err := s.table.Get(ctx, name); err == nil {
		_ = s.table.Delete(ctx, record)
	}
}
