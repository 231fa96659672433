package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	// lockInterval is the delay between renewals, or between a standby's attempts.
	lockInterval       = 2 * time.Second
	lockRequestTimeout = 3 * time.Second
	// lockUnavailableTimeout is how long a replica keeps its role without a response from
	// Nomad. It is longer than a restart of Nomad, or a leader election among its servers.
	lockUnavailableTimeout = 15 * time.Second
)

// Lock is held by one replica at a time, under an ID that the replica chooses.
// Its methods return store.ErrConflict if id does not hold the lock.
type Lock interface {
	fmt.Stringer
	Acquire(ctx context.Context, id string) error
	Renew(ctx context.Context, id string) error
	Release(ctx context.Context, id string) error
	GetHolder(ctx context.Context) string
}

// term is a period in which this replica may reconcile.
type term struct {
	ctx     context.Context // canceled when the term ends
	cancel  context.CancelFunc
	started chan struct{}
}

func newTerm() *term {
	ctx, cancel := context.WithCancel(context.Background())
	return &term{ctx: ctx, cancel: cancel, started: make(chan struct{})}
}

// waitForStart returns false if ctx is canceled before the term starts.
func (t *term) waitForStart(ctx context.Context) bool {
	select {
	case <-t.started:
		return true
	case <-ctx.Done():
		return false
	}
}

// election lets this replica reconcile unless another one is known to hold the lock. The lock only avoids
// duplicate work, and safety does not depend on it. So Airflow is still reconciled while Nomad is down.
type election struct {
	log          *zap.Logger
	onRoleChange func(report.Role, string)
	lock         atomic.Pointer[Lock] // a reload replaces the client, possibly with a new token
	term         atomic.Pointer[term] // the current term, or the next one while on standby
	// resign releases the lock and ends the election.
	resign func()

	// Only the election's goroutine uses the remaining fields.
	lockID         string
	holdsLock      bool
	lastResponseAt time.Time
	role           report.Role
	reason         string
}

func (s *Service) startElection(runtime *Runtime) *election {
	e := &election{log: s.Log, onRoleChange: s.OnRoleChange, lockID: rand.Text(), role: report.RoleStarting, resign: func() {}}
	e.lock.Store(&runtime.Lock)
	e.term.Store(newTerm())
	switch {
	case runtime.Engine.DryRun:
		e.setRole(report.RoleObserver, "--observe is set; reporting without writing")
	case runtime.Lock == nil:
		e.setRole(report.RoleSolo, "no leader lock; one requires an owner and Nomad")
	default:
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { e.run(ctx) })
		e.resign = func() {
			cancel()
			running.Wait()
		}
	}
	return e
}

// reuseIfSameLock switches the election to runtime's client if its lock is the same, so that a reload causes no failover.
func (e *election) reuseIfSameLock(runtime *Runtime) bool {
	if fmt.Sprint(*e.lock.Load()) != fmt.Sprint(runtime.Lock) {
		return false
	}
	e.lock.Store(&runtime.Lock)
	return true
}

func (e *election) run(ctx context.Context) {
	defer e.releaseLock() // also as a standby: the response to a successful attempt may have been lost
	for {
		e.acquireOrRenew(ctx)
		if !backoff.Sleep(ctx, lockInterval) {
			return
		}
	}
}

func (e *election) acquireOrRenew(ctx context.Context) {
	lock := *e.lock.Load()
	request := lock.Acquire
	if e.holdsLock {
		request = lock.Renew
	}
	requestCtx, cancel := context.WithTimeout(ctx, lockRequestTimeout)
	defer cancel()
	switch err := request(requestCtx, e.lockID); {
	case ctx.Err() != nil:
	case err == nil:
		e.holdsLock = true
		e.lastResponseAt = time.Now()
		e.setRole(report.RoleLeader, "this replica holds the lock")
	case errors.Is(err, store.ErrConflict) && e.holdsLock:
		e.setRole(report.RoleStandby, "this replica has lost the lock")
		e.releaseLock() // between its TTL and its lock delay, Nomad neither renews nor releases an expired lock
		e.lockID = rand.Text()
		e.holdsLock = false
		e.lastResponseAt = time.Now()
	case errors.Is(err, store.ErrConflict):
		e.lastResponseAt = time.Now()
		if e.role == report.RoleUnlocked { // stop reconciling before the request for the holder's name
			e.setRole(report.RoleStandby, "another replica holds the lock")
		}
		e.setRole(report.RoleStandby, cmp.Or(lock.GetHolder(requestCtx), "another replica")+" holds the lock")
	case time.Since(e.lastResponseAt) > lockUnavailableTimeout && e.role != report.RoleUnlocked:
		if requestCtx.Err() != nil {
			err = fmt.Errorf("no response from Nomad within %s", lockRequestTimeout)
		}
		e.setRole(report.RoleUnlocked, "leader lock unavailable; reconciling without it, as other replicas may: "+err.Error())
	}
}

func (e *election) releaseLock() {
	ctx, cancel := context.WithTimeout(context.Background(), lockRequestTimeout)
	defer cancel()
	err := (*e.lock.Load()).Release(ctx, e.lockID)
	if err != nil && e.role == report.RoleLeader {
		e.log.Warn("release leader lock failed; a standby must wait until it expires", zap.Error(err))
	}
}

func (e *election) setRole(role report.Role, reason string) {
	if role == e.role && reason == e.reason {
		return
	}
	wasActive := e.role != report.RoleStarting && e.role != report.RoleStandby
	isActive := role != report.RoleStandby
	if wasActive && !isActive {
		e.term.Swap(newTerm()).cancel()
	}
	level := zap.InfoLevel
	if role == report.RoleUnlocked || e.holdsLock && !isActive {
		level = zap.WarnLevel
	}
	e.role = role
	e.reason = reason
	e.log.Log(level, "role: "+string(role), zap.String("reason", reason))
	if e.onRoleChange != nil {
		e.onRoleChange(role, reason)
	}
	if isActive && !wasActive {
		close(e.term.Load().started)
	}
}
