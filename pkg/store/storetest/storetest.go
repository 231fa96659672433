// Package storetest has the contract tests that every store.Store passes.
package storetest

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/store"
)

type testRecord struct {
	Message string `json:"message"`
}

// RunContractTests tests the behaviour that all stores share. It deletes the records that it creates.
func RunContractTests(t *testing.T, records store.Store) {
	t.Run("any text is a name", func(t *testing.T) { testArbitraryNames(t, records) })
	t.Run("stored samples", func(t *testing.T) { testStoredSamples(t, records) })
}

func testArbitraryNames(t *testing.T, records store.Store) {
	ctx, table := t.Context(), store.NewTable[testRecord](records, "names", 1)
	longName := strings.Repeat("é", 300)
	names := []string{"", "..", "/lead", "a//b/", "a/../b", "dag/a.b c%?#", "line\nbreak", longName + "1", longName + "2", "pool/etl", "variable/api_token", "~2e"}
	slices.Sort(names)
	for _, name := range names {
		requireNoError(t, table.Put(ctx, name, testRecord{"first"}))
		requireNoError(t, table.Put(ctx, name, testRecord{name}))
	}
	pools, err := table.List(ctx, "pool/")
	requireNoError(t, err)
	if len(pools) != 1 {
		t.Errorf("prefix pool/ lists %v", pools)
	}
	allRecords, err := table.List(ctx, "")
	requireNoError(t, err)
	if len(allRecords) != len(names) {
		t.Fatalf("listed %d records, expected %d", len(allRecords), len(names))
	}
	for i, record := range allRecords {
		if record.Name != names[i] || record.Value.Message != names[i] || record.Err != nil {
			t.Errorf("record %q reads back as %+v", names[i], record)
		}
		requireNoError(t, table.Delete(ctx, record))
		requireNoError(t, table.Delete(ctx, record))
		deletedRecord, err := table.Get(ctx, record.Name)
		requireNoError(t, err)
		if deletedRecord.Exists() {
			t.Errorf("record %q exists after Delete", record.Name)
		}
	}
}

func testStoredSamples(t *testing.T, records store.Store) {
	ctx, table := t.Context(), store.NewTable[testRecord](records, "samples", 1)
	for key, text := range map[string]string{
		"a-current": `{"format":1,"message":"hello"}`,
		"b-typed":   `{"message": "hello"}`,
		"c-later":   `{"format":2,"message":["hello"]}`,
		"d-prose":   `back at noon`,
	} {
		revision, err := records.Swap(ctx, "samples", store.Item{Key: key, Text: text})
		requireNoError(t, err)
		defer func() { requireNoError(t, records.Delete(ctx, "samples", store.Item{Key: key, Revision: revision})) }()
	}
	allRecords, err := table.List(ctx, "")
	requireNoError(t, err)
	if len(allRecords) != 4 {
		t.Fatalf("listed %v", allRecords)
	}
	if allRecords[0].Value.Message != "hello" || allRecords[1].Value.Message != "hello" || allRecords[3].Err == nil || allRecords[3].Text != "back at noon" {
		t.Errorf("listed %+v", allRecords)
	}
	for _, err := range []error{allRecords[2].Err, table.Put(ctx, "c-later", testRecord{}), table.Delete(ctx, allRecords[2])} {
		if !errors.Is(err, store.ErrNewerFormat) {
			t.Errorf("a later format returned %v", err)
		}
	}
}

// RunCheckAndSetTests tests a store that can refuse a stale write.
func RunCheckAndSetTests(t *testing.T, records store.Store) {
	ctx, table := t.Context(), store.NewTable[testRecord](records, "swaps", 1)
	absentRecord := store.Record[testRecord]{Name: "a"}
	firstRecord, err := table.Swap(ctx, absentRecord, testRecord{"first"})
	requireNoError(t, err)
	_, err = table.Swap(ctx, absentRecord, testRecord{"first"}) // simulates a retry after a lost response
	requireNoError(t, err)
	secondRecord, err := table.Swap(ctx, firstRecord, testRecord{"second"})
	requireNoError(t, err)
	_, createErr := table.Swap(ctx, absentRecord, testRecord{"late"})
	_, updateErr := table.Swap(ctx, firstRecord, testRecord{"late"})
	for _, err := range []error{createErr, updateErr, table.Delete(ctx, firstRecord)} {
		if !errors.Is(err, store.ErrConflict) {
			t.Errorf("a stale write returned %v", err)
		}
	}
	requireNoError(t, table.Delete(ctx, secondRecord))
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
