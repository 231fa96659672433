package jobs

import (
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// minGCRetention is how long Nomad is assumed to keep a finished job. Its job_gc_threshold is 4h by default.
const minGCRetention = time.Hour

// phase is the lifecycle state of a job that has a spec. It describes the last
// applied declaration; the planner decides what a changed declaration requires.
// It is derived on every Read and is not stored.
type phase string

const (
	// phaseUnmanaged: no declaration has been applied. The job may exist.
	phaseUnmanaged phase = "unmanaged"
	// phaseRegistering: a registration has started, and its outcome is not recorded.
	phaseRegistering phase = "registering"

	// phaseRollingOut: a long-running job does not have all its allocations healthy on the current version.
	phaseRollingOut phase = "rolling out"
	// phaseRunning: a long-running or parent job is healthy.
	phaseRunning phase = "running"
	// phaseStopped: a long-running or parent job is stopped or absent.
	phaseStopped phase = "stopped"

	// phaseBatchRunning: a batch job is submitted and has not finished.
	phaseBatchRunning phase = "batch running"
	// phaseBatchCompleted: a batch job has finished without a failure.
	phaseBatchCompleted phase = "batch completed"
	// phaseBatchCollected: a batch job was submitted, has no recorded failure, and no longer exists.
	phaseBatchCollected phase = "batch collected"

	// phaseFailed: the rollout or the batch run failed.
	phaseFailed phase = "failed"
	// phaseReverted: the rollout failed and Nomad restored an earlier version.
	phaseReverted phase = "reverted"
	// phaseUncertain: a batch job may have run, but neither the job nor a record of its submission exists.
	phaseUncertain phase = "uncertain"
	// phaseUnrecoverable: an allocation failed in a group that allows no rescheduling.
	phaseUnrecoverable phase = "unrecoverable"
	// phaseSecretRotated: the rollout failed and a secret has changed since, which permits a resubmission.
	phaseSecretRotated phase = "secret rotated"
)

// isTerminal reports whether the applied declaration is resubmitted only if it changes or --retry selects it.
func (p phase) isTerminal() bool {
	switch p {
	case phaseBatchRunning, phaseBatchCompleted, phaseBatchCollected, phaseFailed, phaseReverted, phaseUncertain, phaseUnrecoverable:
		return true
	default:
		return false
	}
}

// isFailure reports whether the applied declaration has failed.
func (p phase) isFailure() bool {
	switch p {
	case phaseFailed, phaseReverted, phaseUncertain, phaseUnrecoverable, phaseSecretRotated:
		return true
	default:
		return false
	}
}

// allowsReschedule reports whether missing allocations may be replaced. A failed
// version is not restarted, but the version that Nomad restored must keep running.
func (p phase) allowsReschedule() bool { return !p.isFailure() || p == phaseReverted }

// specStatus is the result of comparing the live job with the declared spec.
type specStatus int

const (
	specNotCompared specStatus = iota
	specMatches
	// specMatchesKnownFields: no field differs, but an unresolved secret could not be compared.
	specMatchesKnownFields
	specDiffers
	// specDiffersInSecret: at least one of the fields that differ holds a secret.
	specDiffersInSecret
)

// observation is the input of computeTransition that is not in the record.
type observation struct {
	exists      bool
	createIndex uint64
	modifyIndex uint64
	submitTime  int64
	isStopped   bool
	isDead      bool

	healthLevel reconcile.HealthLevel
	// liveFailure is how the live version failed.
	liveFailure failure
	// submittedRolloutFailure is how the deployment of record.SubmittedIndex failed.
	submittedRolloutFailure failure
	// isUnrecoverable is true if not even a forced reschedule would replace a failed allocation.
	isUnrecoverable bool

	spec specStatus
	// intentMatchesSpec is true if record.Intent is for the currently declared spec.
	intentMatchesSpec bool
}

// computeTransition returns a job's phase and the record to store. It is pure,
// and idempotent: applied to its own result, it returns the same phase and record.
func computeTransition(storedRecord record, jobObservation observation, now time.Time) (phase, record) {
	next := storedRecord
	detectedFailure := detectFailure(storedRecord, jobObservation)
	switch {
	case storedRecord.Intent != nil && jobObservation.wasRevertedSince(storedRecord.Intent.PreviousIndex, storedRecord.Intent.PreviousSubmitTime):
		next.Marker = storedRecord.Intent.Marker
		next.SpecDigest = ""
		next.JobDigest = ""
		next.CreateIndex = jobObservation.createIndex
		next.Failure = failureReverted
		next.Intent = nil
	case mayHaveRun(storedRecord.Intent, jobObservation, now):
		next.Marker = storedRecord.Intent.Marker
		next.SpecDigest = ""
		next.JobDigest = ""
		next.IsBatch = true
		next.Failure = failureUncertain
		next.Intent = nil
	case detectedFailure != "" && storedRecord.Failure != failureReverted:
		next.Failure = detectedFailure
	}

	hasRecovered := jobObservation.exists && jobObservation.spec == specMatches && jobObservation.healthLevel == reconcile.HealthOK
	if next.Failure != "" && !next.IsBatch && hasRecovered {
		next.Failure = ""
		next.SubmittedIndex = jobObservation.modifyIndex
		next.PreviousSubmitTime = 0
		next.RevertedWrite = revertedWrite{}
	}
	return selectPhase(next, jobObservation), next
}

// detectFailure returns the failure of the submitted version, if Nomad still shows it.
func detectFailure(storedRecord record, jobObservation observation) failure {
	switch {
	case !jobObservation.exists || !storedRecord.refersTo(jobObservation.createIndex):
		return ""
	case storedRecord.IsBatch:
		return jobObservation.liveFailure
	case jobObservation.wasRevertedSince(storedRecord.SubmittedIndex, storedRecord.PreviousSubmitTime):
		return failureReverted
	}
	return jobObservation.submittedRolloutFailure
}

// wasRevertedSince detects a revert even after its deployment is garbage-collected:
// the restored version has a higher index but keeps its original submit time.
func (o observation) wasRevertedSince(index uint64, previousSubmitTime int64) bool {
	return o.modifyIndex > index && o.submitTime <= previousSubmitTime
}

// mayHaveRun reports whether a batch job's intent is so old that the job's absence does not prove that it never ran.
func mayHaveRun(pendingIntent *intent, jobObservation observation, now time.Time) bool {
	if pendingIntent == nil || pendingIntent.StartedAt.IsZero() {
		return false
	}
	return !jobObservation.exists && jobObservation.intentMatchesSpec && now.Sub(pendingIntent.StartedAt) > minGCRetention
}

// selectPhase returns the first phase that applies to an up-to-date record.
func selectPhase(currentRecord record, jobObservation observation) phase {
	runsDeclaredSpec := jobObservation.spec == specMatches || jobObservation.spec == specMatchesKnownFields
	hasFailed := currentRecord.Failure != "" || runsDeclaredSpec && jobObservation.healthLevel == reconcile.HealthFailed
	switch {
	case currentRecord.Marker == "" && currentRecord.Intent == nil:
		return phaseUnmanaged
	case currentRecord.Marker == "":
		return phaseRegistering

	case hasFailed && !currentRecord.IsBatch && isSecretRotated(currentRecord, jobObservation):
		return phaseSecretRotated
	case hasFailed && jobObservation.isUnrecoverable:
		return phaseUnrecoverable
	case currentRecord.Failure == failureReverted:
		return phaseReverted
	case currentRecord.Failure == failureUncertain:
		return phaseUncertain
	case hasFailed:
		return phaseFailed

	// An intent does not make a submitted batch job eligible to run again.
	case currentRecord.IsBatch && !jobObservation.exists:
		return phaseBatchCollected
	case currentRecord.IsBatch && jobObservation.isDead:
		return phaseBatchCompleted
	case currentRecord.IsBatch:
		return phaseBatchRunning

	case currentRecord.Intent != nil:
		return phaseRegistering
	case !jobObservation.exists || jobObservation.isStopped:
		return phaseStopped
	case jobObservation.healthLevel != reconcile.HealthOK:
		return phaseRollingOut
	}
	return phaseRunning
}

// isSecretRotated reports whether a declared secret has changed. While the submitted
// version is live, no other client has written the job, so the difference is not drift.
func isSecretRotated(currentRecord record, jobObservation observation) bool {
	return jobObservation.spec == specDiffersInSecret && currentRecord.SubmittedIndex == jobObservation.modifyIndex
}
