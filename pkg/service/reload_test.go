package service

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
)

// fakeRemote has commits that change no file.
type fakeRemote struct {
	mu                          sync.Mutex
	pushed, fetched, checkedOut string
	fetchErr                    error
}

func (r *fakeRemote) push(commit string, fetchErr error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pushed = commit
	r.fetchErr = fetchErr
}

func (r *fakeRemote) Fetch(context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fetchErr == nil {
		r.fetched = r.pushed
	}
	return r.fetchErr
}

func (r *fakeRemote) CheckOut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checkedOut = r.fetched
}

func (r *fakeRemote) ReadHead() string      { return r.checkedOut }
func (r *fakeRemote) Directories() []string { return nil }

func (r *fakeRemote) ReadRevision(map[string][]byte) (desired.Revision, error) {
	return desired.Revision{Commit: r.checkedOut}, nil
}

func TestNewCommitKeepsLoadTime(t *testing.T) {
	remote := &fakeRemote{}
	service := &Service{
		Load: func() (*loader.Tree, *desired.State, error) {
			tree := loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader("pools: {etl: 1}")})
			state, err := tree.BuildState(loader.Selection{})
			return tree, state, err
		},
		Connect:    func(*desired.State) (*Runtime, error) { return &Runtime{}, nil },
		Repository: remote, Remote: remote, FetchInterval: time.Millisecond, Log: zap.NewNop(),
	}
	tree, initial, err := service.loadRevision()
	if err != nil {
		t.Fatal(err)
	}
	fetched := make(chan struct{}, 1)
	revisions := make(chan *revision)
	go service.pollRemote(t.Context(), fetched)
	go service.watchConfig(t.Context(), tree, initial, fetched, revisions)
	remote.push("second", nil)
	next := <-revisions
	if next.state.Revision.Commit != "second" || !next.loadedAt.Equal(initial.loadedAt) || next.runtime != nil || initial.outdated.Load() {
		t.Errorf("revision = %+v, expected the commit \"second\" with the initial load time and runtime", next)
	}
}

func TestFetchErrorIsReportedFromSecondFailureUntilRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := &fakeRemote{}
		statuses := make(chan error, 10)
		service := &Service{Remote: remote, FetchInterval: time.Second, Log: zap.NewNop(), OnFetchStatusChange: func(err error) { statuses <- err }}
		go service.pollRemote(t.Context(), make(chan struct{}))
		errDown := errors.New("down")
		for _, err := range []error{errDown, nil, errDown, errDown, nil, nil} {
			remote.push("", err)
			synctest.Sleep(time.Second)
		}
		if len(statuses) != 2 || !errors.Is(<-statuses, errDown) || <-statuses != nil {
			t.Error("expected the error once, and then nil")
		}
	})
}
