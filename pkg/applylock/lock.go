// Package applylock is the lease that makes the applies of one owner on one server mutually exclusive.
//
// The holder rewrites the lease periodically. A waiter takes it over once it has seen the same text for
// leaseTimeout on its own monotonic clock, so the clocks of two machines are never compared.
package applylock

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/transport"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	renewInterval = 4 * time.Second
	// renewTimeout is how long a holder continues without a renewal. It is well below leaseTimeout.
	renewTimeout = 14 * time.Second
	leaseTimeout = 20 * time.Second
	// acquireTimeout limits the wait for a holder that is alive.
	acquireTimeout = 10 * time.Minute
	releaseTimeout = 3 * time.Second
)

var pollBackoff = backoff.Policy{Initial: 50 * time.Millisecond, Max: 500 * time.Millisecond, Jitter: 0.5}

// ErrConflict means that a Register does not have the expected text.
var ErrConflict = errors.New("the lock has another holder")

// Register stores the text of one lease on a server. The text of an absent lease is "".
type Register interface {
	fmt.Stringer
	Read(ctx context.Context) (string, error)
	// CompareAndSwap is atomic for all contenders. It returns ErrConflict if the text is not previous.
	CompareAndSwap(ctx context.Context, previous, next string) error
	// Replace is CompareAndSwap for the holder, which has no contender while its lease is valid.
	Replace(ctx context.Context, previous, next string) error
}

// lease is the content of a Register, in format 1.
type lease struct {
	Format  int     `json:"format"`
	Holder  string  `json:"holder"`
	Process process `json:"process,omitzero"`
	Session string  `json:"session"`
	ID      string  `json:"id"`
	Renewal int     `json:"renewal"`
}

func (l lease) encode() string {
	text, _ := json.Marshal(l) // strings and numbers always marshal
	return string(text)
}

// decodeLease treats text that is not a lease as one of an unknown holder, which expires as any other does.
func decodeLease(text string) lease {
	decoded := lease{Holder: "an unknown process"}
	_ = json.Unmarshal([]byte(text), &decoded)
	return decoded
}

// Holder acquires a lock repeatedly, but never twice at the same time.
type Holder struct {
	name string
	// session identifies the holder's own lease after a release that failed, so that it does not wait for itself.
	session string
}

// NewHolder returns a holder that waiters know as name.
func NewHolder(name string) Holder { return Holder{name: name, session: rand.Text()} }

// isAbandoned reports whether l is certain to have no holder, as seen by the contender that has own.
func (l lease) isAbandoned(own lease) bool { return l.Session == own.Session || l.Process.hasExited() }

// Acquire blocks until holder has the lease in register, and calls onWait for each holder that it waits for.
// lockCtx is canceled, with the reason as its cause, if the lease cannot be renewed.
func Acquire(ctx context.Context, register Register, holder Holder, onWait func(holder string)) (lockCtx context.Context, release func(), err error) {
	ctx = transport.WithoutQueue(ctx) // behind bulk writes to a slow server, a renewal would be too late
	own := lease{Format: 1, Holder: holder.name, Session: holder.session, Process: getCurrentProcess(), ID: rand.Text()}
	writtenAt, err := waitForLease(ctx, register, own, onWait)
	if err != nil {
		if ctx.Err() != nil {
			releaseLease(ctx, register, own.ID) // the canceled request may have succeeded
		}
		return nil, nil, fmt.Errorf("acquire the apply lock, %s: %w", register, err)
	}
	lockCtx, cancel := context.WithCancelCause(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		if err := renewLease(lockCtx, register, own, writtenAt); err != nil {
			cancel(fmt.Errorf("lost the apply lock, %s: %w", register, err))
		}
	})
	return lockCtx, func() {
		cancel(nil)
		renewer.Wait()
		releaseLease(ctx, register, own.ID)
	}, nil
}

// waitForLease returns the start of the request that wrote own, because a waiter may count leaseTimeout from then on.
func waitForLease(ctx context.Context, register Register, own lease, onWait func(holder string)) (writtenAt time.Time, err error) {
	var current string
	var unchangedSince time.Time
	startedAt := time.Now()
	for attempt := 0; ; attempt++ {
		if current == "" || time.Since(unchangedSince) > leaseTimeout || decodeLease(current).isAbandoned(own) {
			writtenAt = time.Now()
			err := register.CompareAndSwap(ctx, current, own.encode())
			if err == nil {
				return confirmLease(ctx, register, own, writtenAt)
			}
			if !errors.Is(err, ErrConflict) {
				return time.Time{}, err
			}
		}
		if !backoff.Sleep(ctx, pollBackoff.Delay(attempt)) {
			return time.Time{}, ctx.Err()
		}
		text, err := register.Read(ctx)
		if err != nil {
			return time.Time{}, err
		}
		holder := decodeLease(text)
		if holder.ID == own.ID { // the response to a successful write was lost
			return confirmLease(ctx, register, own, writtenAt)
		}
		if text != current {
			if text != "" && (current == "" || holder.ID != decodeLease(current).ID) {
				onWait(holder.Holder)
			}
			current = text
			unchangedSince = time.Now()
		}
		if time.Since(startedAt) > acquireTimeout {
			return time.Time{}, fmt.Errorf("%s is still applying after %s", holder.Holder, acquireTimeout)
		}
	}
}

// confirmLease renews a lease whose write took so long that a waiter may have taken it over, or may do so before the first renewal.
func confirmLease(ctx context.Context, register Register, own lease, writtenAt time.Time) (time.Time, error) {
	if time.Since(writtenAt) < renewInterval {
		return writtenAt, nil
	}
	own.Renewal = -1 // renewLease counts from 1, and each text must differ from the last
	renewedAt := time.Now()
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	return renewedAt, replaceOwnLease(ctx, register, own.ID, own.encode())
}

// renewLease runs until ctx is canceled. It returns an error once the lease may have expired.
func renewLease(ctx context.Context, register Register, own lease, writtenAt time.Time) error {
	validUntil := writtenAt.Add(renewTimeout)
	for backoff.Sleep(ctx, min(renewInterval, time.Until(validUntil))) {
		startedAt := time.Now()
		own.Renewal++
		requestCtx, cancel := context.WithDeadline(ctx, validUntil)
		err := replaceOwnLease(requestCtx, register, own.ID, own.encode())
		cancel()
		switch {
		case err == nil:
			validUntil = startedAt.Add(renewTimeout)
		case ctx.Err() != nil:
		case errors.Is(err, ErrConflict):
			return err
		case !time.Now().Before(validUntil):
			return fmt.Errorf("no renewal succeeded within %s: %w", renewTimeout, err)
		}
	}
	return nil
}

// releaseLease ignores a failure, because the lease then expires.
func releaseLease(ctx context.Context, register Register, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	_ = replaceOwnLease(ctx, register, id, "")
}

func replaceOwnLease(ctx context.Context, register Register, id, next string) error {
	current, err := register.Read(ctx)
	if err != nil {
		return err
	}
	if decodeLease(current).ID != id {
		return ErrConflict
	}
	return register.Replace(ctx, current, next)
}
