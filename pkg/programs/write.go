package programs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/supervisor/programspec"
)

// Write implements reconcile.Writer. Hosts are written concurrently. A program that moves
// is stopped on its old host before it starts on the new one, so that two instances never overlap.
func (h *Handler) Write(ctx context.Context, state *desired.State, changes []reconcile.Change) []error {
	record, recordErr := h.loadRecord(ctx, state)
	scope := reconcile.NewScope(resource.KindProgram.ID(""))
	hosts := h.readHosts(ctx, state, selectHostNames(state, scope, record.Value))
	defer hosts.closeClients()

	targetHosts := make([]*hostState, len(changes))
	errs := make([]error, len(changes))
	usedHostNames := slices.Clone(record.Value.Hosts)
	var pendingPrograms []string
	for i, change := range changes {
		program := state.Programs[change.ID.Name]
		if program == nil || program.OnDemand {
			continue
		}
		hostName := getHostName(program)
		usedHostNames = append(usedHostNames, hostName)
		targetHosts[i] = hosts[hostName]
		errs[i] = hosts[hostName].readErr
		// The plan found the program on its old host, which has since become unreachable.
		if previousHost := record.Value.findUnreadPreviousHost(state, hosts, program.Name); previousHost != "" && change.Exists {
			errs[i] = errors.New(formatMoveConflict(previousHost))
		}
		if errs[i] == nil {
			pendingPrograms = append(pendingPrograms, program.Name)
		}
	}
	// The record is written first, so that a crash cannot leave a program on an unrecorded host.
	if recordErr == nil {
		recordErr = h.saveRecord(ctx, state, &record, usedHostNames, hosts.mergePlacements(state, record.Value.Placements, pendingPrograms))
	}
	for i, host := range targetHosts {
		if host != nil && host.name != localHostName {
			errs[i] = cmp.Or(errs[i], recordErr)
		}
	}

	hosts.removeStalePrograms(ctx, state, changes, errs)
	runConcurrently(hosts.listUnique(), func(_ int, host *hostState) {
		for i, change := range changes {
			if targetHosts[i] == host && errs[i] == nil {
				errs[i] = host.applyChange(ctx, state.Programs[change.ID.Name], change)
			}
		}
	})
	if recordErr == nil {
		usedHostNames = slices.DeleteFunc(usedHostNames, func(name string) bool { return hosts.isUnused(state, name) })
		// The error is ignored: an unused host in the record only causes an extra read.
		_ = h.saveRecord(ctx, state, &record, usedHostNames, hosts.mergePlacements(state, record.Value.Placements, pendingPrograms))
	}
	return errs
}

// removeStalePrograms removes each changed program from the hosts that it is not assigned to. It stores failures in errs, by change index.
func (s hostSet) removeStalePrograms(ctx context.Context, state *desired.State, changes []reconcile.Change, errs []error) {
	changeIndexesByHost := map[*hostState][]int{}
	for i, change := range changes {
		program := state.Programs[change.ID.Name]
		// A metadata-only change removes only an on-demand program; otherwise it must preserve the manual changes
		// that `drift: keep` allows.
		if errs[i] == nil && (program == nil || program.OnDemand || !change.MetadataOnly) {
			for _, host := range s.findStaleHosts(state, change.ID.Name) {
				changeIndexesByHost[host] = append(changeIndexesByHost[host], i)
			}
		}
	}
	staleHosts := slices.Collect(maps.Keys(changeIndexesByHost))
	errsByHost := make([]map[int]error, len(staleHosts))
	runConcurrently(staleHosts, func(hostIndex int, host *hostState) {
		errsByHost[hostIndex] = map[int]error{}
		for _, i := range changeIndexesByHost[host] {
			programName := changes[i].ID.Name
			if err := host.client.RemoveProgram(ctx, programName); err != nil {
				errsByHost[hostIndex][i] = fmt.Errorf("stop program %s on %s: %w", programName, host, err)
			} else {
				delete(host.inventory.Files, programName)
			}
		}
	})
	for _, hostErrs := range errsByHost {
		for i, err := range hostErrs {
			errs[i] = errors.Join(errs[i], err)
		}
	}
	for i, change := range changes {
		if change.Action == reconcile.ActionDelete && errs[i] == nil {
			errs[i] = s.findReadError() // the program may still be on the unreadable host
		}
	}
}

// isUnused reports whether hostName was read, has no owned programs, and has no assigned programs.
func (s hostSet) isUnused(state *desired.State, hostName string) bool {
	if !s.wasRead(hostName) {
		return false
	}
	for _, program := range state.Programs {
		if !program.OnDemand && getHostName(program) == hostName {
			return false
		}
	}
	return len(s[hostName].listOwnedPrograms(state)) == 0
}

func (s *hostState) applyChange(ctx context.Context, program *desired.Program, change reconcile.Change) error {
	if s.hasActiveRun(program.Name) {
		return fmt.Errorf("`damper run` started program %s after the plan was computed", program.Name)
	}
	file, fileExists := s.inventory.Files[program.Name]
	switch {
	case change.Action == reconcile.ActionCreate || change.Action == reconcile.ActionUpdate || change.Action == reconcile.ActionResend:
		config, err := programspec.NewProgram(program).RenderConfig()
		if err != nil {
			return err
		}
		file.Config = config
	case !fileExists:
		return fmt.Errorf("program %s has no configuration file on %s", program.Name, s)
	}
	if change.Action != reconcile.ActionRepair {
		file.Comment = change.Marker.Format(change.ID)
	}
	if change.Action == reconcile.ActionUpdateMarker {
		return s.client.WriteConfigFile(ctx, program.Name, file)
	}
	return s.client.ApplyProgram(ctx, program.Name, file)
}
