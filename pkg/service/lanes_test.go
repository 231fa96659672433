package service

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

func (f *workerFixture) expectListCount(expected int) {
	f.Helper()
	f.withLock(func() {
		if f.listCount != expected {
			f.Errorf("listed all pools %d times, expected %d", f.listCount, expected)
		}
	})
}

func (f *workerFixture) expectState(name string, expected reconcile.State) {
	f.Helper()
	f.stop()
	if actual, _ := f.history.mergedReport.Find(resource.KindPool.ID(name)); actual.State != expected {
		f.Errorf("pool %s is %q, expected %q", name, actual.State, expected)
	}
}

// slowReader is the reader of a paced resync.
type slowReader struct {
	reconcile.Reader
	duration time.Duration
}

func (r slowReader) Read(ctx context.Context, state *desired.State, scope reconcile.Scope) (reconcile.Snapshot, error) {
	defer backoff.Sleep(ctx, r.duration)
	return r.Reader.Read(ctx, state, scope)
}

func (f *workerFixture) paceResyncs(duration time.Duration) {
	f.resyncEngine = &reconcile.Engine{DryRun: true, Handlers: []reconcile.Handler{{Kind: resource.KindPool, Reader: slowReader{f, duration}, Holds: f}}}
}

// setSlots simulates an edit that causes no event.
func (f *workerFixture) setSlots(name, slots string) {
	f.withLock(func() { f.pools[name] = livePool{slots, f.pools[name].description} })
}

func TestRepairDoesNotWaitForFullPass(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.listDuration = 20 * time.Second
		f.loadConfig("pools: {a: 1, b: 1}", time.Minute)
		f.expectWritesAfter(59*time.Second, "00:00:20 create a 1, 00:00:20 create b 1")
		f.setSlots("a", "2")
		f.setSlots("b", "2")
		f.expectWritesAfter(6*time.Second, "")
		f.editPool("a", "3")
		// The full pass read both edits, and must not write pool a again from that read.
		f.expectWritesAfter(30*time.Second, "00:01:05 update a 1, 00:01:20 update b 1")
		f.expectState("a", reconcile.StateInSync)
	})
}

func TestFullPassDoesNotReplaceNewerState(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.listDuration = 20 * time.Second
		f.loadConfig("pools: {a: 1}", time.Minute)
		f.expectWritesAfter(65*time.Second, "00:00:20 create a 1")
		f.withLock(func() { f.holds = []reconcile.Hold{{ID: resource.KindPool.ID("a"), Until: time.Now().Add(time.Hour)}} })
		f.editPool("a", "2")
		f.expectWritesAfter(30*time.Second, "")
		f.expectState("a", reconcile.StateHeld)
		if len(f.history.mergedReport.Holds) != 1 {
			t.Errorf("the report has the holds %v, expected one", f.history.mergedReport.Holds)
		}
	})
}

func TestRepairDoesNotWaitForWritesOfReload(t *testing.T) {
	formatConfig := func(slots int) string {
		var config strings.Builder
		for i := range 100 {
			fmt.Fprintf(&config, "  p%02d: %d\n", i, slots)
		}
		return "pools:\n  other: 1\n" + config.String()
	}
	runWithFixture(t, func(f *workerFixture) {
		f.writeDuration = time.Second
		f.loadConfig(formatConfig(1), longInterval)
		synctest.Sleep(2 * time.Minute)
		f.withLock(func() { f.writes = nil })
		f.loadConfig(formatConfig(2), longInterval)
		f.editPool("other", "5")
		f.editPool("p00", "5") // its new declaration is being written
		f.expectWritesAfter(10*time.Second, "00:02:01 update other 1")
		synctest.Sleep(2 * time.Minute)
		f.withLock(func() {
			if len(f.writes) != 100 || f.pools["p00"].slots != "2" {
				t.Errorf("wrote %v, expected each changed pool once", f.writes)
			}
		})
		f.expectState("p00", reconcile.StateInSync)
	})
}

func TestReloadReadsOnlyChangedObjects(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.loadConfig("pools: {a: 1, hidden: 1}", longInterval)
		f.expectWritesAfter(0, "00:00:00 create a 1, 00:00:00 create hidden 1")
		f.loadConfig("# a comment\npools:\n  a: 1\n  hidden: 1", longInterval)
		f.expectWritesAfter(time.Minute, "")
		f.loadConfig("pools: {a: 2, hidden: 1}", longInterval)
		f.expectWritesAfter(time.Minute, "00:01:00 update a 2")
		f.expectListCount(1)
		f.loadConfig("owner: us\npools: {a: 2}", longInterval)
		f.expectListCount(2)
	})
}

func TestHiddenValuesAreResentHourlyWithoutAuditLog(t *testing.T) {
	for _, isPaced := range []bool{false, true} {
		runWithFixture(t, func(f *workerFixture) {
			f.lacksAuditLog = true
			if isPaced {
				f.paceResyncs(0)
			}
			f.loadConfig("pools: {hidden: 1}", time.Minute)
			f.expectWritesAfter(150*time.Minute, "00:00:00 create hidden 1, 01:00:00 resend hidden 1, 02:00:00 resend hidden 1")
		})
	}
}

func TestPacedResyncWritesOnlyFromFreshRead(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.paceResyncs(5 * time.Minute)
		f.loadConfig("pools: {a: 1, b: 1}", time.Minute)
		f.expectWritesAfter(0, "00:00:00 create a 1, 00:00:00 create b 1")
		f.setSlots("a", "2")
		f.setSlots("b", "2")
		f.expectWritesAfter(3*time.Minute, "")
		f.setSlots("b", "1")
		f.expectWritesAfter(4*time.Minute, "00:06:00 update a 1")
		f.expectState("b", reconcile.StateInSync)
		if actual := f.history.mergedReport.ResyncDuration; actual != 5*time.Minute {
			t.Errorf("the resync took %s, expected 5m", actual)
		}
	})
}

func TestFrequentReloadsDoNotStarveResync(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.paceResyncs(5 * time.Minute)
		f.loadConfig("pools: {a: 1}", time.Minute)
		f.expectWritesAfter(0, "00:00:00 create a 1")
		f.setSlots("a", "2")
		for range 10 {
			synctest.Sleep(2 * time.Minute)
			f.loadConfig("pools: {a: 1}", time.Minute)
		}
		f.expectWritesAfter(0, "00:18:00 update a 1")
	})
}

func TestReloadDoesNotWaitForFullPass(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.listDuration = 20 * time.Second
		f.loadConfig("pools: {a: 1, b: 1, hidden: 1}", time.Minute)
		f.expectWritesAfter(59*time.Second, "00:00:20 create a 1, 00:00:20 create b 1, 00:00:20 create hidden 1")
		f.setSlots("b", "2")
		synctest.Sleep(2 * time.Second)
		f.loadConfig("pools: {a: 1, b: 1, hidden: 1} # a comment", time.Minute)
		f.editPool("a", "2")
		f.expectWritesAfter(30*time.Second, "00:01:01 update a 1, 00:01:21 update b 1")
	})
}

// jobServer is a second server, with holds of its own and no objects.
type jobServer struct {
	*workerFixture
	jobHolds []reconcile.Hold
	readErr  error
}

func (s *jobServer) Read(context.Context, *desired.State, reconcile.Scope) (reconcile.Snapshot, error) {
	return reconcile.Snapshot{Complete: true}, s.readErr
}

func (s *jobServer) ListHolds(context.Context) ([]reconcile.Hold, error) { return s.jobHolds, nil }

func (f *workerFixture) addJobServer(server *jobServer) {
	f.extraHandlers = []reconcile.Handler{{Kind: resource.KindJob, Reader: server, Holds: server}}
	f.paceResyncs(0)
	f.resyncEngine.Handlers = append(f.resyncEngine.Handlers, f.extraHandlers...)
}

func TestHoldsOnTwoServersCauseNoFullPass(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		until := time.Now().Add(time.Hour)
		f.holds = []reconcile.Hold{{ID: resource.KindPool.ID("a"), Until: until}}
		f.addJobServer(&jobServer{jobHolds: []reconcile.Hold{{ID: resource.KindJob.ID("api"), Until: until}}})
		f.loadConfig("pools: {a: 1}", time.Minute)
		synctest.Sleep(time.Second)
		for _, key := range []resource.ID{resource.KindJob.ID("api"), resource.KindPool.ID("a")} {
			f.enqueue(key)
			synctest.Sleep(time.Minute)
		}
		f.expectListCount(3) // the first pass and two resyncs
	})
}

func TestOutageOfOneServerKeepsResyncPaced(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.addJobServer(&jobServer{readErr: errors.New("the server is down")})
		f.loadConfig("pools: {a: 1}", time.Minute)
		synctest.Sleep(10 * time.Minute)
		f.stop()
		if actual := time.Since(f.history.lastFullPassAt); actual != 10*time.Minute {
			t.Errorf("the last full pass started %s ago, expected 10m", actual)
		}
	})
}

func TestEventDoesNotClearRefusedDelete(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.loadConfig("owner: us\npools: {a: 1, b: 1}\nvariables: {v: 1}", longInterval)
		f.loadConfig("owner: us\nprune: true\nvariables: {v: 1}", longInterval)
		synctest.Sleep(time.Minute)
		f.enqueue(resource.KindPool.ID(""))
		synctest.Wait()
		f.expectState("a", reconcile.StateFailed)
	})
}
