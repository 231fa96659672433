package reconcile

import (
	"context"
)

// ioMutex is a mutex that is held during requests. A goroutine that waits for a sync.Mutex would stop the virtual clock of a simulation.
type ioMutex chan struct{}

func newIOMutex() ioMutex { return make(ioMutex, 1) }
func (m ioMutex) Lock()   { m <- struct{}{} }
func (m ioMutex) Unlock() { <-m }

// sharedServer is the apply lock and the apply record of one server, as the concurrent passes of one process share them.
type sharedServer struct {
	// leaseMutex is held while the lease is acquired or released.
	leaseMutex ioMutex
	lease      *sharedLease

	// recordMutex is held during an update of the record.
	recordMutex ioMutex
	// This process wrote every serial above baseSerial, up to lastSerial.
	baseSerial, lastSerial uint64
}

// sharedLease is one acquisition of the apply lock.
type sharedLease struct {
	ctx       context.Context // canceled if the lease is lost
	release   func()
	userCount int
	// previousHolder is the process for which the acquisition waited, or "".
	previousHolder string
}

// lock is RecordStore.Lock, but joins the lease if another pass has it.
func (s *sharedServer) lock(ctx context.Context, store RecordStore, key RecordKey, onWait func(holder string)) (context.Context, func(), error) {
	s.leaseMutex.Lock()
	defer s.leaseMutex.Unlock()
	if s.lease == nil {
		lease, err := acquireLease(ctx, store, key, onWait)
		if err != nil {
			return nil, nil, err
		}
		s.lease = lease
	} else if s.lease.previousHolder != "" {
		onWait(s.lease.previousHolder)
	}
	lease := s.lease
	lease.userCount++
	lockCtx, cancel := context.WithCancelCause(ctx)
	stopWatching := context.AfterFunc(lease.ctx, func() { cancel(context.Cause(lease.ctx)) })
	return lockCtx, func() {
		stopWatching()
		cancel(nil)
		s.unlock()
	}, nil
}

// acquireLease lets ctx cancel only the wait. The lease may outlast the pass, and its renewals must not have the pass's priority.
func acquireLease(ctx context.Context, store RecordStore, key RecordKey, onWait func(holder string)) (*sharedLease, error) {
	leaseCtx, cancel := context.WithCancelCause(context.Background())
	defer context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })()
	lease := &sharedLease{}
	var err error
	lease.ctx, lease.release, err = store.Lock(leaseCtx, key, func(holder string) { //nolint:contextcheck // see above
		lease.previousHolder = holder
		onWait(holder)
	})
	return lease, err
}

func (s *sharedServer) unlock() {
	s.leaseMutex.Lock()
	defer s.leaseMutex.Unlock()
	s.lease.userCount--
	if s.lease.userCount == 0 {
		s.lease.release()
		s.lease = nil
	}
}

// updateOwnRecord is RecordStore.UpdateRecord for the record of this process. modify must increment the serial.
func (s *sharedServer) updateOwnRecord(ctx context.Context, store RecordStore, key RecordKey, modify func(*ApplyRecord)) error {
	s.recordMutex.Lock()
	defer s.recordMutex.Unlock()
	var previousSerial, serial uint64
	err := store.UpdateRecord(ctx, key, func(record *ApplyRecord) {
		previousSerial = record.Serial
		modify(record)
		serial = record.Serial
	})
	if err != nil {
		return err
	}
	if previousSerial != s.lastSerial {
		s.baseSerial = previousSerial
	}
	s.lastSerial = serial
	return nil
}

// hasForeignUpdate reports whether another process may have written the record since it had observedSerial.
func (s *sharedServer) hasForeignUpdate(ctx context.Context, store RecordStore, key RecordKey, observedSerial uint64) bool {
	s.recordMutex.Lock()
	defer s.recordMutex.Unlock()
	record, err := store.GetRecord(ctx, key)
	areUpdatesOwn := record.Serial == s.lastSerial && s.baseSerial <= observedSerial && observedSerial <= s.lastSerial
	return err != nil || record.Serial != observedSerial && !areUpdatesOwn
}
