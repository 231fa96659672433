package jobs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/nomad/nomadtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// The job under test, and the write requests for that job.
const (
	testNamespace = "analytics"
	testJobID     = "app"
	recordPath    = "damper/job/app"

	putRecordRequest    = "PUT /v1/var/" + recordPath
	deleteRecordRequest = "DELETE /v1/var/" + recordPath
	registerRequest     = "PUT /v1/jobs"
	stopRequest         = "DELETE /v1/job/app"
	scaleRequest        = "PUT /v1/job/app/scale"
	rescheduleRequest   = "PUT /v1/job/app/evaluate"
)

var (
	testResourceID = resource.KindJob.ID(testJobID)
	retryOptions   = reconcile.Options{Retry: resource.Selector{testResourceID}}
	// submissionWrites are the intent, the registration and the record of the submission.
	submissionWrites = []string{putRecordRequest, registerRequest, putRecordRequest}
)

// fixture runs a Handler against a fake Nomad.
type fixture struct {
	t       *testing.T
	server  *nomadtest.Server
	client  *nomad.Client
	handler *Handler
	state   *desired.State
}

func newFixture(t *testing.T) *fixture {
	server := nomadtest.NewServer(t)
	client, err := nomad.New(nomad.Config{Address: server.URL, Namespace: testNamespace})
	requireNoError(t, err)
	t.Cleanup(client.Close)
	return &fixture{t: t, server: server, client: client, handler: New(client)}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s = %v, expected %v", name, actual, expected)
	}
}

func assertContains(t *testing.T, name, actual, expected string) {
	t.Helper()
	if !strings.Contains(actual, expected) {
		t.Errorf("%s = %q, expected it to contain %q", name, actual, expected)
	}
}

// jobOptions are the variable parts of the job under test.
type jobOptions struct {
	isBatch            bool
	image              string
	count              int // 0 leaves the default of 1
	autoRevert         bool
	rescheduleAttempts int
}

func formatJob(options jobOptions) string {
	settings := fmt.Sprintf("update: {auto_revert: %t}", options.autoRevert)
	if options.isBatch {
		settings = "type: batch"
	}
	return fmt.Sprintf(`{spec: {%s, task_groups: [{name: web, count: %d, reschedule_policy: {attempts: %d, unlimited: false},
      tasks: [{name: server, driver: docker, config: {image: "app:%s"}}]}]}}`, settings, max(options.count, 1), options.rescheduleAttempts, options.image)
}

// declare loads a configuration in which the job under test is jobYAML, or is undeclared if jobYAML is "".
// A second job prevents the mass-delete guard from blocking a prune.
func (f *fixture) declare(jobYAML string) {
	f.t.Helper()
	text := "owner: team\nprune: true\njobs:\n  other: {allocations: {web: 1}}\n"
	if jobYAML != "" {
		text += "  " + testJobID + ": " + jobYAML + "\n"
	}
	input := loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader(text)}
	state, err := loader.Read(input).BuildState(loader.Selection{})
	requireNoError(f.t, err)
	f.state = state
}

// restartProcess discards the handler's cached state.
func (f *fixture) restartProcess() { f.handler = New(f.client) }

// converge runs the engine, asserts its write requests, and returns the change for the job under test.
func (f *fixture) converge(options reconcile.Options, expectedWrites ...string) reconcile.Change {
	f.t.Helper()
	engine := reconcile.Engine{Handlers: []reconcile.Handler{{Kind: resource.KindJob, Reader: f.handler, Writer: f.handler}}}
	return f.runEngine(&engine, options, expectedWrites)
}

func (f *fixture) apply(expectedWrites ...string) reconcile.Change {
	f.t.Helper()
	return f.converge(reconcile.Options{}, expectedWrites...)
}

// dryRun uses a client that is able to write, and asserts that the engine sends no write.
func (f *fixture) dryRun() reconcile.Change {
	f.t.Helper()
	engine := reconcile.Engine{Handlers: []reconcile.Handler{{Kind: resource.KindJob, Reader: f.handler}}, DryRun: true}
	return f.runEngine(&engine, reconcile.Options{}, nil)
}

func (f *fixture) runEngine(engine *reconcile.Engine, options reconcile.Options, expectedWrites []string) reconcile.Change {
	f.t.Helper()
	f.server.TakeRequests()
	report := engine.Converge(f.t.Context(), f.state, options, 0)
	if len(report.Errors) > 0 || len(report.Warnings) > 0 {
		f.t.Fatalf("report has errors %v and warnings %q", report.Errors, report.Warnings)
	}
	var change reconcile.Change
	if i := slices.IndexFunc(report.Changes, func(c reconcile.Change) bool { return c.ID == testResourceID }); i >= 0 {
		change = report.Changes[i]
	}
	f.requireWrites(expectedWrites, fmt.Sprintf("state %q, reason %q", change.State, change.Reason))
	return change
}

// readObject calls Read at time now, asserts that it sends no write, and returns the job under test.
func (f *fixture) readObject(now time.Time) reconcile.ObjectState {
	f.t.Helper()
	f.server.TakeRequests()
	snapshot, err := f.handler.Read(f.t.Context(), f.state.At(now), reconcile.NewScope(testResourceID))
	requireNoError(f.t, err)
	f.requireWrites(nil, "Read")
	if len(snapshot.Objects) != 1 {
		f.t.Fatalf("Read returned %d objects, expected 1", len(snapshot.Objects))
	}
	return snapshot.Objects[0]
}

func (f *fixture) requireWrites(expected []string, description string) {
	f.t.Helper()
	var actual []string
	for _, request := range f.server.TakeRequests() {
		if request.IsWrite() {
			actual = append(actual, request.String())
		}
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		f.t.Fatalf("%s: write requests (-expected +actual):\n%s", description, diff)
	}
}

// deploy declares and registers the job, and starts its allocations.
func (f *fixture) deploy(options jobOptions) {
	f.t.Helper()
	f.declare(formatJob(options))
	f.apply(submissionWrites...)
	f.startAllocations()
}

func (f *fixture) startAllocations() {
	f.t.Helper()
	f.server.StartAllocations(testNamespace, testJobID)
}

func (f *fixture) failAllocations() {
	f.t.Helper()
	f.server.FailAllocations(testNamespace, testJobID, 3, "no database\n")
}

// rejectWritesAfter rejects all but the next acceptedCount writes, which leaves Nomad in the state that a crash would.
func (f *fixture) rejectWritesAfter(acceptedCount int32) {
	var writeCount atomic.Int32
	f.server.SetInterceptor(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		request := nomadtest.Request{Method: r.Method, Path: r.URL.Path}
		if request.IsWrite() && writeCount.Add(1) > acceptedCount {
			http.Error(w, "injected fault", http.StatusBadRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (f *fixture) getJob() *api.Job {
	f.t.Helper()
	live, err := f.client.GetJob(f.t.Context(), testNamespace, testJobID)
	requireNoError(f.t, err)
	return live
}

// editJob registers a modified copy of the live job, as an operator would.
func (f *fixture) editJob(modify func(*api.Job)) {
	f.t.Helper()
	live := f.getJob()
	modify(live)
	_, err := f.client.RegisterJob(f.t.Context(), live, *live.JobModifyIndex, nil)
	requireNoError(f.t, err)
}

func (f *fixture) getRecordVariable() *api.Variable {
	f.t.Helper()
	variable, err := f.client.GetVariable(f.t.Context(), testNamespace, recordPath)
	requireNoError(f.t, err)
	return variable
}

func (f *fixture) getRecord() (storedRecord record) {
	f.t.Helper()
	requireNoError(f.t, json.Unmarshal([]byte(f.getRecordVariable().Items["record"]), &storedRecord))
	return storedRecord
}

func (f *fixture) setRecordText(text string) {
	f.t.Helper()
	_, err := f.client.CompareAndSwapVariable(f.t.Context(), testNamespace, recordPath, map[string]string{"record": text}, f.getRecordVariable().ModifyIndex)
	requireNoError(f.t, err)
}

func (f *fixture) editRecord(modify func(*record)) {
	f.t.Helper()
	storedRecord := f.getRecord()
	modify(&storedRecord)
	text, err := json.Marshal(storedRecord)
	requireNoError(f.t, err)
	f.setRecordText(string(text))
}

func (f *fixture) removeRecord() {
	f.t.Helper()
	requireNoError(f.t, f.client.DeleteVariable(f.t.Context(), testNamespace, recordPath, f.getRecordVariable().ModifyIndex))
}
