package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/alerts"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/gitsource"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/service"
	"github.com/damper-ctl/damper/pkg/target"
	"github.com/damper-ctl/damper/pkg/web"
)

const defaultResyncInterval = time.Minute

type serviceFlags struct {
	interval      time.Duration // 0 without the flag
	listenAddress string
	observe       bool
}

func (f *serviceFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.DurationVar(&f.interval, "interval", 0, "re-read all objects every `DURATION`, at full speed; by default once a minute, or as often as 5% of one Airflow API worker allows")
	flags.StringVar(&f.listenAddress, "listen", "127.0.0.1:8484", "the `ADDRESS` of the service's status page, health checks and metrics; empty for none")
	flags.BoolVar(&f.observe, "observe", false, "run the service read-only: report differences, and never write")
}

// serviceRun holds what the environments of one service process share.
type serviceRun struct {
	flags         serviceFlags
	options       reconcile.Options
	targetOptions target.Options
	reloadSignals <-chan os.Signal
}

func (a *app) runService(ctx context.Context, convergeFlags convergeFlags, flags serviceFlags) error {
	mode := readWrite
	if flags.observe {
		mode = readOnly
	}
	targetOptions := a.newTargetOptions(mode)
	reconcileOptions, err := convergeFlags.parseOptions(targetOptions.FingerprintKey())
	if err != nil {
		return err
	}
	debug.SetGCPercent(50) // a service is mostly idle, and its memory limit must cover its peak heap
	reloadSignals := make(chan os.Signal, 1)
	signal.Notify(reloadSignals, syscall.SIGHUP)
	run := serviceRun{flags: flags, options: reconcileOptions, targetOptions: targetOptions, reloadSignals: reloadSignals}
	if a.environments.MaySelectSeveral() {
		return a.runServiceGroup(ctx, run)
	}

	monitor := web.New(formatVersion())
	stopServer, err := a.startHTTPServer(flags.listenAddress, monitor.Listen)
	if err != nil {
		return err
	}
	defer stopServer()
	controller, cleanup := a.newEnvironmentService(run, serviceEnvironment{name: a.selection.Env, remote: a.remote, readTree: loader.Read, monitor: monitor})
	defer cleanup()
	return controller.Run(ctx)
}

// startHTTPServer starts no server if address is empty.
func (a *app) startHTTPServer(address string, listen func(string, *zap.Logger) (*http.Server, error)) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	server, err := listen(address, a.logger())
	if err != nil {
		return nil, fmt.Errorf("%w; set --listen to another address, or to an empty value to disable the HTTP server", err)
	}
	return func() { _ = server.Close() }, nil
}

// serviceEnvironment holds what differs between the environments of one service process.
type serviceEnvironment struct {
	name     string
	remote   *gitsource.Remote // nil without --git
	readTree func(loader.Input) *loader.Tree
	monitor  *web.Monitor
}

// newEnvironmentService returns the service of one environment, and a function to call after it has stopped.
func (a *app) newEnvironmentService(run serviceRun, environment serviceEnvironment) (controller *service.Service, cleanup func()) {
	monitor := environment.monitor
	alertManager := alerts.New(monitor.Registry, run.targetOptions.Logger)
	runtimeFactory := &target.RuntimeFactory{
		Options:      run.targetOptions,
		Only:         run.options.Only,
		ReplicaName:  formatReplicaName(),
		AlertManager: alertManager,
		PacesResync:  run.flags.interval == 0,
	}
	controller = &service.Service{
		Load:          func() (*loader.Tree, *desired.State, error) { return a.loadServiceConfig(environment) },
		Repository:    a.getRepository(environment.remote),
		Connect:       runtimeFactory.NewRuntime,
		Options:       run.options,
		Interval:      cmp.Or(run.flags.interval, defaultResyncInterval),
		ReloadSignals: run.reloadSignals,
		Observers:     []service.Observer{monitor, alertManager},
		OnRoleChange:  monitor.OnRoleChange,
		Log:           run.targetOptions.Logger,
	}
	if environment.remote != nil {
		controller.Remote = environment.remote
		controller.FetchInterval = a.git.interval
		controller.OnFetchStatusChange = func(err error) {
			monitor.OnFetchStatusChange(err)
			alertManager.OnFetchStatusChange(err)
		}
	}
	return controller, alertManager.Close
}

// loadServiceConfig implements service.Service.Load. It prints no warnings, because the service logs them.
func (a *app) loadServiceConfig(environment serviceEnvironment) (*loader.Tree, *desired.State, error) {
	input, err := a.newLoaderInput(environment.remote)
	if err != nil {
		return nil, nil, err
	}
	tree := environment.readTree(input)
	state, err := a.buildState(tree, environment.name)
	return tree, state, err
}

func formatReplicaName() string {
	hostname, _ := os.Hostname() // the name is informational, so it may lack the hostname
	return fmt.Sprintf("process %d on %s", os.Getpid(), hostname)
}
