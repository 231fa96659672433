package applyrecord

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

var prodKey = reconcile.RecordKey{Owner: "data", Environment: "prod"}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s = %#v, expected %#v", name, actual, expected)
	}
}

func newStoreWithVariables(t *testing.T, valueByKey map[string]string) (*Store, *airflowtest.Server) {
	server := airflowtest.New(t, 3)
	for key, value := range valueByKey {
		server.SetVariables(airflowtest.Variable{Key: key, Value: value})
	}
	return NewAirflow(server.Client(), "test"), server
}

func TestRecordSurvivesMaskingInEachRelease(t *testing.T) {
	id := resource.KindConnection.ID("password")
	entry := reconcile.LastApplied{File: "secret.yaml", Secrets: reconcile.SecretOrder{Service: "0123"}}
	for _, profile := range airflowtest.Profiles() {
		t.Run(profile.Version, func(t *testing.T) {
			records := NewAirflow(airflowtest.NewWithProfile(t, profile).Client(), "test")
			requireNoError(t, records.UpdateRecord(t.Context(), prodKey, func(record *reconcile.ApplyRecord) { record.Set(id, &entry) }))
			record, err := records.GetRecord(t.Context(), prodKey)
			requireNoError(t, err)
			actual, _ := record.Find(id)
			assertEqual(t, "the entry", actual, entry)
		})
	}
}

func TestEachOwnerAndEnvironmentHasItsOwnRecord(t *testing.T) {
	records := NewNomad(&store.Memory{}, "test")
	keys := []reconcile.RecordKey{{}, {Environment: "prod"}, {Owner: "data"}, prodKey, {Owner: "data", Environment: "test"}, {Owner: "data/ml", Environment: "dev"}}
	for index, key := range keys {
		requireNoError(t, records.UpdateRecord(t.Context(), key, func(record *reconcile.ApplyRecord) { record.Generation += uint64(index) }))
	}
	byKey, err := records.ListAll(t.Context())
	requireNoError(t, err)
	assertEqual(t, "the record count", len(byKey), len(keys))
	for index, key := range keys {
		assertEqual(t, fmt.Sprint("the generation of ", key), byKey[key].Generation, uint64(index))
	}
	byEnvironment, err := records.ListRecords(t.Context(), "data")
	requireNoError(t, err)
	assertEqual(t, "the environments", strings.Join(slices.Sorted(maps.Keys(byEnvironment)), " "), "prod test")
}

func TestUnreadableRecordIsNotOverwritten(t *testing.T) {
	for name, test := range map[string]struct{ text, expectedMessage string }{
		"later format":    {`{"format": 2}`, store.ErrNewerFormat.Error()},
		"corrupt payload": {`{"format": 1, "gzip:AAAA": 0}`, "restore the record, or delete it"},
		"manual edit":     {`edited`, "restore the record, or delete it"},
	} {
		t.Run(name, func(t *testing.T) {
			records, server := newStoreWithVariables(t, map[string]string{"damper.apply.of/data/prod": test.text})
			_, getErr := records.GetRecord(t.Context(), prodKey)
			_, listErr := records.ListAll(t.Context())
			updateErr := records.UpdateRecord(t.Context(), prodKey, func(*reconcile.ApplyRecord) {})
			assertEqual(t, "the errors with the message", strings.Count(fmt.Sprint(errors.Join(getErr, listErr, updateErr)), test.expectedMessage), 3)
			assertEqual(t, "the write count", len(server.Writes()), 0)
		})
	}
}

const (
	legacyServiceKey  = "damper.service.data/prod"
	legacyServiceText = `{"format":1,"files":"own","since":"2026-05-01T12:00:00Z"}`
	legacyAppliedKey  = "damper.applied.data/prod/dag"
)

func formatLegacyWrite(digest, writtenAt string) string {
	return fmt.Sprintf(`{"format":1,"writes":{"nightly":{"files":%q,"at":%q}}}`, digest, writtenAt)
}

func TestGetLegacyServiceFindsNewerWrites(t *testing.T) {
	for name, test := range map[string]struct {
		key, text     string
		expectedCount int
	}{
		"later write of another configuration":   {legacyAppliedKey, formatLegacyWrite("other", "2026-05-01T12:00:01Z"), 1},
		"masked time":                            {legacyAppliedKey, formatLegacyWrite("other", "***"), 1},
		"earlier write of another configuration": {legacyAppliedKey, formatLegacyWrite("other", "2026-05-01T11:59:59Z"), 0},
		"later write of the same configuration":  {legacyAppliedKey, formatLegacyWrite("own", "2026-05-01T12:00:01Z"), 0},
		"another environment":                    {"damper.applied.data/production/dag", formatLegacyWrite("other", "2026-05-01T12:00:01Z"), 0},
		"corrupt record":                         {legacyAppliedKey, "edited", 0},
	} {
		t.Run(name, func(t *testing.T) {
			records, _ := newStoreWithVariables(t, map[string]string{legacyServiceKey: legacyServiceText, test.key: test.text})
			legacy, err := records.GetLegacyService(t.Context(), prodKey)
			requireNoError(t, err)
			assertEqual(t, "the digest", legacy.Digest, "own")
			assertEqual(t, "the number of newer writes", len(legacy.NewerWrites), test.expectedCount)
			assertEqual(t, "dag/nightly is newer", legacy.NewerWrites[resource.KindDAG.ID("nightly")], test.expectedCount == 1)
		})
	}
}

func TestLegacyRecordsAreDeletedOnceServiceIsRegistered(t *testing.T) {
	const otherOwnerKey = "damper.service.ml"
	records, server := newStoreWithVariables(t, map[string]string{
		legacyServiceKey: legacyServiceText, legacyAppliedKey: formatLegacyWrite("other", "***"), otherOwnerKey: legacyServiceText,
	})
	requireNoError(t, records.UpdateRecord(t.Context(), prodKey, func(record *reconcile.ApplyRecord) { record.Generation = 1 }))
	assertEqual(t, "the variable count after a one-shot apply", len(server.Variables()), 4)

	requireNoError(t, records.UpdateRecord(t.Context(), prodKey, func(record *reconcile.ApplyRecord) {
		record.Services = map[string]reconcile.ServiceRegistration{"": {Generation: 1}}
	}))
	var keys []string
	for _, variable := range server.Variables() {
		keys = append(keys, variable.Key)
	}
	assertEqual(t, "the variables", strings.Join(keys, " "), otherOwnerKey+" damper.apply.of/data/prod")
	legacy, err := records.GetLegacyService(t.Context(), prodKey)
	requireNoError(t, err)
	assertEqual(t, "the legacy service", legacy, nil)
}
