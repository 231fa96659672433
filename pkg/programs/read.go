package programs

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Read implements reconcile.Reader. An unreadable host fails only its own programs, but prevents all pruning.
func (h *Handler) Read(ctx context.Context, state *desired.State, scope reconcile.Scope) (reconcile.Snapshot, error) {
	record, err := h.loadRecord(ctx, state)
	snapshot := reconcile.Snapshot{Complete: err == nil}
	if err != nil {
		snapshot.Warnings = append(snapshot.Warnings, err.Error())
	}
	for _, hostName := range record.Value.Hosts {
		if state.Hosts[hostName] == nil {
			snapshot.UnreachableErrors = append(snapshot.UnreachableErrors, fmt.Sprintf(
				"host %s was removed from the configuration but still has programs; declare it until they are pruned or, if it no longer exists, set the variable damper.programs.%s to %s",
				hostName, record.Name, record.Value.formatWithoutHost(hostName)))
		}
	}
	hosts := h.readHosts(ctx, state, selectHostNames(state, scope, record.Value))
	defer hosts.closeClients()

	programNames := slices.Collect(maps.Keys(state.Programs))
	for _, host := range hosts.listUnique() {
		if host.readErr != nil {
			snapshot.Complete = false
			snapshot.Warnings = append(snapshot.Warnings, host.readErr.Error())
		}
		programNames = append(programNames, host.listOwnedPrograms(state)...)
	}
	slices.Sort(programNames)
	for _, programName := range slices.Compact(programNames) {
		if !scope.Contains(resource.KindProgram.ID(programName)) {
			continue
		}
		object := hosts.buildObjectState(ctx, state, programName)
		if previousHost := record.Value.findUnreadPreviousHost(state, hosts, programName); previousHost != "" {
			object.ConflictReason = formatMoveConflict(previousHost)
		}
		snapshot.Objects = append(snapshot.Objects, object)
	}
	return snapshot, nil
}
