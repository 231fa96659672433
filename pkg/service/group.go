package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

// Group runs one Service for each environment that Patterns selects, and starts and stops them as the configuration
// changes. Each Service loads, elects and reconciles by itself, so none waits for another. They share only the fetches.
type Group struct {
	Patterns loader.EnvironmentPatterns
	// ReadTree reads the configuration. It returns an error only if a later call would return it too.
	ReadTree func() (*loader.Tree, error)
	// Repository, Remote, FetchInterval and ReloadSignals have the same meaning as in Service.
	Repository    Repository
	Remote        Remote
	FetchInterval time.Duration
	ReloadSignals <-chan os.Signal

	// OnSelectionChange receives the selected names, before NewService is called for the new ones.
	OnSelectionChange func(names []string)
	// NewService returns the Service of an environment, and a function to call after that Service has stopped.
	// If the Group has a Remote, the Service needs one whose CheckOut selects the commit that the Group has fetched.
	NewService func(name string) (service *Service, cleanup func())
	Log        *zap.Logger

	running sync.WaitGroup
	// stopping has the completion of each removed member, which a new member of the same name waits for.
	stopping map[string]<-chan struct{}

	mu       sync.Mutex // guards members and fetchErr
	members  map[string]*groupMember
	fetchErr error
}

// Run reconciles until ctx is canceled. It fails only at the start: if a pattern matches nothing, or no environment is valid.
func (g *Group) Run(ctx context.Context) error {
	tree, err := g.ReadTree()
	if err != nil {
		return err
	}
	names, err := tree.SelectEnvironments(g.Patterns)
	if err != nil {
		return err
	}
	defer g.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	g.members = map[string]*groupMember{}
	g.stopping = map[string]<-chan struct{}{}
	initialMembers := g.setMembers(ctx, names)
	g.running.Go(func() { g.watchSelection(ctx, tree) })

	var startErrors []error
	for _, member := range initialMembers {
		select {
		case err := <-member.startErr:
			startErrors = append(startErrors, fmt.Errorf("environment %s: %w", member.name, err))
		case <-ctx.Done():
			return nil
		}
	}
	return errors.Join(startErrors...)
}

// watchSelection updates the members after each change of the configuration, until ctx is canceled.
func (g *Group) watchSelection(ctx context.Context, tree *loader.Tree) {
	source := &Service{
		Repository:          g.Repository,
		FetchInterval:       g.FetchInterval,
		ReloadSignals:       g.forwardReloadSignals(ctx),
		OnFetchStatusChange: g.setFetchError,
		Log:                 g.Log,
	}
	fetched := make(chan struct{}, 1)
	if g.Remote != nil {
		source.Remote = notifyingRemote{Remote: g.Remote, onFetched: func() { g.forEachMember((*groupMember).signalFetch) }}
		g.running.Go(func() { source.pollRemote(ctx, fetched) })
	}
	for source.waitForFileChange(ctx, tree, fetched) {
		tree = g.readStableTree(ctx)
		names, err := tree.MatchEnvironments(g.Patterns)
		if err != nil {
			g.Log.Error("select the environments failed; the previous selection stays active", zap.Error(err))
			continue
		}
		if err := tree.RequireMatches(g.Patterns); err != nil {
			g.Log.Warn(err.Error())
		}
		g.setMembers(ctx, names)
	}
}

// readStableTree repeats the read until no file changes during it, so that a partial checkout removes no environment.
func (g *Group) readStableTree(ctx context.Context) *loader.Tree {
	for {
		tree, _ := g.ReadTree() // Run has returned any error
		if !backoff.Sleep(ctx, reloadDebounce) || !tree.HasChanged() {
			return tree
		}
	}
}

// setMembers stops the members that names lacks, without waiting for them. It starts and returns the new members.
func (g *Group) setMembers(ctx context.Context, names []string) []*groupMember {
	g.mu.Lock()
	defer g.mu.Unlock()
	for name, member := range g.members {
		if !slices.Contains(names, name) {
			member.service.Log.Info("the environment is no longer declared; stopping its reconciliation")
			member.stop()
			g.stopping[name] = member.stopped
			delete(g.members, name)
		}
	}
	g.OnSelectionChange(names)
	var newMembers []*groupMember
	for _, name := range names {
		if g.members[name] == nil {
			g.members[name] = g.startMemberLocked(ctx, name)
			newMembers = append(newMembers, g.members[name])
		}
	}
	return newMembers
}

func (g *Group) startMemberLocked(ctx context.Context, name string) *groupMember {
	service, cleanup := g.NewService(name)
	ctx, stop := context.WithCancel(ctx)
	member := newGroupMember(name, service, stop)
	if g.fetchErr != nil {
		service.OnFetchStatusChange(g.fetchErr)
	}
	predecessorStopped := g.stopping[name]
	delete(g.stopping, name)
	g.running.Go(func() {
		defer close(member.stopped)
		defer cleanup()
		if predecessorStopped != nil {
			<-predecessorStopped
		}
		member.run(ctx)
	})
	return member
}

func (g *Group) forEachMember(action func(*groupMember)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, member := range g.members {
		action(member)
	}
}

func (g *Group) setFetchError(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.fetchErr = err
	for _, member := range g.members {
		member.service.OnFetchStatusChange(err)
	}
}

// forwardReloadSignals sends each reload signal to every member, and to the returned channel.
func (g *Group) forwardReloadSignals(ctx context.Context) <-chan os.Signal {
	forwarded := make(chan os.Signal, 1)
	g.running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case signal := <-g.ReloadSignals:
				sendUnlessFull(forwarded, signal)
				g.forEachMember(func(member *groupMember) { sendUnlessFull(member.reloadSignals, signal) })
			}
		}
	})
	return forwarded
}

func sendUnlessFull[T any](channel chan<- T, value T) {
	select {
	case channel <- value:
	default:
	}
}

// notifyingRemote calls onFetched after each successful fetch.
type notifyingRemote struct {
	Remote
	onFetched func()
}

func (r notifyingRemote) Fetch(ctx context.Context) error {
	if err := r.Remote.Fetch(ctx); err != nil {
		return err
	}
	r.onFetched()
	return nil
}
