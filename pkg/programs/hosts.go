package programs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/supervisor"
	"github.com/damper-ctl/damper/pkg/supervisor/programspec"
)

const (
	localHostName   = "" // the machine that damper runs on
	hostConcurrency = 32
)

// hostState is the observed state of one supervisord, with an open client.
type hostState struct {
	name      string
	client    *supervisor.Client
	inventory supervisor.Inventory
	readErr   error
}

func (s *hostState) String() string {
	if s.name == localHostName {
		return "this machine"
	}
	return s.name
}

// parseMarker returns the ownership marker of programName on this host, or nil.
func (s *hostState) parseMarker(programName string) *reconcile.Marker {
	_, marker := reconcile.SplitMarker(resource.KindProgram.ID(programName), s.inventory.Files[programName].Comment)
	return marker
}

func (s *hostState) hasOwnedProgram(state *desired.State, programName string) bool {
	marker := s.parseMarker(programName)
	return marker != nil && marker.Owner == state.FullOwner()
}

// listOwnedPrograms returns the names of the programs on this host that state's owner owns, unsorted.
func (s *hostState) listOwnedPrograms(state *desired.State) []string {
	var programNames []string
	for programName := range s.inventory.Files {
		if s.hasOwnedProgram(state, programName) {
			programNames = append(programNames, programName)
		}
	}
	return programNames
}

// hasActiveRun reports whether `damper run` started programName on this host and the program has not exited.
func (s *hostState) hasActiveRun(programName string) bool {
	_, startedByRun := programspec.ParseRunComment(s.inventory.Files[programName].Comment)
	return startedByRun && s.inventory.Processes[programName].State.IsActive()
}

// hostSet maps host names to their state. Names that resolve to the same supervisord share one hostState.
type hostSet map[string]*hostState

func getHostName(program *desired.Program) string {
	if program.ResolvedHost == nil {
		return localHostName
	}
	return program.ResolvedHost.Name
}

// selectHostNames returns the hosts to read for scope: the hosts that its programs are assigned to or
// recorded on. If scope can contain orphans, it adds all recorded hosts and the local machine.
func selectHostNames(state *desired.State, scope reconcile.Scope, record placementRecord) []string {
	var hostNames []string
	for programName, program := range state.Programs {
		if !program.OnDemand && scope.Contains(resource.KindProgram.ID(programName)) {
			hostNames = append(hostNames, getHostName(program))
		}
	}
	if programNames, matchesAll := scope.Names(resource.KindProgram); matchesAll || len(programNames) > len(hostNames) {
		hostNames = append(hostNames, slices.DeleteFunc(slices.Clone(record.Hosts), func(name string) bool { return state.Hosts[name] == nil })...)
		if supervisor.HasLocalState(state.Supervisor.Directory) {
			hostNames = append(hostNames, localHostName)
		}
	}
	for _, placement := range record.Placements {
		if hostName, programName := parsePlacement(placement); state.Hosts[hostName] != nil && scope.Contains(resource.KindProgram.ID(programName)) {
			hostNames = append(hostNames, hostName)
		}
	}
	slices.Sort(hostNames)
	return slices.Compact(hostNames)
}

// readHosts connects to each host and reads its inventory. The caller must call closeClients.
func (h *Handler) readHosts(ctx context.Context, state *desired.State, hostNames []string) hostSet {
	results := make([]*hostState, len(hostNames))
	runConcurrently(hostNames, func(i int, name string) {
		results[i] = h.readHost(ctx, state, name)
	})
	hosts := hostSet{}
	hostsByID := map[string]*hostState{}
	for _, host := range results {
		id := host.inventory.ID
		if canonicalHost := hostsByID[id]; canonicalHost != nil && id != "" {
			host.client.Close()
			hosts[host.name] = canonicalHost
			continue
		}
		hosts[host.name] = host
		hostsByID[id] = host
	}
	return hosts
}

func (h *Handler) readHost(ctx context.Context, state *desired.State, name string) *hostState {
	client, err := h.connect(ctx, programspec.NewClientConfig(state.Hosts[name], state.Supervisor))
	host := &hostState{name: name, client: client}
	if err == nil {
		host.inventory, err = client.GetInventory(ctx)
	}
	if err != nil {
		host.readErr = fmt.Errorf("%s: %w", host, err)
	}
	return host
}

// listUnique returns the hosts without aliases, sorted by name.
func (s hostSet) listUnique() []*hostState {
	var hosts []*hostState
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if s[name].name == name {
			hosts = append(hosts, s[name])
		}
	}
	return hosts
}

// findStaleHosts returns the hosts that have an owned program named programName which state does not assign to them.
func (s hostSet) findStaleHosts(state *desired.State, programName string) []*hostState {
	program := state.Programs[programName]
	return slices.DeleteFunc(s.listUnique(), func(host *hostState) bool {
		isAssigned := program != nil && !program.OnDemand && host == s[getHostName(program)]
		return isAssigned || !host.hasOwnedProgram(state, programName)
	})
}

func (s hostSet) wasRead(hostName string) bool {
	return s[hostName] != nil && s[hostName].readErr == nil
}

func (s hostSet) findReadError() error {
	for _, host := range s.listUnique() {
		if host.readErr != nil {
			return host.readErr
		}
	}
	return nil
}

func (s hostSet) closeClients() {
	for _, host := range s.listUnique() {
		if host.client != nil {
			host.client.Close()
		}
	}
}

func formatHostNames(hosts []*hostState) string {
	names := make([]string, len(hosts))
	for i, host := range hosts {
		names[i] = host.String()
	}
	return strings.Join(names, " and ")
}

// runConcurrently calls processItem for each of items, at most hostConcurrency at a time.
func runConcurrently[T any](items []T, processItem func(int, T)) {
	var group errgroup.Group
	group.SetLimit(hostConcurrency)
	for i, item := range items {
		group.Go(func() error {
			processItem(i, item)
			return nil
		})
	}
	_ = group.Wait() // every goroutine returns nil
}
