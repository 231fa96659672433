package jobs

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"
)

func TestRecordFormat1RoundTrips(t *testing.T) {
	const stored = `{"mark":"applied","intent":{"mark":"pending","index":12,"previous":200,"at":"2030-01-01T00:00:00Z"},` +
		`"home":"analytics","created":10,"digest":"abc","ends":true,"secret_keys":["KEY"],"submitted":11,"previous":100,` +
		`"failure":"it failed","agreed":13,"counts":"web=2","reschedules":3,"rescheduled":"2030-01-01T00:00:00Z"}`
	timestamp := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	expected := record{
		Marker:             "applied",
		Intent:             &intent{Marker: "pending", PreviousIndex: 12, PreviousSubmitTime: 200, StartedAt: timestamp},
		DefaultNamespace:   "analytics",
		CreateIndex:        10,
		SpecDigest:         "abc",
		IsBatch:            true,
		SecretKeys:         []string{"KEY"},
		SubmittedIndex:     11,
		PreviousSubmitTime: 100,
		Failure:            failureBatchFailed,
		InSyncIndex:        13,
		InSyncCounts:       "web=2",
		RescheduleCount:    3,
		LastRescheduleAt:   timestamp,
	}
	var actual record
	requireNoError(t, json.Unmarshal([]byte(stored), &actual))
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("decoded record (-expected +actual):\n%s", diff)
	}
	recordJSON, err := json.Marshal(actual)
	requireNoError(t, err)
	assertEqual(t, "encoded record", string(recordJSON), stored)
}

func TestStoredFailureTextIsUnchanged(t *testing.T) {
	rolloutFailure := getRolloutFailure(&api.Deployment{Status: api.DeploymentStatusFailed, StatusDescription: "deadline"})
	for _, test := range []struct {
		failure         failure
		expectedStored  string
		expectedMessage string
	}{
		{failureReverted, "its rollout failed, and Nomad reverted it", "rollout failed and Nomad reverted the job"},
		{failureUncertain, "damper was cut off while registering it, and Nomad may since have run and collected it", "registration was interrupted"},
		{failureBatchFailed, "it failed", "batch job failed"},
		{failureBatchStopped, "it was stopped before it finished", "batch job was stopped before it finished"},
		{rolloutFailure, "its rollout failed (deadline)", "rollout failed (deadline)"},
		{"written by a later release", "written by a later release", "written by a later release"},
	} {
		assertEqual(t, "stored text", string(test.failure), test.expectedStored)
		assertContains(t, "message", test.failure.formatMessage(), test.expectedMessage)
	}
}

func TestRescheduleCountResetsAfterInterval(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	previousRecord := record{RescheduleCount: 4, LastRescheduleAt: now}
	assertEqual(t, "count at the end of the interval", previousRecord.withReschedule(now.Add(time.Hour)).RescheduleCount, 5)
	assertEqual(t, "count after the interval", previousRecord.withReschedule(now.Add(time.Hour+time.Second)).RescheduleCount, 1)
}
