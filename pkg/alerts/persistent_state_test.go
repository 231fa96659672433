package alerts

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/store"
)

// Records persist across upgrades, so every later release must read this text.
func TestFormat1StateRoundTrips(t *testing.T) {
	const (
		cursor = `{"start":"2026-03-01T00:00:00Z","at":"2026-03-02T06:05:00Z"}`
		event  = `"id":"a","key":"damper-k","event":"task_failed","status":"firing","time":"2026-03-02T06:04:11Z","owner":"data",` +
			`"priority":"P1","dag_id":"etl","run_id":"r1","task_id":"load","try_number":2,"summary":"failed","test":true`
		stored = `{"runs":` + cursor + `,"tasks":` + cursor + `,"seen":{"a":1772431451},` +
			`"open":{"subject":{` + event + `,"told":["team"]}},"queues":{"team":[{` + event + `,"since":"2026-03-02T06:04:12Z"}]}}`
	)
	var gzipBuffer bytes.Buffer
	writer := gzip.NewWriter(&gzipBuffer)
	_, _ = writer.Write([]byte(stored))
	_ = writer.Close()
	recordStore := new(store.Memory)
	text := `{"format":1,"packed":"` + base64.StdEncoding.EncodeToString(gzipBuffer.Bytes()) + `"}`
	if _, err := recordStore.Swap(t.Context(), store.AlertsTable, store.Item{Key: "data", Text: text}); err != nil {
		t.Fatal(err)
	}
	record, _ := store.NewOpaqueTable[stateRecord](recordStore, store.AlertsTable, stateFormat).Get(t.Context(), "data")
	state, err := decodeState(record.Value)
	if err != nil {
		t.Fatal(err)
	}
	decodedState, err := decodeState(stateRecord{State: encodeState(state.Clone())})
	if err != nil {
		t.Fatal(err)
	}
	if actual, err := json.Marshal(decodedState); err != nil || string(actual) != stored {
		t.Errorf("state is encoded as\n%s (error %v)\nexpected\n%s", actual, err, stored)
	}
}

// Receivers and the stored state deduplicate by the key and the ID, so an upgrade must not change them.
func TestEventKeyAndIDAreStable(t *testing.T) {
	const (
		expectedKey = "damper-3997ae60962d0aaf"
		expectedID  = "71be745db2c9f7f2"
	)
	endTime := time.Date(2026, 3, 2, 6, 4, 11, 520_000_000, time.UTC)
	event := model.Event{Type: desired.RunFailed, DAG: "etl", Run: "r1"}.WithIdentity("data", model.FormatOccurrence(endTime))
	if event.Key != expectedKey || event.ID != expectedID {
		t.Errorf("key is %s and ID is %s, expected %s and %s", event.Key, event.ID, expectedKey, expectedID)
	}
}
