package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/gitsource"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// baseCommit is the configuration at the commit of --changed-since.
type baseCommit struct {
	commit string
	close  func()

	// mu serialises the loads of the environments, which read the commit's files on demand.
	mu         sync.Mutex
	buildState func(environment string) (*desired.State, error)
}

func (a *app) openBaseCommit(ctx context.Context, ref string) (*baseCommit, error) {
	base := &baseCommit{close: func() {}}
	input, err := a.newLoaderInput(a.remote)
	if err != nil {
		return nil, err
	}
	if a.remote == nil {
		checkout, err := gitsource.NewWorkTree(a.configPaths).OpenCheckout(ref)
		if err != nil {
			return nil, err
		}
		base.commit = checkout.Commit
		base.close = checkout.Close
		input.HostFiles = checkout
	} else {
		remote, err := fetchCommit(ctx, a.git.url, ref)
		if err != nil {
			return nil, err
		}
		base.commit = remote.ReadHead()
		input.Repository = remote.Files()
	}
	getTree := sync.OnceValue(func() *loader.Tree { return loader.Read(input) })
	go getTree() // concurrently with the load of the current files
	base.buildState = func(environment string) (*desired.State, error) { return a.buildState(getTree(), environment) }
	return base, nil
}

// listChanges returns the objects whose declarations in state differ from those at the commit.
func (b *baseCommit) listChanges(state *desired.State) reconcile.Scope {
	b.mu.Lock()
	defer b.mu.Unlock()
	previous, err := b.buildState(state.Env)
	if err != nil {
		firstError, _, _ := strings.Cut(err.Error(), "\n")
		fmt.Fprintf(os.Stderr, "warning: all objects are compared, because commit %.12s does not load: %s\n", b.commit, firstError)
	}
	return reconcile.NewScope(state.ListChangedKeys(previous)...)
}
