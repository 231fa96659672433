package main

import (
	"context"
	"runtime/debug"
	"sync"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/service"
	"github.com/damper-ctl/damper/pkg/target"
	"github.com/damper-ctl/damper/pkg/web"
)

// serviceGroup builds the services of several environments.
type serviceGroup struct {
	app      *app
	run      serviceRun
	overview *web.Overview
	trees    loader.TreeCache

	mu sync.Mutex
	// activeStates has the last valid state of each running environment.
	activeStates map[string]*desired.State
}

func (a *app) runServiceGroup(ctx context.Context, run serviceRun) error {
	// At the start and after a reload, the passes of all environments coincide and triple the live heap.
	debug.SetGCPercent(20)
	builder := &serviceGroup{app: a, run: run, overview: web.NewOverview(formatVersion()), activeStates: map[string]*desired.State{}}
	stopServer, err := a.startHTTPServer(run.flags.listenAddress, builder.overview.Listen)
	if err != nil {
		return err
	}
	defer stopServer()
	group := &service.Group{
		Patterns:          a.environments,
		ReadTree:          builder.readTree,
		Repository:        a.getRepository(a.remote),
		ReloadSignals:     run.reloadSignals,
		OnSelectionChange: builder.overview.SetEnvironments,
		NewService:        builder.newService,
		Log:               a.logger(),
	}
	if a.remote != nil {
		group.Remote = a.remote
		group.FetchInterval = a.git.interval
	}
	return group.Run(ctx)
}

func (g *serviceGroup) readTree() (*loader.Tree, error) {
	input, err := g.app.newLoaderInput(g.app.remote)
	if err != nil {
		return nil, err
	}
	return g.trees.Read(input), nil
}

// newService implements service.Group.NewService.
func (g *serviceGroup) newService(name string) (*service.Service, func()) {
	environment := serviceEnvironment{name: name, readTree: g.trees.Read, monitor: g.overview.GetMonitor(name)}
	if g.app.remote != nil {
		environment.remote = g.app.remote.NewView()
	}
	run := g.run
	run.targetOptions.Logger = newEnvironmentLogger(run.targetOptions.Logger, name)
	controller, cleanup := g.app.newEnvironmentService(run, environment)
	load := controller.Load
	controller.Load = func() (*loader.Tree, *desired.State, error) {
		tree, state, err := load()
		if err != nil {
			return tree, nil, err
		}
		if err := g.checkFallbacks(tree, state); err != nil {
			return tree, nil, err
		}
		g.setActiveState(name, state)
		return tree, state, nil
	}
	return controller, func() {
		cleanup()
		g.setActiveState(name, nil)
	}
}

// checkFallbacks compares state with the other environments of the same tree, so that the result does not depend on
// which of them loads first. An invalid environment is compared by the state with which it still runs.
func (g *serviceGroup) checkFallbacks(tree *loader.Tree, state *desired.State) error {
	names, err := tree.MatchEnvironments(g.app.environments)
	if err != nil {
		return err
	}
	return target.New(state, g.run.targetOptions).CheckFallbacks(func(yield func(*target.Target) bool) {
		for _, name := range names {
			other, err := g.app.buildState(tree.ForkWithoutSecretStores(), name)
			if err != nil {
				other = g.getActiveState(name)
			}
			if other != nil && !yield(target.New(other, g.run.targetOptions)) {
				return
			}
		}
	})
}

func (g *serviceGroup) getActiveState(name string) *desired.State {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.activeStates[name]
}

func (g *serviceGroup) setActiveState(name string, state *desired.State) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.activeStates[name] = state
}
