package workloads

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

func TestPublisherHandlesUpdatesConflictsDriftAndNewerFormats(t *testing.T) {
	recordStore := new(store.Memory)
	id := resource.KindProgram.ID("p")
	publisher := &Publisher{Stores: map[resource.Kind]store.Store{resource.KindProgram: recordStore}}
	engine := &reconcile.Engine{Handlers: []reconcile.Handler{{Kind: resource.KindWorkload, Reader: publisher, Writer: publisher}}}
	assertApply := func(owner, command string, expectedState reconcile.State, expectedCause reconcile.Cause) {
		t.Helper()
		yaml := "owner: " + owner + "\nprograms: {p: {on_demand: true, command: " + command + "}}"
		state, err := loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader(yaml)}).BuildState(loader.Selection{})
		if err != nil {
			t.Fatal(err)
		}
		change := engine.Converge(t.Context(), state, reconcile.Options{}, 0).Changes[0]
		if change.State != expectedState || change.Cause != expectedCause {
			t.Fatalf("change = %+v, expected state %s and cause %q", change, expectedState, expectedCause)
		}
	}
	assertPublished := func(expectedCommand string) {
		t.Helper()
		if workload, err := LookupDefinition(t.Context(), recordStore, id, "team", reference.Sources{}); err != nil || workload.Program.Command[2].Reveal() != expectedCommand {
			t.Fatalf("Lookup = %+v, %v; expected command %s", workload, err, expectedCommand)
		}
	}

	assertApply("team", "first", reconcile.StateInSync, "")
	assertApply("team", "second", reconcile.StateInSync, reconcile.CauseConfig)
	assertApply("other", "third", reconcile.StateConflict, "")
	assertPublished("second")

	editedRecord, _ := newDefinitionTable(recordStore).Get(t.Context(), formatRecordName(id))
	editedRecord.Value.Definition = strings.Replace(editedRecord.Value.Definition, "second", "edited", 1)
	_ = newDefinitionTable(recordStore).Put(t.Context(), editedRecord.Name, editedRecord.Value)
	assertApply("team", "second", reconcile.StateInSync, reconcile.CauseDrift)
	assertPublished("second")

	_ = store.NewTable[definitionRecord](recordStore, store.WorkloadTable, definitionFormat+1).Put(t.Context(), editedRecord.Name, editedRecord.Value)
	assertApply("team", "second", reconcile.StateFailed, "")
	if _, err := LookupDefinition(t.Context(), recordStore, id, "", reference.Sources{}); !errors.Is(err, store.ErrNewerFormat) {
		t.Errorf("Lookup of a later format: error = %v, expected ErrNewerFormat", err)
	}
}

// barrierStore blocks List until the expected number of calls have started. An additional call panics.
type barrierStore struct {
	store.Memory
	barrier *sync.WaitGroup
}

func (s *barrierStore) List(ctx context.Context, table string) ([]store.Item, error) {
	s.barrier.Done()
	s.barrier.Wait()
	return s.Memory.List(ctx, table)
}

func TestReadListsEachStoreOnceAndConcurrently(t *testing.T) {
	for _, storeCount := range []int{1, 2} {
		synctest.Test(t, func(t *testing.T) {
			var barrier sync.WaitGroup
			barrier.Add(storeCount)
			stores := []*barrierStore{{barrier: &barrier}, {barrier: &barrier}}
			id := resource.KindJob.ID("report")
			if err := newDefinitionTable(stores[0]).Put(t.Context(), formatRecordName(id), definitionRecord{ID: id}); err != nil {
				t.Fatal(err)
			}
			publisher := &Publisher{Stores: map[resource.Kind]store.Store{resource.KindJob: stores[0], resource.KindProgram: stores[storeCount-1]}}
			snapshot, err := publisher.Read(t.Context(), &desired.State{}, nil)
			if err != nil || len(snapshot.Objects) != 1 || snapshot.Objects[0].ID != newDefinitionID(id) {
				t.Errorf("with %d stores, Read = %+v, %v; expected only %s", storeCount, snapshot, err, newDefinitionID(id))
			}
		})
	}
}

func TestLookupDefinitionReadsFormat1(t *testing.T) {
	recordStore := new(store.Memory)
	id := resource.KindProgram.ID("p")
	marker := reconcile.Marker{Version: 1, Owner: "team"}
	text := `{"format":1,"id":"program/p","mark":"` + marker.Format(newDefinitionID(id)) + `","definition":` + strconv.Quote(publishProgram(t, new(store.Memory), "old").Value.Definition) + `}`
	if _, err := recordStore.Swap(t.Context(), store.WorkloadTable, store.Item{Key: "program/p", Text: text}); err != nil {
		t.Fatal(err)
	}
	if workload, err := LookupDefinition(t.Context(), recordStore, id, "team", reference.Sources{}); err != nil || workload.Program.Command[2].Reveal() != "old" {
		t.Errorf("LookupDefinition = %+v, %v; expected the command old", workload, err)
	}
}

func TestLargestDefinitionFitsNomadVariableAndHasNoMaskableValue(t *testing.T) {
	const maxNomadVariableBytes = 64 << 10
	randomBytes := make([]byte, (maxDefinitionBytes-200)/4*3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(randomBytes)
	record := publishProgram(t, new(store.Memory), base64.StdEncoding.EncodeToString(randomBytes))
	var numbersByKey map[string]int
	if err := json.Unmarshal([]byte(record.Text), &numbersByKey); err != nil || len(record.Text) > maxNomadVariableBytes-1024 {
		t.Errorf("record has %d bytes (error %v), expected only numeric values within Nomad's limit", len(record.Text), err)
	}
}

// publishProgram publishes the on-demand program "p", and returns its record.
func publishProgram(t *testing.T, recordStore store.Store, command string) store.Record[definitionRecord] {
	t.Helper()
	yaml := "owner: team\nprograms: {p: {on_demand: true, command: '" + command + "'}}"
	state, err := loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader(yaml)}).BuildState(loader.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	publisher := &Publisher{Stores: map[resource.Kind]store.Store{resource.KindProgram: recordStore}}
	engine := &reconcile.Engine{Handlers: []reconcile.Handler{{Kind: resource.KindWorkload, Reader: publisher, Writer: publisher}}}
	if report := engine.Converge(t.Context(), state, reconcile.Options{}, 0); report.HasFailures() {
		t.Fatalf("publish program/p: %s", report.Changes[0].Reason)
	}
	record, _ := newDefinitionTable(recordStore).Get(t.Context(), "program/p")
	return record
}
