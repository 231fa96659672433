package programs

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/supervisor"
)

// Records persist across upgrades, so these values must remain readable.
func TestLoadRecordReadsFormat1(t *testing.T) {
	for text, expectedHost := range map[string]string{
		`{"format":1,"owner":"team","hosts":["old"]}`:                        "",
		`{"format":1,"owner":"team","hosts":["old"],"placed":["old/other"]}`: "",
		`{"format":1,"owner":"team","hosts":["old"],"placed":["old/p"]}`:     "old",
	} {
		recordStore := new(store.Memory)
		state := loadState(t, "run", "")
		if _, err := recordStore.Swap(t.Context(), "programs", store.Item{Key: "of-team", Text: text}); err != nil {
			t.Fatal(err)
		}
		record, err := New(nil, recordStore).loadRecord(t.Context(), state)
		actualHost := record.Value.findUnreadPreviousHost(state, hostSet{localHostName: {}}, "p")
		if err != nil || len(record.Value.Hosts) != 1 || actualHost != expectedHost {
			t.Errorf("%s: record = %+v, %v; previous host = %q, expected %q", text, record.Value, err, actualHost, expectedHost)
		}
	}
}

func TestWriteRefusesMoveFromUnreadHost(t *testing.T) {
	state := loadState(t, "run", "")
	state.Supervisor.Directory = t.TempDir()
	state.Supervisor.Command = "false"
	handler := New(supervisor.Connect, new(store.Memory))
	if err := handler.newRecordTable().Put(t.Context(), "of-team", placementRecord{Hosts: []string{"old"}, Placements: []string{"old/p"}}); err != nil {
		t.Fatal(err)
	}
	move := reconcile.Change{ID: resource.KindProgram.ID("p"), Action: reconcile.ActionUpdate, Exists: true, Marker: &reconcile.Marker{}}
	expected := formatMoveConflict("old")
	if err := handler.Write(t.Context(), state, []reconcile.Change{move})[0]; err == nil || err.Error() != expected {
		t.Errorf("error = %v, expected %q", err, expected)
	}
}

func TestReadWritesNeitherRecordNorHost(t *testing.T) {
	state := loadState(t, "run", "")
	state.Supervisor.Directory = t.TempDir()
	state.Supervisor.Command = "false"
	handler := New(supervisor.Connect, new(store.Memory))
	// Write would normalize this record.
	originalRecord, err := handler.newRecordTable().Swap(t.Context(), store.Record[placementRecord]{Name: "of-team"}, placementRecord{Hosts: []string{"old", "old"}})
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := handler.Read(t.Context(), state, reconcile.NewScope(reconcile.AllObjects))
	if err != nil || len(snapshot.Objects) != 1 || snapshot.Objects[0].Err != nil {
		t.Fatalf("Read = %+v, %v; expected one readable object", snapshot, err)
	}
	if actual, err := handler.loadRecord(t.Context(), state); actual.Text != originalRecord.Text {
		t.Errorf("record = %s, %v; expected %s", actual.Text, err, originalRecord.Text)
	}
	if entries, _ := os.ReadDir(state.Supervisor.Directory); len(entries) > 0 {
		t.Errorf("Read created %v", entries)
	}
}

func TestRecordIsOpaqueAndAcceptsSuggestedReplacement(t *testing.T) {
	recordStore := new(store.Memory)
	handler := New(nil, recordStore)
	state := loadState(t, "run", "")
	record := store.Record[placementRecord]{Name: "of-team"}
	if err := handler.saveRecord(t.Context(), state, &record, []string{"postgres", "old"}, []string{"old/p"}); err != nil {
		t.Fatal(err)
	}
	var numbersByKey map[string]int
	if err := json.Unmarshal([]byte(record.Text), &numbersByKey); err != nil {
		t.Errorf("record %s has a value that Airflow could mask: %v", record.Text, err)
	}
	item, _ := recordStore.Get(t.Context(), store.ProgramsTable, record.Name)
	item.Text = record.Value.formatWithoutHost("old")
	if _, err := recordStore.Swap(t.Context(), store.ProgramsTable, item); err != nil {
		t.Fatal(err)
	}
	if actual, err := handler.loadRecord(t.Context(), state); err != nil || !slices.Equal(actual.Value.Hosts, []string{"postgres"}) {
		t.Errorf("hosts = %v, %v; expected only postgres", actual.Value.Hosts, err)
	}
}
