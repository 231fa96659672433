package service

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	// reloadDebounce lets an editor or git finish writing.
	reloadDebounce = 150 * time.Millisecond
	// configPollInterval covers network file systems, which send no events.
	configPollInterval = 5 * time.Second
)

// configChange is the reason for a new revision.
type configChange int

const (
	noChange configChange = iota
	filesChanged
	reloadSignaled
	commitChanged // and no loaded file has
)

// watchConfig sends a revision each time the configuration changes and is valid.
func (s *Service) watchConfig(ctx context.Context, tree *loader.Tree, active *revision, fetched <-chan struct{}, revisions chan<- *revision) {
	watcher := &fileWatcher{log: s.Log}
	defer watcher.close()
	for {
		watcher.setDirectories(s.listWatchedDirectories(tree))
		var next *revision
		switch change := s.waitForChange(ctx, watcher, fetched, tree, active); change {
		case noChange:
			return
		case commitChanged:
			next = s.copyWithCurrentCommit(active, tree)
		case filesChanged, reloadSignaled:
			active.outdated.Store(true)
			var err error
			tree, next, err = s.loadStableRevision(ctx)
			if errors.Is(err, errEnvironmentRemoved) {
				continue
			}
			if err != nil {
				if s.Remote != nil {
					err = fmt.Errorf("load commit %s:\n%w", s.Repository.ReadHead(), err)
				}
				s.notifyConfigLoaded(active.state, err)
				continue
			}
			next.isReload = true
			next.needsFullPass = change == reloadSignaled
		}
		select {
		case <-ctx.Done():
			return
		case revisions <- next:
			active = next
			s.notifyConfigLoaded(next.state, nil)
		}
	}
}

func (s *Service) listWatchedDirectories(tree *loader.Tree) []string {
	if s.Remote != nil { // a relative path is in the repository
		return slices.DeleteFunc(tree.Directories(), func(directory string) bool { return !filepath.IsAbs(directory) })
	}
	return append(tree.Directories(), s.Repository.Directories()...)
}

// waitForChange blocks until a file of tree, a stored secret or the commit has changed, or a reload signal arrives. It returns noChange if ctx is canceled.
func (s *Service) waitForChange(ctx context.Context, watcher *fileWatcher, fetched <-chan struct{}, tree *loader.Tree, active *revision) configChange {
	checkTimer := time.NewTimer(0) // a file may have changed before its directory was watched
	debouncing := false
	rotated, stopWatchingSecrets := s.watchSecretStores(ctx, active.state)
	defer stopWatchingSecrets()
	for {
		select {
		case <-ctx.Done():
			return noChange
		case <-rotated:
			return filesChanged
		case <-s.ReloadSignals:
			return reloadSignaled
		case <-fetched:
			s.Remote.CheckOut() // in this goroutine, so that no load reads two commits
			checkTimer.Reset(0)
		case <-watcher.errors: //nolint:errcheck // an event overflow; the next poll detects the change
		case <-watcher.events:
			if !debouncing {
				checkTimer.Reset(reloadDebounce)
			}
			debouncing = true
		case <-checkTimer.C:
			head := s.Repository.ReadHead() // first, because git updates HEAD after the files
			if tree.HasChanged() {
				return filesChanged
			}
			if head != active.head && !active.outdated.Load() {
				return commitChanged
			}
			checkTimer.Reset(configPollInterval)
			debouncing = false
		}
	}
}

// copyWithCurrentCommit keeps the load time of active, so that the prune delay does not restart.
func (s *Service) copyWithCurrentCommit(active *revision, tree *loader.Tree) *revision {
	state := *active.state
	head := s.updateCommit(&state, tree)
	return &revision{state: &state, head: head, loadedAt: active.loadedAt, isReload: active.isReload}
}

// updateCommit sets state.Revision. It returns the head from before that read, so that the next check detects a concurrent commit.
func (s *Service) updateCommit(state *desired.State, tree *loader.Tree) (head string) {
	head = s.Repository.ReadHead()
	var err error
	state.Revision, err = s.Repository.ReadRevision(tree.Contents())
	if err != nil {
		s.Log.Warn(err.Error())
	}
	return head
}

func newCommitField(revision desired.Revision) zap.Field {
	if revision.Commit == "" {
		return zap.Skip()
	}
	return zap.String("commit", revision.Commit)
}

// loadStableRevision repeats the load until neither a file nor HEAD changes during it, so that a partial checkout
// is never applied. git updates HEAD last, and until then an older commit would pass for a dirty tree, which is newer.
func (s *Service) loadStableRevision(ctx context.Context) (*loader.Tree, *revision, error) {
	for {
		tree, next, err := s.loadRevision()
		if !backoff.Sleep(ctx, reloadDebounce) || !tree.HasChanged() && (err != nil || next.head == s.Repository.ReadHead()) {
			return tree, next, err
		}
	}
}

// fileWatcher wraps an fsnotify watcher. Its channels are nil until there is a directory to watch, and if none could be created.
type fileWatcher struct {
	log      *zap.Logger
	creation sync.Once
	watcher  *fsnotify.Watcher
	events   <-chan fsnotify.Event
	errors   <-chan error
}

func (w *fileWatcher) createWatcher() {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		w.log.Warn(fmt.Sprintf("watch configuration failed; polling it every %s", configPollInterval), zap.Error(err))
		return
	}
	w.watcher = watcher
	w.events = watcher.Events
	w.errors = watcher.Errors
}

func (w *fileWatcher) setDirectories(directories []string) {
	if len(directories) > 0 {
		w.creation.Do(w.createWatcher)
	}
	if w.watcher == nil {
		return
	}
	// All watches are replaced, because a symlink may point to another directory by now.
	for _, directory := range w.watcher.WatchList() {
		_ = w.watcher.Remove(directory)
	}
	for _, directory := range directories {
		_ = w.watcher.Add(directory) // polling covers a missing directory
	}
}

func (w *fileWatcher) close() {
	if w.watcher != nil {
		_ = w.watcher.Close()
	}
}
