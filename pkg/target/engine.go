package target

import (
	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/applyrecord"
	"github.com/damper-ctl/damper/pkg/audit"
	"github.com/damper-ctl/damper/pkg/capacity"
	"github.com/damper-ctl/damper/pkg/holds"
	"github.com/damper-ctl/damper/pkg/jobs"
	"github.com/damper-ctl/damper/pkg/programs"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/watch"
	"github.com/damper-ctl/damper/pkg/workloads"
)

// NewEngine returns an engine with a handler for each kind that a pass must read. It sends no request.
func (t *Target) NewEngine() (*reconcile.Engine, error) {
	clients := t.newClientSet(clientOptions{airflowObjectCount: t.countDeclaredOn(resource.ServerAirflow)})
	builder := engineBuilder{target: t, clients: clients}
	return builder.buildEngine()
}

// engineBuilder builds engines that share their clients.
type engineBuilder struct {
	target  *Target
	clients clientSet
	// auditLogState and capacityHistory are nil unless the engine is for a service.
	auditLogState   *watch.AuditLogState
	capacityHistory *capacity.History

	engine *reconcile.Engine
	// auditLogWatcher is set by buildEngine if auditLogState is set and Airflow is used.
	auditLogWatcher *watch.AuditLogWatcher
}

// serverStores holds the stores that the handlers of one server share. It is zero for an unused server.
type serverStores struct {
	holds   reconcile.HoldStore
	records reconcile.RecordStore
}

func (b *engineBuilder) buildEngine() (*reconcile.Engine, error) {
	state := b.target.state
	b.engine = &reconcile.Engine{DryRun: b.target.options.ReadOnly, Actor: b.target.options.Actor}

	airflowStores, err := b.addAirflowHandlers()
	if err != nil {
		return nil, err
	}
	if state.DAGDirectory != "" {
		var client *airflow.Client
		if b.target.usesAirflow() {
			client, _ = b.clients.getAirflow() // addAirflowHandlers has returned any error
		}
		b.addHandler(resource.KindDAGFile, b.target.newDAGDirectory(client), airflowStores)
	}
	nomadStores, err := b.addNomadHandlers()
	if err != nil {
		return nil, err
	}
	if err := b.addCapacityReader(); err != nil {
		return nil, err
	}
	publisher, err := b.newWorkloadPublisher()
	if err != nil {
		return nil, err
	}
	workloadStores := nomadStores
	if b.target.usesAirflow() {
		workloadStores = airflowStores
	}
	b.addHandler(resource.KindWorkload, publisher, workloadStores)
	b.addHandler(resource.KindProgram, programs.New(b.target.connectSupervisor, publisher.Stores[resource.KindProgram]), workloadStores)
	return b.engine, nil
}

// addHandler registers the handler of kind. It skips a kind without required objects if state.Owner is empty,
// because only an owner can have orphans.
func (b *engineBuilder) addHandler(kind resource.Kind, readWriter readWriter, stores serverStores) {
	state := b.target.state
	isRequired := b.target.countRequired(kind) > 0
	if !isRequired && state.Owner == "" && kind != resource.KindDAG { // a freeze also covers undeclared DAGs
		return
	}
	handler := reconcile.Handler{
		Kind:     kind,
		Reader:   readWriter,
		Holds:    stores.holds,
		Records:  stores.records,
		Optional: !isRequired && !state.Prune,
	}
	if !b.target.options.ReadOnly {
		handler.Writer = readWriter
	}
	b.engine.Handlers = append(b.engine.Handlers, handler)
}

// addAirflowHandlers also sets the engine's audit log.
func (b *engineBuilder) addAirflowHandlers() (serverStores, error) {
	if !b.target.usesAirflow() {
		return serverStores{}, nil
	}
	client, err := b.clients.getAirflow()
	if err != nil {
		return serverStores{}, err
	}
	accounts := audit.NewAccounts(client, b.target.state)
	if b.auditLogWatcher != nil { // an earlier engine of the same service
		accounts = b.auditLogWatcher.Accounts
	}
	b.engine.AuditLog = audit.Log{Client: client, Accounts: accounts, Releases: newPauseReleases(client)}

	records := store.NewAirflow(client)
	var holdRecords store.Store = records
	if b.auditLogState != nil {
		b.auditLogWatcher = &watch.AuditLogWatcher{
			AuditLogState: b.auditLogState,
			Client:        client,
			Accounts:      accounts,
			State:         b.target.state,
			Log:           b.target.options.Logger,
		}
		holdRecords = b.auditLogWatcher.HoldStore()
	}
	stores := serverStores{holds: b.target.newAirflowHoldStore(client, holdRecords), records: applyrecord.NewAirflow(client, b.target.options.Actor)}

	implementations := b.target.newAirflowKinds(client)
	for _, kind := range resource.ServerAirflow.Kinds() {
		b.addHandler(kind, implementations[kind].readWriter, stores)
	}
	for i, handler := range b.engine.Handlers {
		b.engine.Handlers[i].SearchNames = implementations[handler.Kind].searchNames
		if b.auditLogState != nil && handler.Writer != nil && handler.Kind.Info().IsAuditLogged {
			b.engine.Handlers[i].Writer = b.auditLogState.TrackWrites(handler.Writer)
		}
	}
	return stores, nil
}

func (b *engineBuilder) addNomadHandlers() (serverStores, error) {
	if !b.target.usesNomad() {
		return serverStores{}, nil
	}
	client, err := b.clients.getNomad()
	if err != nil {
		return serverStores{}, err
	}
	records := newNomadRecordStore(client)
	stores := serverStores{holds: holds.NewNomadStore(records, b.target.usesAirflow()), records: applyrecord.NewNomad(records, b.target.options.Actor)}
	b.addHandler(resource.KindJob, jobs.New(client), stores)
	return stores, nil
}

// newWorkloadPublisher publishes jobs in Nomad. It publishes programs in Airflow if Airflow is used, and otherwise in Nomad.
func (b *engineBuilder) newWorkloadPublisher() (*workloads.Publisher, error) {
	t := b.target
	publisher := &workloads.Publisher{Stores: map[resource.Kind]store.Store{}}
	nomadIsOnlyStore := !t.usesAirflow() && t.hasNomadAddress() && len(t.state.Workloads()) > 0
	if t.usesNomad() || nomadIsOnlyStore {
		client, err := b.clients.getNomad()
		if err != nil {
			return nil, err
		}
		records := newNomadRecordStore(client)
		publisher.Stores[resource.KindJob] = records
		publisher.Stores[resource.KindProgram] = records
		publisher.Namespace = client.Namespace()
	}
	if t.usesAirflow() {
		client, err := b.clients.getAirflow()
		if err != nil {
			return nil, err
		}
		publisher.Stores[resource.KindProgram] = store.NewAirflow(client)
	}
	return publisher, nil
}
