package programs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/store"
)

// placementFormat 2 has the fields of format 1, in the opaque encoding.
const placementFormat = 2

// placementRecord lists the remote hosts on which an owner has programs.
type placementRecord struct {
	Owner string   `json:"owner,omitempty"`
	Hosts []string `json:"hosts"`
	// Placements has a HOST/PROGRAM entry for each program that is known to be on one of Hosts.
	Placements []string `json:"placed,omitempty"`
}

func formatPlacement(hostName, programName string) string { return hostName + "/" + programName }

// parsePlacement splits at the first slash: a program name may contain slashes, but a host name cannot.
func parsePlacement(placement string) (hostName, programName string) {
	hostName, programName, _ = strings.Cut(placement, "/")
	return hostName, programName
}

// findUnreadPreviousHost returns a host that could not be read and is recorded as running
// programName, if that program is about to start on another host. Otherwise it returns "".
func (r placementRecord) findUnreadPreviousHost(state *desired.State, hosts hostSet, programName string) string {
	program := state.Programs[programName]
	if program == nil || program.OnDemand {
		return ""
	}
	if target := hosts[getHostName(program)]; target.readErr != nil || target.parseMarker(programName) != nil {
		return ""
	}
	for _, hostName := range r.Hosts {
		if !hosts.wasRead(hostName) && slices.Contains(r.Placements, formatPlacement(hostName, programName)) {
			return hostName
		}
	}
	return ""
}

// formatWithoutHost returns JSON that an operator can store in place of the opaque record, in order to remove hostName from it.
func (r placementRecord) formatWithoutHost(hostName string) string {
	r.Hosts = slices.DeleteFunc(slices.Clone(r.Hosts), func(name string) bool { return name == hostName })
	text, _ := json.Marshal(placementRecord{Hosts: r.Hosts}) // strings always marshal
	return string(text)
}

func formatMoveConflict(previousHost string) string {
	return "the program may still be running on " + previousHost + ", which is unreachable or was removed from the configuration"
}

func (h *Handler) newRecordTable() store.Table[placementRecord] {
	return store.NewOpaqueTable[placementRecord](h.recordStore, store.ProgramsTable, placementFormat)
}

func (h *Handler) loadRecord(ctx context.Context, state *desired.State) (store.Record[placementRecord], error) {
	if h.recordStore == nil || len(state.Hosts)+len(state.Programs) == 0 && !state.Prune {
		return store.Record[placementRecord]{}, nil
	}
	record, err := h.newRecordTable().Get(ctx, "of-"+store.EncodeSensitiveName(state.FullOwner()))
	if err := cmp.Or(err, record.Err); err != nil {
		return record, fmt.Errorf("read the program placement record: %w", err)
	}
	return record, nil
}

// saveRecord stores hostNames and placements, and updates record. It skips the write if both are unchanged.
func (h *Handler) saveRecord(ctx context.Context, state *desired.State, record *store.Record[placementRecord], hostNames, placements []string) (err error) {
	hostNames = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(hostNames))), func(name string) bool { return name == localHostName })
	placements = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(placements))), func(placement string) bool {
		hostName, _ := parsePlacement(placement)
		return !slices.Contains(hostNames, hostName)
	})
	if h.recordStore == nil || slices.Equal(hostNames, record.Value.Hosts) && slices.Equal(placements, record.Value.Placements) {
		return nil
	}
	*record, err = h.newRecordTable().Swap(ctx, *record, placementRecord{Owner: state.FullOwner(), Hosts: hostNames, Placements: placements})
	if err != nil {
		return fmt.Errorf("write the program placement record: %w", err)
	}
	return nil
}

// mergePlacements returns the observed placements of owned programs, the target placements of
// pendingPrograms, and the recorded placements on hosts that were not read. A recorded placement
// of a pending program is dropped if its host was removed from the configuration.
func (s hostSet) mergePlacements(state *desired.State, recordedPlacements, pendingPrograms []string) []string {
	placements := slices.DeleteFunc(slices.Clone(recordedPlacements), func(placement string) bool {
		hostName, programName := parsePlacement(placement)
		return s.wasRead(hostName) || state.Hosts[hostName] == nil && slices.Contains(pendingPrograms, programName)
	})
	for _, programName := range pendingPrograms {
		placements = append(placements, formatPlacement(getHostName(state.Programs[programName]), programName))
	}
	for hostName, host := range s {
		for _, programName := range host.listOwnedPrograms(state) {
			placements = append(placements, formatPlacement(hostName, programName))
		}
	}
	return placements
}
