package applylock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/damper-ctl/damper/pkg/store"
)

// maxTakeoverDelay is the documented limit of the delay that a killed apply causes.
const maxTakeoverDelay = 30 * time.Second

var errUnreachable = errors.New("unreachable")

// faultyRegister is one process's connection to a shared register.
type faultyRegister struct {
	Register
	isUnreachable atomic.Bool
	// afterSwap replaces the result of a successful CompareAndSwap. It may be nil.
	afterSwap func() error
}

func newFaultyRegister(records store.Store) *faultyRegister {
	return &faultyRegister{Register: NewStoreRegister(records, "data")}
}

func (r *faultyRegister) Read(ctx context.Context) (string, error) {
	if r.isUnreachable.Load() {
		return "", errUnreachable
	}
	return r.Register.Read(ctx)
}

func (r *faultyRegister) CompareAndSwap(ctx context.Context, previous, next string) error {
	err := r.Register.CompareAndSwap(ctx, previous, next)
	if err == nil && r.afterSwap != nil {
		return r.afterSwap()
	}
	return err
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("error = %v, expected it to contain %q", err, expected)
	}
}

func acquireLock(t *testing.T, register Register, holder string) (context.Context, func()) {
	t.Helper()
	lockCtx, release, err := Acquire(t.Context(), register, NewHolder(holder), func(string) {})
	requireNoError(t, err)
	return lockCtx, release
}

func TestContendersHoldTheLockOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := &store.Memory{}
		var holderCount atomic.Int32
		var contenders sync.WaitGroup
		for index := range 8 {
			contenders.Go(func() {
				lockCtx, release, err := Acquire(t.Context(), newFaultyRegister(records), NewHolder(fmt.Sprint(index)), func(string) {})
				if err != nil {
					t.Error(err)
					return
				}
				defer release()
				if count := holderCount.Add(1); count != 1 {
					t.Errorf("%d holders, expected 1", count)
				}
				time.Sleep(2 * leaseTimeout)
				holderCount.Add(-1)
				if lockCtx.Err() != nil {
					t.Error(context.Cause(lockCtx))
				}
			})
		}
		contenders.Wait()
		if items, _ := records.List(t.Context(), store.LockTable); len(items) > 0 {
			t.Errorf("items = %v, expected none after the last release", items)
		}
	})
}

func TestAbandonedLeaseIsTakenOver(t *testing.T) {
	const unusedPID = 1<<31 - 1
	exitedHere := process{Namespace: getCurrentProcess().Namespace, PID: unusedPID}
	for name, test := range map[string]struct {
		text          string
		expectsExpiry bool
	}{
		"another machine":      {lease{ID: "a", Process: process{Namespace: "other", PID: unusedPID}}.encode(), true},
		"running process":      {lease{ID: "a", Process: getCurrentProcess()}.encode(), true},
		"text that is no JSON": {"edited", true},
		"exited process":       {lease{ID: "a", Process: exitedHere}.encode(), exitedHere.Namespace == ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				records := &store.Memory{}
				requireNoError(t, newFaultyRegister(records).CompareAndSwap(t.Context(), "", test.text))
				startedAt := time.Now()
				_, release := acquireLock(t, newFaultyRegister(records), "next")
				defer release()
				if delay := time.Since(startedAt); delay > maxTakeoverDelay || (delay > leaseTimeout) != test.expectsExpiry {
					t.Errorf("delay = %s, expected at most %s, and above %s: %t", delay, maxTakeoverDelay, leaseTimeout, test.expectsExpiry)
				}
			})
		})
	}
}

func TestUnreachableHolderStopsBeforeTakeover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := &store.Memory{}
		register := newFaultyRegister(records)
		lockCtx, release := acquireLock(t, register, "first")
		register.isUnreachable.Store(true)

		nextCtx, releaseNext := acquireLock(t, newFaultyRegister(records), "next")
		defer releaseNext()
		assertErrorContains(t, context.Cause(lockCtx), "no renewal succeeded within 14s")

		register.isUnreachable.Store(false)
		release()
		time.Sleep(leaseTimeout)
		requireNoError(t, context.Cause(nextCtx))
	})
}

func TestHolderStopsIfLeaseIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := &store.Memory{}
		lockCtx, release := acquireLock(t, newFaultyRegister(records), "first")
		defer release()
		item, err := records.Get(t.Context(), store.LockTable, "data")
		requireNoError(t, err)
		requireNoError(t, records.Delete(t.Context(), store.LockTable, item))
		<-lockCtx.Done()
		assertErrorContains(t, context.Cause(lockCtx), "lost the apply lock")
	})
}

func TestAcquireWithFaultyResponse(t *testing.T) {
	delayResponse := func(delay time.Duration) func() error {
		return func() error {
			time.Sleep(delay)
			return nil
		}
	}
	for name, test := range map[string]struct {
		afterSwap   func() error
		expectedErr error
	}{
		"retry conflicts with the first attempt": {afterSwap: func() error { return ErrConflict }},
		"response just before the expiry":        {afterSwap: delayResponse(leaseTimeout - time.Second)},
		"response after a takeover":              {afterSwap: delayResponse(maxTakeoverDelay), expectedErr: ErrConflict},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				records := &store.Memory{}
				waiterCtx, stopWaiter := context.WithCancel(t.Context())
				defer stopWaiter()
				var waiterHasLock atomic.Bool
				time.AfterFunc(time.Millisecond, func() {
					_, _, err := Acquire(waiterCtx, newFaultyRegister(records), NewHolder("waiter"), func(string) {})
					waiterHasLock.Store(err == nil)
				})
				register := newFaultyRegister(records)
				register.afterSwap = test.afterSwap
				_, _, err := Acquire(t.Context(), register, NewHolder("first"), func(string) {})
				time.Sleep(2 * leaseTimeout)
				if !errors.Is(err, test.expectedErr) || waiterHasLock.Load() == (err == nil) {
					t.Errorf("error = %v, expected %v; the waiter has the lock: %t", err, test.expectedErr, waiterHasLock.Load())
				}
			})
		})
	}
}

func TestWaiterNamesEachHolderOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := &store.Memory{}
		_, releaseFirst := acquireLock(t, newFaultyRegister(records), "first")
		time.AfterFunc(time.Minute, releaseFirst)
		var holders []string
		_, release, err := Acquire(t.Context(), newFaultyRegister(records), NewHolder("next"), func(holder string) { holders = append(holders, holder) })
		requireNoError(t, err)
		release()
		if !slices.Equal(holders, []string{"first"}) {
			t.Errorf("holders = %q, expected only first", holders)
		}
	})
}

func TestWaitForRunningHolderTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := &store.Memory{}
		_, release := acquireLock(t, newFaultyRegister(records), "first")
		defer release()
		_, _, err := Acquire(t.Context(), newFaultyRegister(records), NewHolder("next"), func(string) {})
		assertErrorContains(t, err, "first is still applying after 10m0s")
	})
}

func TestHolderDoesNotWaitForItsOwnUnreleasedLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		register := newFaultyRegister(&store.Memory{})
		holder := NewHolder("service")
		startedAt := time.Now()
		for range 2 {
			register.isUnreachable.Store(false)
			_, release, err := Acquire(t.Context(), register, holder, func(string) {})
			requireNoError(t, err)
			register.isUnreachable.Store(true)
			release()
		}
		if delay := time.Since(startedAt); delay > time.Second {
			t.Errorf("delay = %s, expected one poll", delay)
		}
	})
}
