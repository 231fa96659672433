package store_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/store"
)

type opaquePayload struct {
	Values map[string]string `json:"values"`
}

func readStoredText(t *testing.T, text string, format int) store.Record[opaquePayload] {
	t.Helper()
	memory := new(store.Memory)
	if _, err := memory.Swap(t.Context(), "test", store.Item{Key: "name", Text: text}); err != nil {
		t.Fatal(err)
	}
	record, err := store.NewTable[opaquePayload](memory, "test", format).Get(t.Context(), "name")
	if err != nil {
		t.Fatal(err)
	}
	return record
}

func encodeOpaquePayload(t *testing.T, format int) string {
	t.Helper()
	table := store.NewOpaqueTable[opaquePayload](new(store.Memory), "test", format)
	record, err := table.Swap(t.Context(), store.Record[opaquePayload]{Name: "name"}, opaquePayload{Values: map[string]string{"key": "value"}})
	if err != nil {
		t.Fatal(err)
	}
	return record.Text
}

func TestOpaqueRecordSurvivesMasking(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		// Airflow masks the passwords that it has loaded, wherever they occur.
		server.SetConnections(airflowtest.Connection{ID: "a", Type: "http", Password: "postgres"}, airflowtest.Connection{ID: "b", Type: "http", Password: "gzip:H4sI"})
		client := server.Client()
		if _, err := client.ListConnections(t.Context()); err != nil {
			t.Fatal(err)
		}
		table := store.NewOpaqueTable[opaquePayload](store.NewAirflow(client), "test", 1)
		if err := table.Put(t.Context(), "api_token", opaquePayload{Values: map[string]string{"password": "postgres_backup"}}); err != nil {
			t.Fatal(err)
		}
		record, err := table.Get(t.Context(), "api_token")
		if err != nil || record.Err != nil || record.Value.Values["password"] != "postgres_backup" {
			t.Errorf("record = %+v (error %v), expected the stored value", record, err)
		}
	})
}

func TestTableReadsBothEncodings(t *testing.T) {
	for name, text := range map[string]string{
		"opaque":                       encodeOpaquePayload(t, 1),
		"opaque and re-serialised":     strings.NewReplacer(`":`, `": `, ",", ", ").Replace(encodeOpaquePayload(t, 1)),
		"plain":                        `{"format": 1, "values": {"key": "value"}}`,
		"plain with the opaque prefix": `{"format": 1, "values": {"key": "value", "gzip:": "gzip:"}}`,
	} {
		if record := readStoredText(t, text, 1); record.Err != nil || record.Value.Values["key"] != "value" {
			t.Errorf("%s: record = %+v, expected the stored value", name, record)
		}
	}
}

func TestCorruptOpaqueRecordIsError(t *testing.T) {
	text := encodeOpaquePayload(t, 1)
	payloadIndex := strings.Index(text, "gzip:") + len("gzip:")
	for name, corruptText := range map[string]string{
		"masked":            "***",
		"masked payload":    text[:payloadIndex+20] + "***" + text[payloadIndex+23:],
		"changed payload":   text[:payloadIndex+20] + "AAAA" + text[payloadIndex+24:],
		"truncated payload": text[:payloadIndex+24] + `":0}`,
		"empty payload":     text[:payloadIndex] + `":0}`,
	} {
		if record := readStoredText(t, corruptText, 1); record.Err == nil {
			t.Errorf("%s: record = %+v, expected an error", name, record)
		}
	}
}

func TestOpaqueRecordOfNewerFormatIsError(t *testing.T) {
	if record := readStoredText(t, encodeOpaquePayload(t, 2), 1); !errors.Is(record.Err, store.ErrNewerFormat) {
		t.Errorf("error = %v, expected %v", record.Err, store.ErrNewerFormat)
	}
}
