package service

import (
	"errors"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

const longInterval = 10000 * time.Hour

func TestWindowTransitionsAreAppliedOnTime(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		// Clocks in Berlin went forward on 26 March 2000.
		time.Sleep(time.Until(time.Date(2000, time.March, 25, 12, 0, 0, 0, time.UTC)))
		f.loadConfig(`pools: {a: {slots: 1, during: [{from: "0 19 * * *", until: "0 7 * * *", timezone: Europe/Berlin, slots: 2}]}}`, longInterval)
		f.expectWritesAfter(36*time.Hour, "12:00:00 create a 1, 18:00:00 update a 2, 05:00:00 update a 1, 17:00:00 update a 2")
		if f.countLoggedUpdates(reconcile.CauseWindow) != 3 || f.countLoggedUpdates(reconcile.CauseDrift) != 0 {
			t.Errorf("logged %v", f.logs.All())
		}
		f.editPool("a", "1")
		f.expectWritesAfter(0, "00:00:00 update a 2")
		if f.countLoggedUpdates(reconcile.CauseDrift) != 1 {
			t.Error("an edit to a window value was not classified as drift")
		}
	})
}

func TestWindowTransitionsAreNotContested(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.loadConfig(`pools: {a: {slots: 1, during: [{from: "1-59/2 * * * *", until: "*/2 * * * *", slots: 2}]}}`, time.Minute)
		time.Sleep(20*time.Minute + time.Second)
		if f.countLoggedUpdates(reconcile.CauseWindow) != 20 || f.logs.FilterMessage("contested").Len() > 0 {
			t.Errorf("logged %v", f.logs.All())
		}
	})
}

func TestPruneWaitsForPruneDelay(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		const header = "owner: us\nprune: true\n"
		f.loadConfig(header+"pools: {a: 1, b: 1, c: 1}", time.Second)
		f.expectWritesAfter(time.Minute, "00:00:00 create a 1, 00:00:00 create b 1, 00:00:00 create c 1")
		f.loadConfig(header+"pools: {a: 1, b: 1}", time.Second)
		f.expectWritesAfter(29*time.Second, "")
		f.loadConfig(header+"pools: {a: 1, b: 1} # saved again", longInterval)
		f.expectWritesAfter(time.Minute, "00:01:59 delete c")

		f.loadConfig(header+"pools: {a: 1}", time.Second)
		f.current.outdated.Store(true) // by an edit that does not load
		f.expectWritesAfter(time.Hour, "")
	})
}

func TestContestedRevertsAreRateLimited(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.loadConfig("pools: {a: 1}", longInterval)
		f.expectWritesAfter(0, "00:00:00 create a 1")
		for range contestedRevertCount {
			f.editPool("a", "2")
			f.expectWritesAfter(0, "00:00:00 update a 1")
		}
		f.editPool("a", "2")
		f.editPool("a", "3")
		f.expectWritesAfter(11*time.Minute, "00:02:00 update a 1")
		if f.logs.FilterMessage("contested").Len() != 1 {
			t.Errorf("logged %v", f.logs.All())
		}
		f.editPool("a", "2")
		f.expectWritesAfter(0, "00:11:00 update a 1")
	})
}

func TestConfigChangeOfContestedObjectIsNotDelayed(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.loadConfig("pools: {a: 1}", longInterval)
		for range contestedRevertCount + 1 {
			f.editPool("a", "2")
		}
		f.writes = nil
		f.loadConfig("pools: {a: 3}", longInterval)
		f.expectWritesAfter(0, "00:00:00 update a 3")
	})
}

func TestHiddenValueIsResentWhenHoldExpires(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.loadConfig("pools: {hidden: 1, hidden2: 1}", 7*time.Minute)
		f.expectWritesAfter(0, "00:00:00 create hidden 1, 00:00:00 create hidden2 1")
		f.withLock(func() {
			f.holds = []reconcile.Hold{{ID: resource.KindPool.ID("hidden"), Until: time.Now().Add(time.Hour)}}
		})
		f.editPool("hidden", "2")
		f.expectWritesAfter(2*time.Hour, "01:00:00 resend hidden 1")
	})
}

func TestOutageIsRetriedWithBackoffAndKeepsResendKeys(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.loadConfig("pools: {hidden: 1}", longInterval)
		f.withLock(func() { f.down, f.readCount, f.writes = true, 0, nil })
		f.loadConfig("pools: {hidden: {slots: 1, drift: revert}}", longInterval)
		f.expectWritesAfter(10*time.Minute, "")
		f.withLock(func() {
			f.down = false
			if f.readCount < 20 || f.readCount > 30 || f.logs.FilterLevelExact(zap.ErrorLevel).Len() != 1 {
				t.Errorf("%d reads; logged %v", f.readCount, f.logs.All())
			}
		})
		f.expectWritesAfter(time.Hour, "00:10:01 resend hidden 1")
	})
}

func TestFailedObjectReadIsRetried(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.loadConfig("pools: {a: 1}", longInterval)
		f.expectWritesAfter(time.Minute, "00:00:00 create a 1")
		f.withLock(func() { f.objectErr = errors.New("HTTP 503") })
		f.editPool("a", "2")
		f.withLock(func() { f.objectErr = nil })
		f.expectWritesAfter(time.Minute, "00:01:00 update a 1")
	})
}

func TestWindowTransitionDuringOutageIsNotDrift(t *testing.T) {
	runWithFixture(t, func(f *workerFixture) {
		f.loadConfig(`pools: {a: {slots: 1, during: [{from: "0 1 * * *", until: "0 7 * * *", slots: 2}]}}`, longInterval)
		f.withLock(func() { f.down = true })
		f.expectWritesAfter(2*time.Hour, "00:00:00 create a 1")
		f.withLock(func() { f.down = false })
		time.Sleep(time.Minute)
		if f.countLoggedUpdates(reconcile.CauseWindow) != 1 {
			t.Errorf("logged %v", f.logs.All())
		}
	})
}
