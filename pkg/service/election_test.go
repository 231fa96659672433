package service

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/store"
)

// fakeLock injects faults that cannot be triggered in a real Nomad.
type fakeLock struct {
	mu             sync.Mutex
	holder         string
	stalls         bool
	dropsResponses bool
}

func (l *fakeLock) withLock(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *fakeLock) transfer(ctx context.Context, to string, from ...string) (err error) {
	var stalled bool
	l.withLock(func() {
		stalled = l.stalls
		switch {
		case stalled:
		case !slices.Contains(from, l.holder):
			err = store.ErrConflict
		case l.dropsResponses:
			l.holder, err = to, errors.New("no response")
		default:
			l.holder = to
		}
	})
	if stalled {
		<-ctx.Done()
		return ctx.Err()
	}
	return err
}

func (l *fakeLock) Acquire(ctx context.Context, id string) error { return l.transfer(ctx, id, id, "") }
func (l *fakeLock) Renew(ctx context.Context, id string) error   { return l.transfer(ctx, id, id) }
func (l *fakeLock) Release(ctx context.Context, id string) error { return l.transfer(ctx, "", id) }
func (*fakeLock) GetHolder(context.Context) string               { return "" }
func (*fakeLock) String() string                                 { return "lock" }

func TestElection(t *testing.T) {
	type step struct {
		change func(*fakeLock)
		wait   time.Duration
		role   report.Role
	}
	var (
		noChange       = func(*fakeLock) {}
		stall          = func(l *fakeLock) { l.stalls = true }
		dropResponses  = func(l *fakeLock) { l.dropsResponses = true }
		restore        = func(l *fakeLock) { l.stalls, l.dropsResponses = false, false }
		acquireAsOther = func(l *fakeLock) { l.stalls, l.holder = false, "other" }
		releaseAsOther = func(l *fakeLock) { l.holder = "" }
	)
	const attemptDuration = lockInterval + lockRequestTimeout
	for name, steps := range map[string][]step{
		"a lost lock ends the term":           {{noChange, 0, report.RoleLeader}, {acquireAsOther, lockInterval, report.RoleStandby}, {releaseAsOther, lockInterval, report.RoleLeader}},
		"a short outage keeps the role":       {{acquireAsOther, 0, report.RoleStandby}, {stall, lockUnavailableTimeout, report.RoleStandby}, {restore, attemptDuration, report.RoleStandby}},
		"a long outage activates a standby":   {{acquireAsOther, 0, report.RoleStandby}, {stall, lockUnavailableTimeout + attemptDuration, report.RoleUnlocked}, {restore, attemptDuration, report.RoleStandby}},
		"a leader continues during an outage": {{noChange, 0, report.RoleLeader}, {stall, time.Hour, report.RoleUnlocked}, {restore, attemptDuration, report.RoleLeader}},
		"an unlocked leader becomes standby":  {{noChange, 0, report.RoleLeader}, {stall, time.Hour, report.RoleUnlocked}, {acquireAsOther, attemptDuration, report.RoleStandby}},
		"an outage does not delay the start":  {{stall, lockRequestTimeout, report.RoleUnlocked}},
		"a lost response keeps the lock":      {{dropResponses, 0, report.RoleUnlocked}, {restore, lockInterval, report.RoleLeader}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lock, role := &fakeLock{}, report.RoleStarting
				s := &Service{Log: zap.NewNop(), OnRoleChange: func(r report.Role, _ string) { lock.withLock(func() { role = r }) }}
				var e *election
				var activeTerm *term
				for i, step := range steps {
					lock.withLock(func() { step.change(lock) })
					if i == 0 {
						e = s.startElection(&Runtime{Engine: &reconcile.Engine{}, Lock: lock})
						defer e.resign()
					}
					synctest.Sleep(step.wait)
					lock.withLock(func() {
						if role != step.role {
							t.Errorf("step %d: %s, expected %s", i, role, step.role)
						}
					})
					standby := step.role == report.RoleStandby
					if activeTerm != nil && (activeTerm.ctx.Err() != nil) != standby {
						t.Errorf("step %d: as %s, the term's error is %v", i, step.role, activeTerm.ctx.Err())
					}
					select {
					case <-e.term.Load().started:
						activeTerm = e.term.Load()
					default:
						activeTerm = nil
					}
					if (activeTerm == nil) != standby {
						t.Errorf("step %d: as %s, a term has begun: %v", i, step.role, activeTerm != nil)
					}
				}
			})
		})
	}
}
