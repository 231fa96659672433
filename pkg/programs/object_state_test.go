package programs

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/supervisor"
	"github.com/damper-ctl/damper/pkg/supervisor/programspec"
)

// stubReader reads the program "p" from a fixed inventory of the local machine.
type stubReader struct {
	inventory supervisor.Inventory
}

func (r stubReader) Read(ctx context.Context, state *desired.State, _ reconcile.Scope) (reconcile.Snapshot, error) {
	hosts := hostSet{localHostName: {inventory: r.inventory}}
	return reconcile.Snapshot{Objects: []reconcile.ObjectState{hosts.buildObjectState(ctx, state, "p")}}, nil
}

func planChange(t *testing.T, state *desired.State, inventory supervisor.Inventory) reconcile.Change {
	engine := reconcile.Engine{DryRun: true, Handlers: []reconcile.Handler{{Kind: resource.KindProgram, Reader: &stubReader{inventory: inventory}}}}
	return engine.Converge(t.Context(), state, reconcile.Options{}, 0).Changes[0]
}

func TestPlanSelectsActionWithoutRevealingSecrets(t *testing.T) {
	const appliedYAML = `{command: "run ${env:A}", env: {KEY: "${env:A}", PASSWORD: old-hunter}}`
	for name, test := range map[string]struct {
		programYAML    string
		envValue       string
		processState   supervisor.ProcessState
		unapplied      bool
		expectedAction reconcile.Action
		expectedState  reconcile.State
	}{
		"in sync":           {appliedYAML, "old-hunter", supervisor.StateRunning, false, reconcile.ActionNone, reconcile.StateInSync},
		"unresolved secret": {appliedYAML, "", supervisor.StateRunning, false, reconcile.ActionResend, reconcile.StateInSync},
		"rotated secret":    {appliedYAML, "new-hunter", supervisor.StateRunning, false, reconcile.ActionUpdate, reconcile.StateOutOfSync},
		"secrets removed":   {"{command: run, env: {KEY: open}}", "", supervisor.StateRunning, false, reconcile.ActionUpdate, reconcile.StateOutOfSync},
		"starting":          {appliedYAML, "old-hunter", supervisor.StateStarting, false, reconcile.ActionNone, reconcile.StatePending},
		"stopped manually":  {appliedYAML, "old-hunter", supervisor.StateStopped, false, reconcile.ActionUpdate, reconcile.StateOutOfSync},
		"removed manually":  {appliedYAML, "old-hunter", supervisor.StateAbsent, false, reconcile.ActionRepair, reconcile.StateOutOfSync},
		"interrupted write": {appliedYAML, "old-hunter", supervisor.StateRunning, true, reconcile.ActionRepair, reconcile.StateOutOfSync},
	} {
		t.Run(name, func(t *testing.T) {
			appliedState := loadState(t, appliedYAML, "old-hunter")
			createChange := planChange(t, appliedState, supervisor.Inventory{})
			config, _ := programspec.NewProgram(appliedState.Programs["p"]).RenderConfig()
			actual := planChange(t, loadState(t, test.programYAML, test.envValue), supervisor.Inventory{
				DaemonRunning: true,
				Files:         map[string]supervisor.ConfigFile{"p": {Comment: createChange.Marker.Format(createChange.ID), Config: config, Unapplied: test.unapplied}},
				Processes:     map[string]supervisor.Process{"p": {State: test.processState, Started: true}},
			})
			planJSON, _ := json.Marshal([]reconcile.Change{createChange, actual})
			if actual.Action != test.expectedAction || actual.State != test.expectedState || strings.Contains(string(planJSON), "hunter") {
				t.Errorf("changes = %s, expected action %q, state %s and no secret", planJSON, test.expectedAction, test.expectedState)
			}
		})
	}
}

func TestPlanShowsOnlyLastAppliedSettings(t *testing.T) {
	const appliedYAML = `{command: [run, "it's A", ""], directory: /Old, env: {URL: "http://Old/a b", KEY: "${env:A}"}}`
	appliedState := loadState(t, appliedYAML, "hunter2")
	createChange := planChange(t, appliedState, supervisor.Inventory{})
	appliedConfig, _ := programspec.NewProgram(appliedState.Programs["p"]).RenderConfig()
	editedState := loadState(t, `{command: [run], directory: /new, env: {URL: new, KEY: "${env:A}"}}`, "hunter2")
	for config, expected := range map[string][]string{
		appliedConfig: {"/Old", "'http://Old/a b'", `run 'it'\''s A' ''`},
		// The last apply wrote a secret, so any edited value may be a secret.
		strings.Replace(appliedConfig, "http://Old", "Pw-1", 1): {secret.Redacted, secret.Redacted, secret.Redacted},
	} {
		change := planChange(t, editedState, supervisor.Inventory{
			DaemonRunning: true,
			Files:         map[string]supervisor.ConfigFile{"p": {Comment: createChange.Marker.Format(createChange.ID), Config: config}},
			Processes:     map[string]supervisor.Process{"p": {State: supervisor.StateRunning, Started: true}},
		})
		var actual []string
		for _, diff := range change.Diffs {
			actual = append(actual, *diff.Old)
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("old values = %q, expected %q", actual, expected)
		}
	}
}
