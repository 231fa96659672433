package reconcile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// fakeServer is a minimal Reader and Writer of variables. It masks sensitive variables.
type fakeServer struct {
	t         *testing.T
	directory string
	env       map[string]string
	variables map[string]storedVariable
	paused    map[string]bool
	writes    []string
	records   map[RecordKey][]byte

	holds    []Hold
	holdsErr error

	holdReadCount, failingHoldRead int
	edits                          map[resource.ID]Edit
	failingVariable                string // the variable whose writes fail
	incomplete                     bool
	health                         Health
	afterRead                      func()
}

type storedVariable struct{ value, description string }

func newFakeServer(t *testing.T) *fakeServer {
	return &fakeServer{t: t, directory: t.TempDir(), env: map[string]string{}, variables: map[string]storedVariable{}, paused: map[string]bool{}, records: map[RecordKey][]byte{}}
}

func (server *fakeServer) loadState(config string) *desired.State {
	server.t.Helper()
	path := filepath.Join(server.directory, "main.yaml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		server.t.Fatal(err)
	}
	state, err := loader.Read(loader.Input{Paths: []string{path}, Getenv: func(name string) string { return server.env[name] }}).BuildState(loader.Selection{})
	if err != nil {
		server.t.Fatal(err)
	}
	return state
}

func (server *fakeServer) converge(dryRun bool, config string, options ...Options) *Report {
	server.t.Helper()
	server.writes = nil
	engine := &Engine{DryRun: dryRun, AuditLog: server, Handlers: []Handler{
		{Kind: resource.KindVariable, Reader: server, Writer: server, Holds: server, Records: server},
		{Kind: resource.KindDAG, Reader: fakeDAGs{server}, Writer: fakeDAGs{server}, Holds: server, Records: server},
	}}
	return engine.Converge(server.t.Context(), server.loadState(config), append(options, Options{})[0], 0)
}

func (server *fakeServer) dryRun(config string, options ...Options) *Report {
	server.t.Helper()
	return server.converge(true, config, options...)
}

// applyAndExpect checks the exact writes, none included.
func (server *fakeServer) applyAndExpect(config, writes string, options ...Options) *Report {
	server.t.Helper()
	report := server.converge(false, config, options...)
	if actual := strings.Join(server.writes, ", "); actual != writes {
		server.t.Fatalf("wrote %q, expected %q; %s", actual, writes, formatStates(report))
	}
	return report
}

func (server *fakeServer) editValue(name, value string) {
	server.variables[name] = storedVariable{value, server.variables[name].description}
}

func formatStates(report *Report) string {
	var parts []string
	for _, c := range report.Changes {
		parts = append(parts, strings.Join(strings.Fields(fmt.Sprint(c.ID.Name, " ", c.State, " ", c.Action, " ", c.Cause)), " "))
	}
	return strings.Join(parts, ", ")
}

func (server *fakeServer) expectStates(report *Report, expected string) {
	server.t.Helper()
	if actual := formatStates(report); actual != expected {
		server.t.Errorf("actual %q, expected %q", actual, expected)
	}
}

func (server *fakeServer) ListHolds(context.Context) ([]Hold, error) {
	server.holdReadCount++
	if server.holdReadCount == server.failingHoldRead {
		return nil, errors.New("transient error")
	}
	return server.holds, server.holdsErr
}

func (server *fakeServer) ListEdits(context.Context, *desired.State, []Change) (map[resource.ID]Edit, error) {
	return server.edits, nil
}

func (server *fakeServer) ApplyPending(context.Context, *desired.State) error { return nil }

func (*fakeServer) Server() resource.Server { return resource.ServerAirflow }

func (*fakeServer) Lock(ctx context.Context, _ RecordKey, _ func(string)) (context.Context, func(), error) {
	return ctx, func() {}, nil
}

func (*fakeServer) GetLegacyService(context.Context, RecordKey) (*LegacyService, error) {
	return nil, nil
}

func (server *fakeServer) GetRecord(_ context.Context, key RecordKey) (record ApplyRecord, err error) {
	if encoded := server.records[key]; encoded != nil {
		err = json.Unmarshal(encoded, &record)
	}
	return record, err
}

func (server *fakeServer) ListAll(context.Context) (map[RecordKey]ApplyRecord, error) {
	return nil, nil
}

func (server *fakeServer) ListRecords(context.Context, string) (map[string]ApplyRecord, error) {
	return nil, nil
}

func (server *fakeServer) UpdateRecord(ctx context.Context, key RecordKey, modify func(*ApplyRecord)) error {
	record, err := server.GetRecord(ctx, key)
	if err != nil {
		return err
	}
	modify(&record)
	server.records[key], err = json.Marshal(record)
	return err
}

func (server *fakeServer) Read(_ context.Context, state *desired.State, _ Scope) (Snapshot, error) {
	snapshot := Snapshot{Complete: !server.incomplete}
	names := slices.AppendSeq(slices.Collect(maps.Keys(server.variables)), maps.Keys(state.Variables))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		live, exists := server.variables[name]
		object := ObjectState{ID: resource.KindVariable.ID(name), Exists: exists, Health: server.health}
		object.Description, object.Marker = SplitMarker(object.ID, live.description)
		if exists && !secret.IsSensitiveName(name) {
			object.LiveValue = []secret.Text{secret.Plain(live.value)}
		}
		if v := state.Variables[name]; v != nil {
			object.Desired = NewDeclaration(state, v.Origin, v.Stored.Spec()...)
			object.Desired.Description = v.Description
			object.Fields = []Field{{Name: "value", Desired: &v.Stored.Text, Live: PlainValue(live.value), Hidden: secret.IsSensitiveName(name)}}
		}
		snapshot.Objects = append(snapshot.Objects, object)
	}
	if server.afterRead != nil {
		server.afterRead()
	}
	return snapshot, nil
}

func (server *fakeServer) Write(_ context.Context, state *desired.State, changes []Change) []error {
	errs := make([]error, len(changes))
	for i, c := range changes {
		switch name := c.ID.Name; {
		case name == server.failingVariable:
			errs[i] = errors.New("no: " + state.Variables[name].Stored.Text.Reveal())
			continue
		case c.Action == ActionDelete:
			delete(server.variables, name)
		case c.MetadataOnly:
			server.variables[name] = storedVariable{server.variables[name].value, c.Description}
		default:
			server.variables[name] = storedVariable{state.Variables[name].Stored.Text.Reveal(), c.Description}
		}
		server.writes = append(server.writes, string(c.Action)+" "+c.ID.Name)
	}
	return errs
}

type fakeDAGs struct{ *fakeServer }

func (server fakeDAGs) Read(_ context.Context, state *desired.State, _ Scope) (Snapshot, error) {
	snapshot := Snapshot{Complete: true}
	for id, rule := range state.DAGs {
		paused, exists := server.paused[id]
		object := ObjectState{ID: resource.KindDAG.ID(id), Desired: NewDeclaration(state, rule.Origin), Exists: exists, Unpause: !*rule.Paused}
		object.Desired.Unmarked = true
		object.Fields = []Field{{Name: "paused", Desired: PlainValue(fmt.Sprint(*rule.Paused)), Live: PlainValue(fmt.Sprint(paused))}}
		if !exists {
			object.WaitReason = "not parsed yet"
		}
		snapshot.Objects = append(snapshot.Objects, object)
	}
	return snapshot, nil
}

func (server fakeDAGs) Write(_ context.Context, _ *desired.State, changes []Change) []error {
	for _, c := range changes {
		server.paused[c.ID.Name] = !c.Unpause
		server.writes = append(server.writes, map[bool]string{true: "unpause ", false: "pause "}[c.Unpause]+c.ID.Name)
	}
	return make([]error, len(changes))
}

func withKey(key string) Options { return Options{FingerprintKey: FingerprintKey(secret.New(key))} }

func withForce(name string) Options {
	return Options{Force: resource.Selector{resource.KindVariable.ID(name)}}
}

func oneHourFromNow() time.Time { return time.Now().Add(time.Hour) }

func (*fakeServer) RefreezeDAGs(context.Context, []string) (map[string]Hold, error) { return nil, nil }
