package target

import (
	"fmt"
	"testing"

	"github.com/damper-ctl/damper/pkg/store"
)

func TestNewRuntimeSelectsLockAndTasks(t *testing.T) {
	for _, test := range []struct {
		name              string
		config            string
		readOnly          bool
		expectedLock      bool
		expectedTaskCount int
	}{
		{name: "Airflow has an audit log watcher and no lock", config: "owner: data\npools: {etl: 1}", expectedTaskCount: 1},
		{name: "a pause rule adds the DAG watcher", config: "dags: {nightly: {paused: false}}", expectedTaskCount: 2},
		{name: "alerts add a task", config: "pools: {etl: 1}\nalerts: {team: {webhook: 'http://hook.invalid'}}", expectedTaskCount: 2},
		{name: "jobs have two watchers and a lock", config: "owner: data\n" + countOnlyJobConfig, expectedLock: true, expectedTaskCount: 2},
		{name: "no lock without an owner", config: countOnlyJobConfig, expectedTaskCount: 2},
		{name: "no lock when read-only", config: "owner: data\n" + countOnlyJobConfig, readOnly: true, expectedTaskCount: 2},
	} {
		t.Run(test.name, func(t *testing.T) {
			factory := RuntimeFactory{Options: Options{ReadOnly: test.readOnly, Getenv: newUnusedServerEnvironment().getenv}}
			runtime, err := factory.NewRuntime(loadState(t, test.config))
			requireNoError(t, err)
			if hasLock := runtime.Lock != nil; hasLock != test.expectedLock {
				t.Errorf("has lock = %v, expected %v", hasLock, test.expectedLock)
			}
			if len(runtime.Tasks) != test.expectedTaskCount {
				t.Errorf("task count = %d, expected %d", len(runtime.Tasks), test.expectedTaskCount)
			}
		})
	}
}

func TestLeaderLockDependsOnSelectorButNotOnItsOrder(t *testing.T) {
	state := loadState(t, "owner: data\n"+countOnlyJobConfig)
	getLockName := func(only ...string) string {
		factory := RuntimeFactory{Options: Options{Getenv: newUnusedServerEnvironment().getenv}, Only: parseSelector(t, only...)}
		runtime, err := factory.NewRuntime(state)
		requireNoError(t, err)
		return runtime.Lock.String()
	}
	if first, second := getLockName("pool/*", "job/*"), getLockName("job/*", "pool/*"); first != second {
		t.Errorf("equivalent selectors have the locks %q and %q", first, second)
	}
	if name := getLockName("job/*"); name == getLockName() {
		t.Errorf("different selectors share the lock %q", name)
	}
}

func TestAlertStateStoreDependsOnUsedServers(t *testing.T) {
	const alertsConfig = "\nalerts: {team: {webhook: 'http://hook.invalid', events: [manual_pause]}}"
	for _, test := range []struct {
		config        string
		readOnly      bool
		expectedStore store.Store // only the value's type is compared
	}{
		{config: "pools: {etl: 1}\n" + countOnlyJobConfig, expectedStore: store.NewAirflow(nil)},
		{config: countOnlyJobConfig, expectedStore: store.NewNomad(nil, "")},
		{config: "pools: {etl: 1}", readOnly: true, expectedStore: nil},
	} {
		target := New(loadState(t, test.config+alertsConfig), Options{ReadOnly: test.readOnly, Getenv: newUnusedServerEnvironment().getenv})
		config, err := target.newAlertConfig(target.newClientSet(clientOptions{}), nil)
		requireNoError(t, err)
		if fmt.Sprintf("%T", config.Store) != fmt.Sprintf("%T", test.expectedStore) {
			t.Errorf("%q, ReadOnly = %v: store is %T, expected %T", test.config, test.readOnly, config.Store, test.expectedStore)
		}
	}
}
