package service

import (
	"context"
	"errors"
	"os"
	"slices"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
)

// errEnvironmentRemoved is the result of loading an environment that is no longer
// declared. It is not reported as an invalid configuration, because the Group stops the Service.
var errEnvironmentRemoved = errors.New("the environment is no longer declared")

// groupMember is one environment of a Group.
type groupMember struct {
	name    string
	service *Service
	stop    context.CancelFunc
	stopped chan struct{}

	// These channels have capacity 1.
	startErr      chan error // receives the error of the first load, if that fails
	reloadSignals chan os.Signal
	fetched       chan struct{}

	// lastTree is the result of the last load. It is read only while the Service is not running.
	lastTree *loader.Tree
}

// newGroupMember connects service to the signals and the fetches of the Group.
func newGroupMember(name string, service *Service, stop context.CancelFunc) *groupMember {
	member := &groupMember{
		name:          name,
		service:       service,
		stop:          stop,
		stopped:       make(chan struct{}),
		startErr:      make(chan error, 1),
		reloadSignals: make(chan os.Signal, 1),
		fetched:       make(chan struct{}, 1),
	}
	service.ReloadSignals = member.reloadSignals
	if service.Remote != nil {
		service.Remote = followingRemote{Remote: service.Remote, fetched: member.fetched}
		service.FetchInterval = 0
	}
	load := service.Load
	service.Load = func() (*loader.Tree, *desired.State, error) {
		tree, state, err := load()
		member.lastTree = tree
		if err != nil && tree.IsComplete() && !slices.Contains(tree.Environments(), name) {
			err = errEnvironmentRemoved
		}
		return tree, state, err
	}
	return member
}

// run runs the Service until ctx is canceled. While the environment cannot start, it retries after each
// change of a file, and also at the Service's interval, because the cause may be an unavailable secret store.
func (m *groupMember) run(ctx context.Context) {
	reportedMessage := ""
	for isFirstLoad := true; ctx.Err() == nil; isFirstLoad = false {
		err := m.service.Run(ctx)
		if err == nil {
			return
		}
		if !errors.Is(err, errEnvironmentRemoved) && err.Error() != reportedMessage {
			m.reportInvalidConfig(err)
			reportedMessage = err.Error()
		}
		if isFirstLoad {
			m.startErr <- err
		}
		waitCtx, cancel := context.WithTimeout(ctx, m.service.Interval)
		m.service.waitForFileChange(waitCtx, m.lastTree, m.fetched)
		cancel()
	}
}

func (m *groupMember) reportInvalidConfig(err error) {
	m.service.Log.Error("configuration is invalid; the environment is not reconciled until it is valid", zap.Error(err))
	for _, observer := range m.service.Observers {
		observer.OnConfigLoaded(&desired.State{Env: m.name}, err)
	}
}

func (m *groupMember) signalFetch() { sendUnlessFull(m.fetched, struct{}{}) }

// waitForFileChange blocks until a file of tree has changed or a reload signal arrives. It returns false if ctx is canceled.
func (s *Service) waitForFileChange(ctx context.Context, tree *loader.Tree, fetched <-chan struct{}) bool {
	watcher := &fileWatcher{log: s.Log}
	defer watcher.close()
	watcher.setDirectories(s.listWatchedDirectories(tree))
	noRevision := revision{state: &desired.State{}}
	noRevision.outdated.Store(true) // a commit that changes no file is then ignored
	return s.waitForChange(ctx, watcher, fetched, tree, &noRevision) != noChange
}

// followingRemote sends no request: its Fetch returns when the Group has fetched.
type followingRemote struct {
	Remote
	fetched <-chan struct{}
}

func (r followingRemote) Fetch(ctx context.Context) error {
	select {
	case <-r.fetched:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
