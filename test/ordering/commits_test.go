package ordering_test

import (
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/faultproxy"
)

const (
	pruningHeader = "owner: data\nprune: true\n"
	olderConfig   = pruningHeader + "variables: {same: a, changed: old}\n"
	newerConfig   = pruningHeader + "variables: {same: a, changed: new, added: a}\n"
	otherConfig   = pruningHeader + "variables: {same: a, changed: other}\n"
)

func (f *fixture) assertNewerConfigIsApplied() {
	f.t.Helper()
	f.assertValues("variable/changed", "new", "variable/added", "a")
}

func TestOlderCommitWritesNothing(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		olderCommit := f.commitConfig(olderConfig)
		f.commitConfig(newerConfig)
		service := f.cloneOrigin().startService()

		f.checkOutCommit(olderCommit).assertApplyIsRefused("is an ancestor of")
		f.assertNewerConfigIsApplied()
		f.airflow.editVariable("changed", "edited")
		f.waitForValue("variable/changed", "new")
		service.stopAndVerify()
	})
}

func TestOlderCommitThatPlannedFirstWritesNothing(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.commitConfig(olderConfig)
		older := f.cloneOrigin()
		lockRequests := older.blockRequests(isLockRequest)
		olderApply := older.startApply()
		lockRequests.waitForRequest()

		f.commitConfig(newerConfig)
		f.cloneOrigin().runApply(0)
		lockRequests.open()
		assertContains(f.t, waitForExit(f.t, olderApply, 1), "--allow-older")
		older.assertNoRequests(faultproxy.And(faultproxy.Writes, faultproxy.Not(isLockRequest)))
		f.assertNewerConfigIsApplied()
	})
}

func TestShallowCloneIsOrderedByCommitterTime(t *testing.T) {
	runOnFakeAirflow(t, func(f *fixture) {
		f.commitConfig(olderConfig)
		older := f.cloneOrigin("--depth=1")
		older.runApply(0)
		f.commitConfig(otherConfig)
		f.commitConfig(newerConfig)
		f.cloneOrigin("--depth=1").runApply(0)

		older.assertApplyIsRefused("by committer time older than")
		f.assertNewerConfigIsApplied()
	})
}

func TestAllowOlderRollsBack(t *testing.T) {
	runOnFakeAirflow(t, func(f *fixture) {
		olderCommit := f.commitConfig(olderConfig)
		f.commitConfig(newerConfig)
		newer := f.cloneOrigin()
		service := newer.startService()

		older := f.checkOutCommit(olderCommit)
		assertContains(f.t, older.ExpectExit(2, "diff", "-f", "state").Output(), "--allow-older")
		older.runApply(0, "--allow-older")
		service.waitForLogEntry("superseded", "variable/changed")
		service.stopAndVerify()
		newer.startService().waitForLogEntry("superseded", "variable/changed")
		f.assertValues("variable/changed", "old", "variable/added", "")

		newer.runApply(0)
		f.assertNewerConfigIsApplied()
	})
}

func TestDirtyTreeIsOrderedByGeneration(t *testing.T) {
	runOnFakeAirflow(t, func(f *fixture) {
		olderCommit := f.commitConfig(olderConfig)
		f.commitConfig(newerConfig)
		newer := f.cloneOrigin()
		newer.runApply(0)

		dirty := f.checkOutCommit(olderCommit)
		dirty.WriteFile(configPath, otherConfig)
		dirty.runApply(0)
		f.assertValues("variable/changed", "other")

		f.checkOutCommit(olderCommit).assertApplyIsRefused("is an ancestor of")
		newer.runApply(0)
		f.assertNewerConfigIsApplied()
	})
}

func TestUnrelatedBranchesAreOrderedByGeneration(t *testing.T) {
	runOnFakeAirflow(t, func(f *fixture) {
		base := f.commitConfig(olderConfig)
		earlierCommit := f.commitConfig(otherConfig)
		f.origin.Run("checkout", "-b", "hotfix", base)
		laterCommit := f.commitConfig(newerConfig)

		f.checkOutCommit(laterCommit).runApply(0)
		f.checkOutCommit(earlierCommit).runApply(0)
		f.assertValues("variable/changed", "other", "variable/added", "")
		f.checkOutCommit(laterCommit).runApply(0)
		f.assertNewerConfigIsApplied()
	})
}

func TestRunsWithoutOwnerNeverSupersedeEachOther(t *testing.T) {
	runOnFakeAirflow(t, func(f *fixture) {
		olderCommit := f.commitConfig("variables: {changed: old}")
		f.commitConfig("variables: {changed: new}")
		f.cloneOrigin().runApply(0)
		older := f.checkOutCommit(olderCommit)
		older.runApply(0)
		f.assertValues("variable/changed", "old")

		older.startService()
		f.newWriter("variables: {unrelated: a}").runApply(0)
		f.airflow.editVariable("changed", "edited")
		f.waitForValue("variable/changed", "old")
	})
}

func TestServiceWithOlderCommitRepairsOnlyUnchangedObjects(t *testing.T) {
	runOnFakeAirflow(t, func(f *fixture) {
		f.commitConfig(olderConfig)
		older := f.cloneOrigin()
		f.commitConfig(newerConfig)
		f.cloneOrigin().runApply(0)

		service := older.startService()
		service.waitForLogEntry("superseded", "variable/changed")
		f.airflow.editVariable("same", "edited")
		f.waitForValue("variable/same", "a")
		f.assertNewerConfigIsApplied()

		older.pullOrigin()
		f.airflow.editVariable("changed", "edited")
		f.waitForValue("variable/changed", "new")
	})
}

func TestObjectThatCIDeclaresAgainIsNotPruned(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		const withoutAdded = pruningHeader + "variables: {same: a, changed: new}\n"
		f.commitConfig(newerConfig)
		checkout := f.cloneOrigin()
		service := checkout.startService()
		f.commitConfig(withoutAdded)
		checkout.pullOrigin()
		service.waitForLogEntry("undeclared", "variable/added")

		f.commitConfig(newerConfig)
		ci := f.cloneOrigin()
		ci.runApply(0)
		ci.assertNoRequests(faultproxy.ObjectWrites)
		// This state precedes the prune delay among the guards, so it outlasts the delay.
		service.waitForLogEntry("superseded", "variable/added")
		f.assertNewerConfigIsApplied()
	})
}

// The simulation skews the wall clock of the CI jobs. Here the skew is in the commit.
func TestCommitFromTheFutureDoesNotBlockLaterEdits(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.commitConfig(olderConfig)
		checkout := f.cloneOrigin()
		service := checkout.startService()
		f.committedAt = time.Now().Add(time.Hour)
		f.commitConfig(otherConfig)
		f.cloneOrigin().runApply(0)
		service.waitForLogEntry("superseded", "variable/changed")

		f.committedAt = time.Now()
		f.commitConfig(newerConfig)
		checkout.pullOrigin()
		f.waitForValue("variable/changed", "new")
		checkout.WriteFile(configPath, newerConfig+"pools: {etl: 4}\n")
		f.waitForValue("pool/etl", "4")
	})
}
