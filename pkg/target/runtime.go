package target

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/alerts"
	"github.com/damper-ctl/damper/pkg/capacity"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/holds"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/service"
	"github.com/damper-ctl/damper/pkg/watch"
)

// RuntimeFactory creates the service.Runtime of one environment for each
// configuration that a service loads. It holds the state that must persist
// across reloads, and must not be copied after first use.
type RuntimeFactory struct {
	Options Options
	// Only selects the objects that the service reconciles.
	Only resource.Selector
	// ReplicaName identifies this process to other replicas while it holds the leader lock.
	ReplicaName string
	// AlertManager is required if the configuration has an `alerts` section.
	AlertManager *alerts.Manager
	// PacesResync limits the load that the periodic read of all objects puts on Airflow.
	PacesResync bool

	auditLogState   watch.AuditLogState
	capacityHistory capacity.History
	// rotationKey is derived once, so that a new login credential is not taken for a rotation of every secret.
	rotationKey reconcile.FingerprintKey
}

// NewRuntime implements service.Service.Connect. It sends no request.
func (f *RuntimeFactory) NewRuntime(state *desired.State) (*service.Runtime, error) {
	t := New(state, f.Options)
	for _, warning := range t.warnings {
		t.options.Logger.Warn(warning)
	}
	clients := t.newClientSet(clientOptions{
		failFast:           t.usesAirflow() && t.usesNomad() || t.usesScaling(),
		airflowObjectCount: t.countDeclaredOn(resource.ServerAirflow),
	})
	builder := engineBuilder{target: t, clients: clients, auditLogState: &f.auditLogState, capacityHistory: &f.capacityHistory}
	engine, err := builder.buildEngine()
	if err != nil {
		return nil, err
	}
	bulkEngine, err := builder.buildEngine()
	if err != nil {
		return nil, err
	}
	bulkEngine.Capacity = engine.Capacity
	lock, err := t.newLeaderLock(clients, f.Only, f.ReplicaName)
	if err != nil {
		return nil, err
	}
	if secret.Text(f.rotationKey).IsZero() {
		f.rotationKey = t.deriveRotationKey()
	}
	runtime := &service.Runtime{Engine: engine, BulkEngine: bulkEngine, Lock: lock, RotationKey: f.rotationKey}
	if f.PacesResync && t.usesAirflow() {
		if runtime.ResyncEngine, err = t.newResyncEngine(); err != nil {
			return nil, err
		}
		runtime.ResyncEngine.Capacity = engine.Capacity
	}
	if builder.auditLogWatcher != nil {
		t.addAirflowWatchers(runtime, builder.auditLogWatcher)
	}
	if err := t.addNomadWatchers(runtime, clients); err != nil {
		return nil, err
	}
	t.addCapacityWatcher(runtime, f.Only)
	if err := t.addAlertTask(runtime, clients, f.AlertManager, f.Only); err != nil {
		return nil, err
	}
	return runtime, nil
}

// resyncDutyCycle leaves 3% of an API worker to the polls of the audit log, the DAG count and the alerts.
const resyncDutyCycle = 0.02

// newResyncEngine has clients of its own, so that no pass waits for one of its paced requests.
func (t *Target) newResyncEngine() (*reconcile.Engine, error) {
	readOnly := *t
	readOnly.options.ReadOnly = true
	clients := readOnly.newClientSet(clientOptions{airflowObjectCount: t.countDeclaredOn(resource.ServerAirflow), airflowDutyCycle: resyncDutyCycle})
	builder := engineBuilder{target: &readOnly, clients: clients}
	return builder.buildEngine()
}

// newLeaderLock returns the lock that the replicas of a service compete for, or nil.
// Without an owner there is no lock: unrelated services would share it, and all
// but one would remain standbys indefinitely.
func (t *Target) newLeaderLock(clients clientSet, only resource.Selector, replicaName string) (service.Lock, error) {
	if t.options.ReadOnly || t.state.Owner == "" || !t.usesNomad() {
		return nil, nil
	}
	client, err := clients.getNomad()
	if err != nil {
		return nil, err
	}
	// Services that partition one owner's objects with --only are not replicas of each other.
	nameParts := []string{t.state.FullOwner()}
	for _, id := range slices.SortedFunc(slices.Values(only), resource.ID.Compare) {
		nameParts = append(nameParts, id.String())
	}
	return newNomadRecordStore(client).Lock(strings.Join(nameParts, " "), replicaName), nil
}

func (t *Target) addAirflowWatchers(runtime *service.Runtime, watcher *watch.AuditLogWatcher) {
	runtime.Tasks = append(runtime.Tasks, watcher.Watch)
	if t.state.CountDeclared(resource.KindDAG) > 0 {
		runtime.Tasks = append(runtime.Tasks, watch.NewDAGWatcher(watcher.Client))
	}
	runtime.TakeResendKeys = watcher.TakeResendKeys
}

func (t *Target) addNomadWatchers(runtime *service.Runtime, clients clientSet) error {
	if !t.usesNomad() {
		return nil
	}
	client, err := clients.getNomad()
	if err != nil {
		return err
	}
	watcher := watch.NomadWatcher{Client: client, State: t.state, Log: t.options.Logger, HoldKinds: holds.ListNomadKinds(t.usesAirflow())}
	runtime.Tasks = append(runtime.Tasks, watcher.WatchHolds)
	if t.countDeclaredOn(resource.ServerNomad) > 0 {
		runtime.Tasks = append(runtime.Tasks, watcher.WatchJobs)
	}
	return nil
}
