package airflow_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

// backend is a fake or real Airflow, with direct access to the state that its API does not expose.
type backend struct {
	url   string
	major int
	// profile describes the release. On a real server, the tests therefore verify the profile.
	profile airflowtest.Profile

	getStoredValue   func(key string) string
	getStoredSecrets func(id string) (password, extra string)
	addConnection    func(id, extra string) // skips the client's validation
	addVariables     func(keys []string)    // each variable has the value "v"
	addDAGs          func()                 // adds the DAGs of testdata/dags.py, with contractRuns and contractTasks
}

// contractTests must pass on both the fake and the real servers. They share one server, run in
// order and use distinct object names. "audit log" pauses a DAG that "DAGs" creates.
var contractTests = []struct {
	name string
	run  func(*testing.T, backend)
}{
	{"version", testVersion},
	{"logins", testLogins},
	{"roles", testRoles},
	{"pools", testPools},
	{"default pool", testDefaultPool},
	{"variables", testVariables},
	{"variable values", testVariableValues},
	{"variable keys", testVariableKeys},
	{"many variables", testManyVariables},
	{"connections", testConnections},
	{"connection secrets", testConnectionSecrets},
	{"DAGs", testDAGs},
	{"secrets in the audit log", testSecretsInAuditLog},
	{"masking capabilities", testMaskingCapabilities},
	{"unreadable rows", testUnreadableRows},
	{"API edge cases", testAPIEdgeCases},
	{"audit log", testAuditLog},
	{"audit events", testAuditEvents},
	{"FAB", testFAB},
}

func runContractTests(t *testing.T, newBackend func(*testing.T) backend) {
	for _, test := range contractTests {
		t.Run(test.name, func(t *testing.T) { test.run(t, newBackend(t)) })
	}
}

func TestContractOnFakes(t *testing.T) {
	airflowtest.ForEachProfile(t, func(t *testing.T, server *airflowtest.Server) {
		runContractTests(t, func(*testing.T) backend { return newFakeBackend(server) })
	})
}

var (
	runStartTime = time.Date(2024, 3, 1, 12, 0, 0, 0, time.UTC)
	dagStartDate = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	dagEndDate   = time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)

	contractRuns = []airflowtest.Run{
		{DAG: "hourly", ID: "bad", State: "failed", Start: runStartTime, End: runStartTime.Add(2 * time.Hour)},
		{DAG: "hourly", ID: "good", State: "success", Start: runStartTime, End: runStartTime.Add(time.Hour)},
		{DAG: "hourly", ID: "busy", State: "running", Start: runStartTime},
	}
	contractTasks = []airflowtest.TaskInstance{
		{DAG: "hourly", Run: "bad", Task: "load", State: "failed", Try: 2, Start: runStartTime, End: runStartTime.Add(2 * time.Hour)},
		{DAG: "hourly", Run: "good", Task: "load", State: "success", Try: 1, Start: runStartTime, End: runStartTime.Add(time.Hour)},
		{DAG: "hourly", Run: "busy", Task: "load", State: "running", Try: 1, Start: runStartTime},
	}
)

func newFakeBackend(server *airflowtest.Server) backend {
	return backend{
		url: server.URL, major: server.Major, profile: server.Profile,
		addConnection: func(id, extra string) {
			server.SetConnections(airflowtest.Connection{ID: id, Type: "http", Extra: extra})
		},
		getStoredValue: func(key string) string {
			variable, _ := server.Variable(key)
			return variable.Value
		},
		getStoredSecrets: func(id string) (string, string) {
			connection, _ := server.Connection(id)
			return connection.Password, connection.Extra
		},
		addVariables: func(keys []string) { addVariables(server, keys) },
		addDAGs: func() {
			server.SetDAGs(
				airflowtest.DAG{
					ID: "hourly", Paused: true, Tags: []string{"team", "P1"}, Catchup: true, Schedule: "0 * * * *", NextRun: dagStartDate, End: dagEndDate,
					Tasks: []airflowtest.Task{{ID: "load", Pool: "busy"}, {ID: "check", Pool: "busy"}, {ID: "notify"}},
				},
				airflowtest.DAG{ID: "Hourly.2", Paused: true, Interval: 50 * time.Hour},
				airflowtest.DAG{ID: "removed", Paused: true, Stale: true},
			)
			server.SetRuns(contractRuns...)
			server.SetTaskInstances(contractTasks...)
			busyPool, _ := server.Pool("busy")
			busyPool.Running = 1
			server.SetPools(busyPool)
		},
	}
}

func addVariables(server *airflowtest.Server, keys []string) {
	server.SetVariables(mapSlice(keys, func(key string) airflowtest.Variable { return airflowtest.Variable{Key: key, Value: "v"} })...)
}

func (b backend) newClient(t *testing.T) *airflow.Client { return b.newClientAs(t, "damper", "damper") }

func (b backend) newClientAs(t *testing.T, username, password string) *airflow.Client {
	return newClient(t, airflow.Config{URL: b.url, Username: username, Password: newSecret(password)})
}

func testVersion(t *testing.T, target backend) {
	for _, suffix := range []string{"", "/", "/api/v1", "/api/v2/"} {
		version, err := newClient(t, airflow.Config{URL: target.url + suffix}).GetVersion(t.Context())
		requireNoError(t, err)
		assertEqual(t, "version at "+suffix, version.Text, target.profile.Version)
	}
	_, err := newClient(t, airflow.Config{URL: target.url + "/elsewhere"}).GetVersion(t.Context())
	assertError(t, err, airflow.ErrNotAirflow, "check the URL")
}

func testLogins(t *testing.T, target backend) {
	for expectedHint, client := range map[string]*airflow.Client{
		"check the username and password":     target.newClientAs(t, "damper", secretValue),
		"the token is invalid or has expired": newClient(t, airflow.Config{URL: target.url, Token: newSecret(secretValue)}),
		"no credentials are configured":       newClient(t, airflow.Config{URL: target.url}),
	} {
		_, err := client.ListPools(t.Context())
		assertError(t, err, airflow.ErrUnauthorized, expectedHint)
	}
}

func testRoles(t *testing.T, target backend) {
	viewer := target.newClientAs(t, "viewer", "viewer")
	ctx := t.Context()
	_, poolsErr := viewer.ListPools(ctx)
	_, dagsErr := viewer.ListDAGs(ctx)
	requireNoError(t, poolsErr, dagsErr)
	_, variablesErr := viewer.ListVariables(ctx)
	_, connectionsErr := viewer.ListConnections(ctx)
	for _, err := range append(viewer.CreatePools(ctx, []airflow.Pool{{Name: "role_a"}, {Name: "role_b"}}), variablesErr, connectionsErr) {
		assertError(t, err, airflow.ErrForbidden, "role")
	}

	operator := target.newClientAs(t, "op", "op")
	requireNoError(t, operator.CreatePools(ctx, []airflow.Pool{{Name: "role_a"}})...)
	requireNoError(t, operator.CreateVariables(ctx, []airflow.Variable{{Key: "role_a"}})...)
	requireNoError(t, operator.CreateConnections(ctx, []airflow.Connection{{ID: "role_a", Type: "http"}})...)
	requireNoError(t, slices.Concat(operator.DeletePools(ctx, []string{"role_a"}), operator.DeleteVariables(ctx, []string{"role_a"}), operator.DeleteConnections(ctx, []string{"role_a"}))...)
}

// runSingleAndBulk runs test with one object, which uses an individual request,
// and on Airflow 3 also with two objects, which use a bulk request.
func (b backend) runSingleAndBulk(t *testing.T, prefix string, test func(t *testing.T, names []string)) {
	t.Run("single", func(t *testing.T) { test(t, generateNames(prefix+"_single", 1)) })
	if b.major == 3 {
		t.Run("bulk", func(t *testing.T) { test(t, generateNames(prefix+"_bulk", 2)) })
	}
}

func generateNames(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s_%03d", prefix, i)
	}
	return names
}
