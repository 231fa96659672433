package service

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// groupFixture is the remote and the secret store of a Group with the environments staging and prod.
type groupFixture struct {
	reloadSignals  chan os.Signal
	isRemoteDown   atomic.Bool
	isProdInvalid  atomic.Bool
	fetchCount     atomic.Int32
	connectCount   atomic.Int32
	failingFetches sync.Map // the names of the environments that were notified of a fetch error
}

func (f *groupFixture) Fetch(context.Context) error {
	f.fetchCount.Add(1)
	if f.isRemoteDown.Load() {
		return errors.New("connection refused")
	}
	return nil
}

func (*groupFixture) CheckOut()             {}
func (*groupFixture) ReadHead() string      { return "" }
func (*groupFixture) Directories() []string { return nil }
func (*groupFixture) ReadRevision(map[string][]byte) (desired.Revision, error) {
	return desired.Revision{}, nil
}

func (*groupFixture) readTree() (*loader.Tree, error) {
	return loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader("environments: {staging: {}, prod: {}}")}), nil
}

func (f *groupFixture) newService(name string) (*Service, func()) {
	return &Service{
		Load: func() (*loader.Tree, *desired.State, error) {
			tree, _ := f.readTree()
			state, err := tree.BuildState(loader.Selection{Env: name})
			return tree, state, err
		},
		Connect: func(*desired.State) (*Runtime, error) {
			if name == "prod" && f.isProdInvalid.Load() {
				return nil, errors.New("the secret store is unavailable")
			}
			f.connectCount.Add(1)
			return &Runtime{Engine: &reconcile.Engine{}, BulkEngine: &reconcile.Engine{}}, nil
		},
		Repository:          f,
		Remote:              f,
		Interval:            time.Minute,
		OnFetchStatusChange: func(err error) { f.failingFetches.Store(name, err != nil) },
		Log:                 zap.NewNop(),
	}, func() {}
}

// startGroup fetches every 10 seconds.
func (f *groupFixture) startGroup(t *testing.T) {
	f.reloadSignals = make(chan os.Signal)
	group := &Group{
		Patterns:          loader.EnvironmentPatterns{"*"},
		ReadTree:          f.readTree,
		Repository:        f,
		Remote:            f,
		FetchInterval:     10 * time.Second,
		ReloadSignals:     f.reloadSignals,
		OnSelectionChange: func([]string) {},
		NewService:        f.newService,
		Log:               zap.NewNop(),
	}
	var running sync.WaitGroup
	running.Go(func() {
		if err := group.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		running.Wait()
		time.Sleep(shutdownGracePeriod)
	})
	synctest.Wait()
}

func assertCount(t *testing.T, name string, actual *atomic.Int32, expected int32) {
	t.Helper()
	if actual.Load() != expected {
		t.Errorf("%s = %d, expected %d", name, actual.Load(), expected)
	}
}

func TestGroupFetchesOnceAndNotifiesEveryEnvironment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &groupFixture{}
		f.startGroup(t)
		synctest.Sleep(35 * time.Second)
		assertCount(t, "fetch count", &f.fetchCount, 3)

		for _, isDown := range []bool{true, false} {
			f.isRemoteDown.Store(isDown)
			synctest.Sleep(20 * time.Second)
			for _, name := range []string{"staging", "prod"} {
				if isFailing, _ := f.failingFetches.Load(name); isFailing != isDown {
					t.Errorf("%s: fetch is failing = %v, expected %v", name, isFailing, isDown)
				}
			}
		}
	})
}

func TestGroupRetriesFailedStartAndForwardsReloadSignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &groupFixture{}
		f.isProdInvalid.Store(true)
		f.startGroup(t)
		assertCount(t, "connections at the start", &f.connectCount, 1)

		f.isProdInvalid.Store(false)
		synctest.Sleep(time.Minute + time.Second)
		assertCount(t, "connections after the interval", &f.connectCount, 2)

		f.reloadSignals <- syscall.SIGHUP
		synctest.Sleep(time.Second)
		assertCount(t, "connections after the signal", &f.connectCount, 4)
	})
}
