package target

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/workloads"
)

func TestConcurrentTargetsUseTheirOwnAirflowAndCredentials(t *testing.T) {
	processServer := airflowtest.New(t, 3)
	t.Setenv("AIRFLOW_URL", processServer.URL)
	t.Setenv("AIRFLOW_TOKEN", processServer.IssueToken("admin"))

	// Each account exists on only one server.
	serversByAccount := map[string]*airflowtest.Server{"staging": airflowtest.New(t, 2), "production": airflowtest.New(t, 3)}
	var convergers sync.WaitGroup
	for account, server := range serversByAccount {
		server.SetRole(account, airflowtest.Admin)
		target := New(loadState(t, "pools: {"+account+": 4}"), Options{Getenv: newAirflowEnvironment(server, account).getenv})
		convergers.Go(func() {
			report, err := target.Converge(t.Context(), reconcile.Options{}, 0, nil)
			if err != nil || report.HasFailures() {
				t.Errorf("converge %s: report %+v, error %v", account, report, err)
			}
		})
	}
	convergers.Wait()

	for account, server := range serversByAccount {
		for poolName := range serversByAccount {
			if _, exists := server.Pool(poolName); exists != (poolName == account) {
				t.Errorf("server of %s: pool %s exists = %v", account, poolName, exists)
			}
		}
		events := server.Events()
		if len(events) == 0 || slices.ContainsFunc(events, func(event airflowtest.Event) bool { return event.Owner != account }) {
			t.Errorf("audit log = %+v, expected only events by %s", events, account)
		}
	}
	if requests := processServer.Requests(); len(requests) > 0 {
		t.Errorf("the server in the process environment received %v", requests)
	}
}

func TestTargetsUseTheirOwnNomadAndCredentials(t *testing.T) {
	processServer := startEmptyNomad(t)
	t.Setenv("NOMAD_ADDR", processServer.url)
	t.Setenv("NOMAD_TOKEN", "process-token")
	t.Setenv("NOMAD_NAMESPACE", "process-namespace")
	t.Setenv("NOMAD_REGION", "process-region")

	for _, expected := range []requestScope{
		{Token: "staging-token", Namespace: "staging", Region: "eu"},
		{Token: "production-token", Namespace: "production", Region: "us"},
		{Namespace: "anonymous"},
	} {
		server := startEmptyNomad(t)
		env := environment{"NOMAD_ADDR": server.url, "NOMAD_TOKEN": expected.Token, "NOMAD_NAMESPACE": expected.Namespace, "NOMAD_REGION": expected.Region}
		_, err := New(nil, Options{Getenv: env.getenv}).OpenWorkload(t.Context(), resource.KindJob.ID("report"), RunOptions{}, nil)
		assertErrorContains(t, err, workloads.ErrUnpublished.Error())
		if actual := server.listScopes(); !slices.Equal(actual, []requestScope{expected}) {
			t.Errorf("request scopes = %+v, expected only %+v", actual, expected)
		}
	}
	if scopes := processServer.listScopes(); len(scopes) > 0 {
		t.Errorf("the server in the process environment received requests with %+v", scopes)
	}
}

func TestAddressPrecedenceIsOverrideThenConfigThenEnvironment(t *testing.T) {
	const config = "airflow: {url: 'http://config.invalid'}\nnomad: {address: 'http://config.invalid'}"
	env := environment{"AIRFLOW_URL": "http://environment.invalid", "AIRFLOW_TOKEN": "token", "NOMAD_ADDR": "http://environment.invalid"}
	for _, test := range []struct {
		config   string
		override AddressOverride
		expected string
	}{
		{config, AddressOverride{URL: "http://override.invalid", IsSet: true}, "http://override.invalid"},
		{config, AddressOverride{}, "http://config.invalid"},
		{"owner: data", AddressOverride{}, "http://environment.invalid"},
	} {
		target := New(loadState(t, test.config), Options{AirflowURL: test.override, NomadAddress: test.override, Getenv: env.getenv})
		airflowClient, err := target.newAirflowClient(clientOptions{})
		requireNoError(t, err)
		nomadClient, err := target.newNomadClient(clientOptions{})
		requireNoError(t, err)
		if airflowClient.URL() != test.expected || nomadClient.Address() != test.expected {
			t.Errorf("Airflow URL = %s, Nomad address = %s, expected %s", airflowClient.URL(), nomadClient.Address(), test.expected)
		}
	}
}

func TestConfiguredPasswordOverridesEnvironmentToken(t *testing.T) {
	server := airflowtest.New(t, 3)
	env := environment{"AIRFLOW_URL": server.URL, "AIRFLOW_TOKEN": "invalid", "AIRFLOW_PASSWORD": "damper"}
	target := New(loadState(t, "airflow: {username: damper}\npools: {etl: 1}"), Options{Getenv: env.getenv})
	report, err := target.Converge(t.Context(), reconcile.Options{}, 0, nil)
	requireNoError(t, err)
	if report.HasFailures() {
		t.Errorf("report has failures: %+v", report)
	}
}

func TestNewEngineRejectsInvalidServerSettings(t *testing.T) {
	emptyOverride := AddressOverride{IsSet: true}
	getenv := newUnusedServerEnvironment().getenv
	for _, test := range []struct {
		config        string
		options       Options
		expectedError string
	}{
		{"pools: {etl: 1}", Options{}, "no address for Airflow: set --airflow-url"},
		{"pools: {etl: 1}", Options{AirflowURL: emptyOverride, Getenv: getenv}, "--airflow-url is empty"},
		{countOnlyJobConfig, Options{NomadAddress: emptyOverride, Getenv: getenv}, "--nomad-address is empty"},
		{"airflow: {url: '${env:URL}'}\npools: {etl: 1}", Options{Getenv: getenv}, "`airflow.url` needs ${env:URL}"},
		{"airflow: {username: '${env:NAME}'}\npools: {etl: 1}", Options{Getenv: getenv}, "`airflow.username` needs ${env:NAME}"},
		{"airflow: {ca_file: absent.pem}\npools: {etl: 1}", Options{Getenv: getenv}, "read `airflow.ca_file`"},
		{"nomad: {address: '${env:URL}'}\n" + countOnlyJobConfig, Options{Getenv: getenv}, "`nomad.address` needs ${env:URL}"},
	} {
		_, err := New(loadState(t, test.config), test.options).NewEngine()
		assertErrorContains(t, err, test.expectedError)
	}
}

func TestNewEngineSelectsHandlers(t *testing.T) {
	for _, test := range []struct {
		name   string
		config string
		// expectedKinds has the suffix "?" on each optional handler.
		expectedKinds string
	}{
		{"no owner reads only declared kinds", "pools: {etl: 1}\n" + countOnlyJobConfig, "pool dag? job"},
		{"an owner alone selects no server", "owner: data", "workload? program?"},
		{"an owner adds the other kinds of a used server", "owner: data\npools: {etl: 1}", "pool variable? connection? role? user? dag? workload? program?"},
		{"a server section selects that server", "owner: data\nnomad: {namespace: default}", "job? workload? program?"},
		{"prune requires every server with an address", "owner: data\nprune: true", "pool variable connection role user dag job workload program"},
		{"a pool that a task references is read", "dag_folder: dags\ndags: {daily: {tasks: {load: {bash: 'true', pool: etl}}}}", "pool dag? dagfile"},
	} {
		t.Run(test.name, func(t *testing.T) {
			engine, err := New(loadState(t, test.config), Options{Getenv: newUnusedServerEnvironment().getenv}).NewEngine()
			requireNoError(t, err)
			var kinds []string
			for _, handler := range engine.Handlers {
				kind := string(handler.Kind)
				if handler.Optional {
					kind += "?"
				}
				kinds = append(kinds, kind)
			}
			if actual := strings.Join(kinds, " "); actual != test.expectedKinds {
				t.Errorf("handlers = %q, expected %q", actual, test.expectedKinds)
			}
		})
	}
}

func TestEveryKindHasReaderAndOnlyWritableTargetHasWriters(t *testing.T) {
	state := loadState(t, "owner: data\nprune: true\ndag_folder: dags")
	for _, readOnly := range []bool{false, true} {
		engine, err := New(state, Options{ReadOnly: readOnly, Getenv: newUnusedServerEnvironment().getenv}).NewEngine()
		requireNoError(t, err)
		if engine.DryRun != readOnly {
			t.Errorf("ReadOnly = %v: DryRun = %v", readOnly, engine.DryRun)
		}
		for _, kind := range resource.Kinds {
			index := slices.IndexFunc(engine.Handlers, func(handler reconcile.Handler) bool { return handler.Kind == kind })
			if index < 0 || engine.Handlers[index].Reader == nil {
				t.Errorf("kind %s has no reader; an Airflow kind needs an entry in newAirflowKinds", kind)
			} else if hasWriter := engine.Handlers[index].Writer != nil; hasWriter == readOnly {
				t.Errorf("ReadOnly = %v: kind %s has writer = %v", readOnly, kind, hasWriter)
			}
		}
	}
}

func TestConvergeReportsUnmatchedIDs(t *testing.T) {
	server := airflowtest.New(t, 3)
	target := New(loadState(t, "pools: {etl: 1}"), Options{ReadOnly: true, Getenv: newAirflowEnvironment(server, "damper").getenv})
	report, err := target.Converge(t.Context(), reconcile.Options{Only: parseSelector(t, "pool/etl", "pool/elt", "pool/ml_*")}, 0, nil)
	requireNoError(t, err)
	if len(report.Errors) != 1 || !strings.HasPrefix(report.Errors[0].Message, "pool/elt matches nothing") {
		t.Errorf("errors = %v, expected one for pool/elt", report.Errors)
	}
	if len(report.Warnings) != 1 || !strings.HasPrefix(report.Warnings[0], "pool/ml_* matches nothing") {
		t.Errorf("warnings = %v, expected one for pool/ml_*", report.Warnings)
	}
	if writes := server.Writes(); len(writes) > 0 {
		t.Errorf("a read-only target sent %v", writes)
	}
}

func TestExportReadsOnlyServersOfSelectedKinds(t *testing.T) {
	airflowServer := airflowtest.New(t, 3)
	airflowServer.SetPools(airflowtest.Pool{Name: "etl", Slots: 7})
	nomadServer := startEmptyNomad(t)
	env := newAirflowEnvironment(airflowServer, "damper")
	env["NOMAD_ADDR"] = nomadServer.url
	target := New(nil, Options{ReadOnly: true, Getenv: env.getenv})

	document, err := target.Export(t.Context(), parseSelector(t, "pool/*"))
	requireNoError(t, err)
	if !strings.Contains(string(document), "etl: 7") {
		t.Errorf("export does not contain pool etl:\n%s", document)
	}
	if scopes := nomadServer.listScopes(); len(scopes) > 0 {
		t.Errorf("Nomad received requests with %+v", scopes)
	}
	_, err = target.Export(t.Context(), parseSelector(t, "program/*"))
	assertErrorContains(t, err, "no server to export from")
}

func TestIsSSHHostAllowed(t *testing.T) {
	for _, test := range []struct {
		globs    []string
		host     string
		expected bool
	}{
		{nil, "worker1", true},
		{[]string{"db*", "WORKER*"}, "Worker1", true},
		{[]string{"db*"}, "worker1", false},
		{[]string{"none"}, "none", false},
	} {
		t.Run(fmt.Sprint(test.globs, test.host), func(t *testing.T) {
			if actual := isSSHHostAllowed(test.globs, test.host); actual != test.expected {
				t.Errorf("isSSHHostAllowed = %v, expected %v", actual, test.expected)
			}
		})
	}
}
