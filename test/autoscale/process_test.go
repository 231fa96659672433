package autoscale_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/service"
	"github.com/damper-ctl/damper/pkg/target"
	"github.com/damper-ctl/damper/pkg/watch"
)

var errUnreachable = errors.New("connection refused")

// virtualCluster is a cluster whose services run in this process, on a virtual clock.
type virtualCluster struct {
	*cluster
	isAirflowDown atomic.Bool
	isNomadDown   atomic.Bool
	// sendRequest delivers a request to a server that is up. A test may replace it before it starts a service.
	sendRequest func(*http.Request) *http.Response
	processes   []*process
}

// process is one run of the service.
type process struct {
	logs          *observer.ObservedLogs
	config        atomic.Pointer[string]
	reloadSignals chan os.Signal
	isKilled      atomic.Bool
	cancel        context.CancelFunc
	running       sync.WaitGroup
}

// runOnVirtualClock runs test in a bubble, in which time.Sleep advances the clock once every goroutine waits.
func runOnVirtualClock(t *testing.T, airflowMajor int, test func(*testing.T, *virtualCluster)) {
	t.Parallel()
	c := &virtualCluster{cluster: newCluster(t, airflowMajor)} // outside the bubble, in which the fakes' listeners would stop the clock
	c.sendRequest = c.serveRequest
	synctest.Test(t, func(t *testing.T) {
		c.t = t
		defer c.killProcesses()
		test(t, c)
	})
}

func (c *virtualCluster) killProcesses() {
	for _, p := range c.processes {
		p.kill()
		for _, entry := range p.logs.All() {
			if c.t.Failed() {
				c.t.Log(entry.Time.Format("04:05.000"), entry.Message, entry.ContextMap())
			}
		}
	}
	time.Sleep(time.Hour) // ends the timers of the stopped processes
}

func (c *virtualCluster) startService(config string) *process {
	core, logs := observer.New(zap.InfoLevel)
	p := &process{logs: logs, reloadSignals: make(chan os.Signal, 1)}
	p.config.Store(&config)
	factory := &target.RuntimeFactory{Options: c.newOptions(p)}
	controller := &service.Service{
		Load:       func() (*loader.Tree, *desired.State, error) { return loadConfig(*p.config.Load()) },
		Connect:    func(state *desired.State) (*service.Runtime, error) { return newRuntime(factory, state) },
		Repository: noRepository{},
		Interval:   time.Minute, ReloadSignals: p.reloadSignals, Log: zap.New(core),
	}
	ctx, cancel := context.WithCancel(c.t.Context())
	p.cancel = cancel
	p.running.Go(func() {
		if err := controller.Run(ctx); err != nil {
			c.t.Error(err)
		}
	})
	c.processes = append(c.processes, p)
	return p
}

// newRuntime keeps only the capacity watcher. That of the audit log holds a mutex during its
// requests, and a goroutine that waits for a mutex stops the virtual clock.
func newRuntime(factory *target.RuntimeFactory, state *desired.State) (*service.Runtime, error) {
	complete, err := factory.NewRuntime(state)
	if err != nil {
		return nil, err
	}
	engine, err := target.New(state, factory.Options).NewEngine()
	bulkEngine, bulkErr := target.New(state, factory.Options).NewEngine()
	if err := errors.Join(err, bulkErr); err != nil {
		return nil, err
	}
	engine.Capacity = complete.Engine.Capacity
	bulkEngine.Capacity = complete.Engine.Capacity
	watcher := watch.CapacityWatcher{Reader: engine.Capacity, State: state}
	return &service.Runtime{Engine: engine, BulkEngine: bulkEngine, Tasks: []service.Task{watcher.Watch}}, nil
}

func (c *virtualCluster) newOptions(p *process) target.Options {
	env := map[string]string{}
	for _, assignment := range c.Env() {
		name, value, _ := strings.Cut(assignment, "=")
		env[name] = value
	}
	return target.Options{
		Getenv: func(name string) string { return env[name] },
		Network: roundTripperFunc(func(request *http.Request) (*http.Response, error) {
			isDown := c.isAirflowDown.Load()
			if isNomadRequest(request) {
				isDown = c.isNomadDown.Load()
			}
			if isDown || p.isKilled.Load() {
				return nil, errUnreachable
			}
			return c.sendRequest(request), nil
		}),
	}
}

func loadConfig(config string) (*loader.Tree, *desired.State, error) {
	tree := loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader(config)})
	state, err := tree.BuildState(loader.Selection{})
	return tree, state, err
}

// kill ends the process without a further request.
func (p *process) kill() {
	p.isKilled.Store(true)
	p.cancel()
	p.running.Wait()
}

func (p *process) reload(config string) {
	p.config.Store(&config)
	p.reloadSignals <- syscall.SIGHUP
}

// formatLogs returns one line for each entry, with the fields as Go formats a map.
func (p *process) formatLogs() string {
	var text strings.Builder
	for _, entry := range p.logs.All() {
		fmt.Fprintln(&text, entry.Message, entry.ContextMap())
	}
	return text.String()
}

// noRepository implements service.Repository for a configuration outside git.
type noRepository struct{}

func (noRepository) ReadHead() string      { return "" }
func (noRepository) Directories() []string { return nil }

func (noRepository) ReadRevision(map[string][]byte) (desired.Revision, error) {
	return desired.Revision{}, nil
}
