package dataloss_test

import (
	"fmt"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

const (
	sourceDeclaration  = "variables: {cursor: {value: initial, drift: keep}}"
	renamedDeclaration = "variables: {watermark: {value: initial, drift: keep, renamed_from: cursor}}"
)

var movedFields = fields{"variable/cursor": absent, "variable/watermark": "advanced"}

// prepareRename applies the kept variable "cursor", lets a task advance it, and declares its rename to "watermark".
func (f *fixture) prepareRename(header string) {
	f.t.Helper()
	f.writeConfig(header + sourceDeclaration)
	f.runApply(0)
	setAsTask(f.server, "variable/cursor", "advanced")
	f.writeConfig(header + renamedDeclaration)
}

func TestRenameOfKeptVariable(t *testing.T) {
	for name, header := range map[string]string{"prune": pruneHeader, "no owner": ""} {
		t.Run(name, func(t *testing.T) {
			runOnEachAirflow(t, func(f *fixture) {
				f.prepareRename(header)
				f.editConfig(", renamed_from: cursor", "")
				f.assertNoObjectWrites(func() {
					f.runApply(1).assertMessage("variable/watermark", "the live value", "renamed_from: cursor")
					f.runApply(1)
				})

				f.writeConfig(header + renamedDeclaration)
				f.runApply(0).assertChanges(fields{"variable/cursor": "delete", "variable/watermark": "create"})
				f.assertFields(movedFields)
				f.runDiff(0).assertChanges(fields{"variable/watermark": "kept"})

				f.editConfig(", renamed_from: cursor", "")
				f.runApply(0)
				f.assertFields(movedFields)
			})
		})
	}
}

func TestRenameOfHiddenValue(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(pruneHeader + "drift: keep\nvariables: {old_token: initial-token, old_version: initial}")
		f.runApply(0)
		setAsTask(f.server, "variable/old_token", "rotated-token")
		setAsTask(f.server, "variable/old_version", "3.10")
		f.writeConfig(pruneHeader + `
			drift: keep
			variables:
			  new_token: {value: initial-token, renamed_from: old_token}
			  new_version: {value: initial, renamed_from: old_version}
			  retained: 1`)
		if f.server.majorVersion() == 2 { // Airflow 2 returns variables as stored
			f.runApply(0)
			f.assertFields(fields{"variable/old_token": absent, "variable/new_token": "rotated-token", "variable/old_version": absent, "variable/new_version": "3.10"})
			return
		}
		f.runApply(1).assertMessage("variable/new_token", "masks", "--force variable/old_token").assertMessage("variable/new_version", "re-serialises")
		f.assertFields(fields{"variable/old_token": "rotated-token", "variable/new_token": absent, "variable/old_version": "3.10", "variable/new_version": absent})

		f.writeFields(fields{"variable/new_version": "3.10"})
		f.runApply(0, "--force", "variable/old_*").assertChanges(fields{"variable/old_token": "delete destructive"})
		f.assertFields(fields{"variable/old_token": absent, "variable/new_token": "initial-token", "variable/old_version": absent, "variable/new_version": "3.10"})
	})
}

func TestRenameWithEditAppliesDeclaredValue(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.prepareRename(pruneHeader)
		f.editConfig("initial", "edited")
		f.runApply(0).assertChanges(fields{"variable/cursor": "delete destructive"})
		f.assertFields(fields{"variable/cursor": absent, "variable/watermark": "edited"})
	})
}

func TestRenameWaitsForHoldOnEitherKey(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.prepareRename("owner: data\n")
		for _, id := range []string{"variable/cursor", "variable/watermark"} {
			f.damper.ExpectExit(0, "hold", id, "--for", "1h", "--reason", "incident")
			f.assertNoObjectWrites(func() { f.damper.Run("--once", "-f", "state") })
			f.damper.ExpectExit(0, "release", id)
		}
		f.runApply(0)
		f.assertFields(movedFields)
	})
}

func TestRenameFromOtherOwnerIsConflict(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("owner: other\nvariables: {cursor: advanced}")
		f.runApply(0)
		f.writeConfig(pruneHeader + renamedDeclaration)
		f.assertNoObjectWrites(func() { f.runApply(1).assertMessage("variable/watermark", "owned by other", "--take-over") })
		f.runApply(0, "--take-over")
		f.assertFields(movedFields)

		// The other owner creates its variable again, with the value that was moved.
		f.writeConfig("owner: other\nvariables: {cursor: advanced}")
		f.runApply(0)
		f.writeConfig(pruneHeader + renamedDeclaration)
		f.assertNoObjectWrites(func() { f.runApply(0) })
	})
}

func TestRenameToExistingVariableMovesNothing(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.prepareRename("owner: data\n")
		setAsTask(f.server, "variable/watermark", "unrelated")
		f.runApply(0).assertMessage("variable/watermark", "moves nothing")
		f.assertFields(fields{"variable/cursor": "advanced", "variable/watermark": "unrelated"})
	})
}

func TestSourceWrittenDuringRenameIsNotDeleted(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.prepareRename(pruneHeader)
		f.proxy.Nth(1, faultproxy.And(faultproxy.Writes, faultproxy.Body(`"watermark"`)), faultproxy.Forward,
			faultproxy.Call(func() { setAsTask(f.server, "variable/cursor", "advanced-again") }))
		f.runApply(0)
		f.runApply(1).assertChanges(fields{"variable/cursor": "failed destructive"}).assertMessage("variable/cursor", "after the move")
		f.assertFields(fields{"variable/cursor": "advanced-again", "variable/watermark": "advanced"})
	})
}

// runApplyUntilKilled kills damper after the server has committed writeCount writes. It returns false if damper made
// fewer writes.
func (f *fixture) runApplyUntilKilled(writeCount int) bool {
	processChannel := make(chan *harness.Process, 1)
	rule := f.proxy.Nth(writeCount, faultproxy.Writes, faultproxy.Forward, faultproxy.Call(func() { (<-processChannel).Kill() }), faultproxy.Drop)
	defer rule.Remove()
	process := f.damper.Start("--once", "-f", "state")
	processChannel <- process
	process.Wait()
	f.server.expireApplyLock()
	return rule.HitCount() > 0
}

func TestRenameSurvivesKillAfterEachWrite(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("owner: data\nvariables: {key0: {value: initial, drift: keep}}")
		f.runApply(0)
		killCount := 0
		for {
			source, target := fmt.Sprint("key", killCount), fmt.Sprint("key", killCount+1)
			value := "value-of-" + source
			setAsTask(f.server, "variable/"+source, value)
			f.writeConfig(fmt.Sprintf("owner: data\nvariables: {%s: {value: initial, drift: keep, renamed_from: %s}}", target, source))
			if !f.runApplyUntilKilled(killCount + 1) {
				break
			}
			killCount++
			if f.server.readField("variable/"+target) == value {
				value += "-advanced"
				setAsTask(f.server, "variable/"+target, value)
			}
			f.runApply(0)
			f.assertFields(fields{"variable/" + source: absent, "variable/" + target: value})
		}
		if killCount < 4 {
			f.t.Errorf("kill count = %d, expected at least 4: the record, the create, the delete and the record", killCount)
		}
	})
}
