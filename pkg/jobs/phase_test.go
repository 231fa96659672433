package jobs

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

func TestComputeTransition(t *testing.T) {
	const rolloutFailure failure = rolloutFailurePrefix + "deadline)"
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

	// The job was created at index 10. damper submitted a version at index 20, to replace one with submit time 100.
	service := record{Marker: "applied", CreateIndex: 10, SubmittedIndex: 20, PreviousSubmitTime: 100}
	batch := service
	batch.IsBatch = true
	withFailure := func(base record, cause failure) record {
		base.Failure = cause
		return base
	}
	withIntent := func(base record, pendingIntent intent) record {
		pendingIntent.Marker = "pending"
		base.Intent = &pendingIntent
		return base
	}
	// These functions complete an observation with the identity of a version.
	withSubmittedVersion := func(jobObservation observation) observation {
		jobObservation.exists = true
		jobObservation.createIndex = 10
		jobObservation.modifyIndex = 20
		jobObservation.submitTime = 200
		return jobObservation
	}
	withExternalVersion := func(jobObservation observation) observation {
		jobObservation = withSubmittedVersion(jobObservation)
		jobObservation.modifyIndex = 30
		jobObservation.submitTime = 300
		return jobObservation
	}
	withRestoredVersion := func(jobObservation observation) observation {
		jobObservation = withExternalVersion(jobObservation)
		jobObservation.submitTime = 100
		return jobObservation
	}
	expiredIntent := intent{StartedAt: now.Add(-minGCRetention - time.Second)}

	for name, test := range map[string]struct {
		stored         record
		observed       observation
		expectedPhase  phase
		expectedRecord *record // nil if unchanged
	}{
		"no record and no job": {
			expectedPhase: phaseUnmanaged,
		},
		"failed job without a record": {
			observed:      withSubmittedVersion(observation{spec: specMatches, healthLevel: reconcile.HealthFailed, liveFailure: rolloutFailure}),
			expectedPhase: phaseUnmanaged,
		},
		"first registration is interrupted": {
			stored:        withIntent(record{}, intent{}),
			observed:      observation{intentMatchesSpec: true},
			expectedPhase: phaseRegistering,
		},
		"update is interrupted": {
			stored:        withIntent(service, intent{PreviousIndex: 20, PreviousSubmitTime: 200}),
			observed:      withExternalVersion(observation{spec: specMatches}),
			expectedPhase: phaseRegistering,
		},
		"interrupted update was reverted": {
			stored:         withIntent(service, intent{PreviousIndex: 20, PreviousSubmitTime: 200}),
			observed:       withRestoredVersion(observation{spec: specDiffers}),
			expectedPhase:  phaseReverted,
			expectedRecord: &record{Marker: "pending", CreateIndex: 10, SubmittedIndex: 20, PreviousSubmitTime: 100, Failure: failureReverted},
		},
		"batch intent within the retention": {
			stored:        withIntent(record{}, intent{StartedAt: now.Add(-minGCRetention)}),
			observed:      observation{intentMatchesSpec: true},
			expectedPhase: phaseRegistering,
		},
		"expired batch intent": {
			stored:         withIntent(record{}, expiredIntent),
			observed:       observation{intentMatchesSpec: true},
			expectedPhase:  phaseUncertain,
			expectedRecord: &record{Marker: "pending", IsBatch: true, Failure: failureUncertain},
		},
		"expired batch intent for another spec": {
			stored:        withIntent(record{}, expiredIntent),
			expectedPhase: phaseRegistering,
		},
		"expired batch intent and the job exists": {
			stored:        withIntent(record{}, expiredIntent),
			observed:      withSubmittedVersion(observation{intentMatchesSpec: true}),
			expectedPhase: phaseRegistering,
		},
		"rollout in progress": {
			stored:        service,
			observed:      withSubmittedVersion(observation{spec: specMatches, healthLevel: reconcile.HealthProgressing}),
			expectedPhase: phaseRollingOut,
		},
		"healthy service": {
			stored:        service,
			observed:      withSubmittedVersion(observation{spec: specMatches}),
			expectedPhase: phaseRunning,
		},
		"stopped service": {
			stored:        service,
			observed:      withExternalVersion(observation{spec: specDiffers, isStopped: true}),
			expectedPhase: phaseStopped,
		},
		"purged service": {
			stored:        service,
			observed:      observation{spec: specDiffers},
			expectedPhase: phaseStopped,
		},
		"rollout fails": {
			stored:         service,
			observed:       withSubmittedVersion(observation{healthLevel: reconcile.HealthFailed, submittedRolloutFailure: rolloutFailure}),
			expectedPhase:  phaseFailed,
			expectedRecord: new(withFailure(service, rolloutFailure)),
		},
		"failure outlives the job": {
			stored:        withFailure(service, rolloutFailure),
			observed:      observation{spec: specDiffers},
			expectedPhase: phaseFailed,
		},
		"external version of the same spec fails": {
			stored:        service,
			observed:      withExternalVersion(observation{spec: specMatches, healthLevel: reconcile.HealthFailed, liveFailure: rolloutFailure}),
			expectedPhase: phaseFailed,
		},
		"external version of another spec fails": {
			stored:        service,
			observed:      withExternalVersion(observation{spec: specDiffers, healthLevel: reconcile.HealthFailed, liveFailure: rolloutFailure}),
			expectedPhase: phaseRollingOut,
		},
		"later job with the same ID is not a revert": {
			stored:        service,
			observed:      observation{exists: true, createIndex: 30, modifyIndex: 30, submitTime: 100, spec: specDiffers},
			expectedPhase: phaseRunning,
		},
		"revert replaces the rollout failure": {
			stored:         withFailure(service, rolloutFailure),
			observed:       withRestoredVersion(observation{spec: specDiffers}),
			expectedPhase:  phaseReverted,
			expectedRecord: new(withFailure(service, failureReverted)),
		},
		"revert outlives an external edit": {
			stored:        withFailure(service, failureReverted),
			observed:      withExternalVersion(observation{spec: specDiffers, submittedRolloutFailure: rolloutFailure}),
			expectedPhase: phaseReverted,
		},
		"failed spec recovers": {
			stored:         withFailure(service, rolloutFailure),
			observed:       withExternalVersion(observation{spec: specMatches, submittedRolloutFailure: rolloutFailure}),
			expectedPhase:  phaseRunning,
			expectedRecord: &record{Marker: "applied", CreateIndex: 10, SubmittedIndex: 30},
		},
		"no recovery without a comparison": {
			stored:        withFailure(service, rolloutFailure),
			observed:      withExternalVersion(observation{}),
			expectedPhase: phaseFailed,
		},
		"no recovery with an unresolved secret": {
			stored:        withFailure(service, rolloutFailure),
			observed:      withExternalVersion(observation{spec: specMatchesKnownFields}),
			expectedPhase: phaseFailed,
		},
		"secret rotated after a failure": {
			stored:        withFailure(service, rolloutFailure),
			observed:      withSubmittedVersion(observation{spec: specDiffersInSecret}),
			expectedPhase: phaseSecretRotated,
		},
		"secret differs after an external edit": {
			stored:        withFailure(service, rolloutFailure),
			observed:      withExternalVersion(observation{spec: specDiffersInSecret}),
			expectedPhase: phaseFailed,
		},
		"rescheduling is disabled": {
			stored:        service,
			observed:      withSubmittedVersion(observation{spec: specMatches, healthLevel: reconcile.HealthFailed, isUnrecoverable: true}),
			expectedPhase: phaseUnrecoverable,
		},
		"batch job runs": {
			stored:        batch,
			observed:      withSubmittedVersion(observation{spec: specMatches}),
			expectedPhase: phaseBatchRunning,
		},
		"batch job completes": {
			stored:        batch,
			observed:      withSubmittedVersion(observation{spec: specMatches, isDead: true}),
			expectedPhase: phaseBatchCompleted,
		},
		"batch job is garbage-collected": {
			stored:        batch,
			expectedPhase: phaseBatchCollected,
		},
		"batch retry is interrupted": {
			stored:        withIntent(batch, intent{StartedAt: now}),
			observed:      observation{intentMatchesSpec: true},
			expectedPhase: phaseBatchCollected,
		},
		"batch job fails": {
			stored:         batch,
			observed:       withSubmittedVersion(observation{isDead: true, healthLevel: reconcile.HealthFailed, liveFailure: failureBatchFailed}),
			expectedPhase:  phaseFailed,
			expectedRecord: new(withFailure(batch, failureBatchFailed)),
		},
		"failed batch job never recovers": {
			stored:        withFailure(batch, failureBatchFailed),
			observed:      withSubmittedVersion(observation{spec: specMatches}),
			expectedPhase: phaseFailed,
		},
		"failed batch job ignores a rotated secret": {
			stored:        withFailure(batch, failureBatchFailed),
			observed:      withSubmittedVersion(observation{spec: specDiffersInSecret}),
			expectedPhase: phaseFailed,
		},
	} {
		t.Run(name, func(t *testing.T) {
			expectedRecord := test.stored
			if test.expectedRecord != nil {
				expectedRecord = *test.expectedRecord
			}
			// The second input verifies that the transition is idempotent.
			for _, input := range []record{test.stored, expectedRecord} {
				actualPhase, actualRecord := computeTransition(input, test.observed, now)
				assertEqual(t, "phase", actualPhase, test.expectedPhase)
				if diff := cmp.Diff(expectedRecord, actualRecord); diff != "" {
					t.Errorf("record (-expected +actual):\n%s", diff)
				}
			}
		})
	}
}
