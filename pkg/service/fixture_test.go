package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

// workerFixture runs a worker against a fake server of pools, in fake time that starts at midnight UTC on 1 January 2000.
// Pools whose names begin with "hidden" cannot be read back.
type workerFixture struct {
	*testing.T
	history *reconcileHistory
	current *revision
	stop    func()
	enqueue func(resource.ID)
	logs    *observer.ObservedLogs
	log     *zap.Logger

	resyncEngine  *reconcile.Engine
	extraHandlers []reconcile.Handler
	lacksAuditLog bool
	// A pass over all pools takes listDuration after it has read them, and each write takes writeDuration.
	listDuration, writeDuration time.Duration

	mu         sync.Mutex
	pools      map[string]livePool
	holds      []reconcile.Hold
	resendKeys reconcile.Scope
	down       bool
	objectErr  error
	readCount  int
	listCount  int
	writes     []string
}

type livePool struct{ slots, description string }

func runWithFixture(t *testing.T, test func(*workerFixture)) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		f := &workerFixture{T: t, history: newReconcileHistory(), stop: func() {}, logs: logs, log: zap.New(core), pools: map[string]livePool{}}
		defer func() {
			f.stop()
			time.Sleep(shutdownGracePeriod)
		}()
		test(f)
	})
}

func (f *workerFixture) loadConfig(config string, interval time.Duration) {
	f.Helper()
	f.stop()
	state, err := loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader(config)}).BuildState(loader.Selection{})
	if err != nil {
		f.Fatal(err)
	}
	engine := &reconcile.Engine{Handlers: []reconcile.Handler{{Kind: resource.KindPool, Reader: f, Writer: f, Holds: f}}}
	engine.Handlers = append(engine.Handlers, f.extraHandlers...)
	f.current = &revision{state: state, loadedAt: time.Now(), runtime: &Runtime{
		Engine: engine, BulkEngine: engine, ResyncEngine: f.resyncEngine,
		Tasks: []Task{func(_ context.Context, enqueue func(resource.ID)) { f.enqueue = enqueue }},
		TakeResendKeys: func(context.Context, reconcile.Scope) (resendKeys reconcile.Scope, isComplete bool) {
			f.withLock(func() { resendKeys, f.resendKeys = f.resendKeys, nil })
			return resendKeys, !f.lacksAuditLog
		},
	}}
	ctx, cancel := context.WithCancel(f.Context())
	var running sync.WaitGroup
	running.Go(func() {
		newWorker(&Service{Interval: interval, Log: f.log}, f.current, f.history).run(ctx, f.Context())
	})
	f.stop = func() {
		cancel()
		running.Wait()
	}
	synctest.Wait()
}

func (f *workerFixture) withLock(action func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	action()
}

// editPool simulates a manual edit, of which the service is notified immediately.
func (f *workerFixture) editPool(name, slots string) {
	id := resource.KindPool.ID(name)
	f.withLock(func() {
		f.pools[name], f.resendKeys = livePool{slots, f.pools[name].description}, reconcile.NewScope(id)
	})
	f.enqueue(id)
	synctest.Wait()
}

// expectWritesAfter advances the clock, and checks the exact writes since the last call.
func (f *workerFixture) expectWritesAfter(duration time.Duration, expected string) {
	f.Helper()
	synctest.Sleep(duration)
	var actual string
	f.withLock(func() { actual, f.writes = strings.Join(f.writes, ", "), nil })
	if actual != expected {
		f.Fatalf("wrote %q, expected %q", actual, expected)
	}
}

func (f *workerFixture) ListHolds(context.Context) (holds []reconcile.Hold, _ error) {
	f.withLock(func() { holds = f.holds })
	return holds, nil
}

func (*workerFixture) ApplyPending(context.Context, *desired.State) error { return nil }

func (f *workerFixture) Read(ctx context.Context, state *desired.State, scope reconcile.Scope) (reconcile.Snapshot, error) {
	_, isList := scope.Names(resource.KindPool)
	if isList {
		defer backoff.Sleep(ctx, f.listDuration)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readCount++
	if isList {
		f.listCount++
	}
	if f.down {
		return reconcile.Snapshot{}, errors.New("the server is down")
	}
	snapshot := reconcile.Snapshot{Complete: true}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(f.pools)), maps.Keys(state.Pools))))) {
		live, exists := f.pools[name]
		object := reconcile.ObjectState{ID: resource.KindPool.ID(name), Exists: exists, Err: f.objectErr}
		object.Description, object.Marker = reconcile.SplitMarker(object.ID, live.description)
		if p := state.Pools[name]; p != nil {
			object.Desired = reconcile.NewDeclaration(state, p.Origin, secret.Plain(fmt.Sprint(p.Slots)))
			field := reconcile.Field{
				Name: "slots", Desired: reconcile.PlainValue(strconv.Itoa(p.SlotsAt(state.Now))), Live: reconcile.PlainValue(live.slots),
				Hidden: strings.HasPrefix(name, "hidden"),
			}
			for _, w := range p.During {
				field.WindowValues = append(field.WindowValues, fmt.Sprint(p.Slots), fmt.Sprint(w.Slots))
			}
			object.Fields = []reconcile.Field{field}
		}
		snapshot.Objects = append(snapshot.Objects, object)
	}
	return snapshot, nil
}

func (f *workerFixture) Write(_ context.Context, state *desired.State, changes []reconcile.Change) []error {
	time.Sleep(time.Duration(len(changes)) * f.writeDuration)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range changes {
		delete(f.pools, c.ID.Name)
		if c.Action != reconcile.ActionDelete {
			f.pools[c.ID.Name] = livePool{fmt.Sprint(state.Pools[c.ID.Name].SlotsAt(state.Now)), c.Description}
		}
		f.writes = append(f.writes, strings.TrimSpace(fmt.Sprint(time.Now().UTC().Format("15:04:05 "), c.Action, " ", c.ID.Name, " ", f.pools[c.ID.Name].slots)))
	}
	return make([]error, len(changes))
}

func (f *workerFixture) countLoggedUpdates(cause reconcile.Cause) int {
	return f.logs.FilterMessage("updated").FilterField(zap.String("cause", string(cause))).Len()
}

func (*workerFixture) RefreezeDAGs(context.Context, []string) (map[string]reconcile.Hold, error) {
	return nil, nil
}
