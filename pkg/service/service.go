// Package service reconciles continuously: it reloads the configuration, elects a leader and runs the work queue.
package service

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// Service runs the controller for one target.
type Service struct {
	// Load reads the configuration. It returns the tree even with an error.
	Load func() (*loader.Tree, *desired.State, error)
	// Repository provides the commit of the files that Load reads.
	Repository Repository
	// Remote is fetched every FetchInterval. It is nil if the files are on the host.
	Remote        Remote
	FetchInterval time.Duration
	// Connect builds the Runtime of a state. It must not call a server.
	Connect func(*desired.State) (*Runtime, error)

	Options       reconcile.Options
	Interval      time.Duration // between the starts of two resyncs
	ReloadSignals <-chan os.Signal
	Observers     []Observer
	// OnRoleChange is called when the role or its reason changes. It may be nil.
	OnRoleChange func(role report.Role, reason string)
	// OnFetchStatusChange receives each error while Remote cannot be fetched, and then nil. It must not block.
	OnFetchStatusChange func(error)
	Log                 *zap.Logger
}

// Repository is the git repository that contains the configuration, if there is one.
type Repository interface {
	// ReadHead returns a value that changes when another commit is checked out.
	ReadHead() string
	// ReadRevision returns the current commit. contents holds the loaded files, by path.
	// An error means that the revision is zero, and is only a warning.
	ReadRevision(contents map[string][]byte) (desired.Revision, error)
	// Directories returns the directories to watch for changes of ReadHead.
	Directories() []string
}

// Runtime has the components that reconcile one state.
type Runtime struct {
	// Engine runs the passes over a few objects, and BulkEngine concurrently those over many.
	Engine, BulkEngine *reconcile.Engine
	// ResyncEngine is a dry-run engine with paced reads. If it is nil, each resync is a full pass of BulkEngine.
	ResyncEngine *reconcile.Engine
	// RotationKey is reconcile.Options.RotationKey.
	RotationKey reconcile.FingerprintKey
	// Lock elects the leader. It is nil if there is no election.
	Lock Lock
	// Tasks run concurrently with the passes, while the state is active and this replica is not a standby.
	Tasks []Task
	// TakeResendKeys is called before each pass. It returns the keys whose hidden values another
	// writer may have changed since the last call, and whether it detects all such changes. It may be nil.
	TakeResendKeys func(context.Context, reconcile.Scope) (keys reconcile.Scope, isComplete bool)
}

// Task runs until ctx is canceled. It may enqueue keys for a pass.
type Task func(ctx context.Context, enqueue func(resource.ID))

// Observer receives the events of the service. It must not block or modify its arguments.
type Observer interface {
	// OnConfigLoaded receives the active state, and the error of the latest load if that failed.
	OnConfigLoaded(state *desired.State, err error)
	// OnPassCompleted receives the report of one pass, and the merged report of all objects.
	OnPassCompleted(pass, merged *reconcile.Report, duration time.Duration)
}

// revision is one valid load of the configuration.
type revision struct {
	runtime  *Runtime // nil on arrival if only the commit has changed
	state    *desired.State
	loadedAt time.Time
	isReload bool
	// needsFullPass is true if a reload signal caused the load.
	needsFullPass bool
	// outdated is set when the configuration changes, whether or not the new one is valid.
	outdated atomic.Bool
	// head is the result of Repository.ReadHead before state.Revision was read.
	head string
}

// Run reconciles until ctx is canceled. It fails only if the configuration is invalid at the start.
func (s *Service) Run(ctx context.Context) error {
	tree, initial, err := s.loadRevision()
	if err != nil {
		return err
	}
	s.notifyConfigLoaded(initial.state, nil)
	revisions := make(chan *revision)
	var background sync.WaitGroup
	defer background.Wait()
	fetched := make(chan struct{}, 1)
	if s.Remote != nil {
		background.Go(func() { s.pollRemote(ctx, fetched) })
	}
	background.Go(func() { s.watchConfig(ctx, tree, initial, fetched, revisions) })

	current := initial
	election := s.startElection(current.runtime)
	history := newReconcileHistory()
	for {
		term := election.term.Load()
		next := s.runRevision(ctx, term, current, history, revisions)
		if next == nil {
			election.resign()
			s.Log.Info("stopped")
			return nil
		}
		if next == current {
			s.reconnect(current)
		}
		if next.runtime == nil {
			next.runtime = current.runtime
		}
		current = next
		if !election.reuseIfSameLock(current.runtime) {
			election.resign()
			election = s.startElection(current.runtime)
		}
		if election.term.Load() != term { // another replica may lead before the next term
			history = newReconcileHistory()
		}
	}
}

// runRevision reconciles current until it is replaced or the term ends.
// It returns the revision to continue with, or nil if ctx is canceled.
func (s *Service) runRevision(ctx context.Context, term *term, current *revision, history *reconcileHistory, revisions <-chan *revision) *revision {
	workerCtx, stopWorker := context.WithCancel(term.ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stopWorker()
	running.Go(func() {
		if term.waitForStart(workerCtx) {
			newWorker(s, current, history).run(workerCtx, term.ctx)
		}
	})
	select {
	case <-ctx.Done():
		return nil
	case <-term.ctx.Done():
		return current
	case next := <-revisions:
		return next
	}
}

// reconnect replaces the runtime, whose cached server state will be stale by the next term.
func (s *Service) reconnect(current *revision) {
	runtime, err := s.Connect(current.state)
	if err != nil {
		s.Log.Warn("create new clients failed; keeping the existing ones", zap.Error(err))
		return
	}
	current.runtime = runtime
}

func (s *Service) loadRevision() (*loader.Tree, *revision, error) {
	tree, state, err := s.Load()
	if err != nil {
		return tree, nil, err
	}
	head := s.updateCommit(state, tree)
	runtime, err := s.Connect(state)
	if err != nil {
		return tree, nil, err
	}
	return tree, &revision{runtime: runtime, state: state, head: head, loadedAt: time.Now()}, nil
}

func (s *Service) notifyConfigLoaded(state *desired.State, err error) {
	if err != nil {
		err = errors.New(secret.Redact(err.Error(), state.Secrets...))
		s.Log.Error("configuration is invalid; the last valid one stays active", zap.Error(err))
	} else {
		s.Log.Info("configuration loaded", zap.String("owner", state.FullOwner()), newCommitField(state.Revision))
		for _, warning := range state.Warnings {
			s.Log.Warn(warning.Error())
		}
	}
	for _, observer := range s.Observers {
		observer.OnConfigLoaded(state, err)
	}
}
