package jobs

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// describeManagedJob fills in object for a job that damper registers from a spec.
func (h *Handler) describeManagedJob(ctx context.Context, state *desired.State, j *job, object *reconcile.ObjectState) error {
	if err := h.fetchFeasibleNodeCounts(ctx, j); err != nil {
		return err
	}
	if err := h.fetchTaskStates(ctx, j); err != nil {
		return err
	}
	fingerprint := object.Desired.SpecFingerprint()
	healthAssessment := j.assessHealth()
	jobObservation := j.buildObservation(healthAssessment, fingerprint)

	// The first transition uses only the lists. Its record determines which further
	// reads are needed, and is stored even if one of those reads fails.
	j.applyTransition(jobObservation, state.Now, object)
	change, err := h.classifyDeclarationChange(ctx, j, object)
	if err != nil {
		return err
	}
	lacksJobDigest := change == declarationUnchanged && j.record.JobDigest == ""
	var edits []edit
	// A record without a JobDigest predates the comparison of the fields that Nomad's plan omits.
	if change != declarationUnchanged || j.needsPlan(state.Now) || lacksJobDigest && !j.record.IsBatch {
		if err := h.compareJob(ctx, state, j); err != nil {
			return err
		}
		edits = j.comparison.edits
		object.Effects = j.comparison.effects
		object.Warnings = j.comparison.warnings
	}
	jobDiagnosis, err := h.diagnoseJob(ctx, j, healthAssessment.health)
	if err != nil {
		return err
	}

	object.LiveIsLastApplied = j.isLiveLastApplied()
	if lacksJobDigest {
		j.addDigestsToRecord(edits)
	}
	jobObservation.spec = j.classifyEdits(edits)
	jobObservation.healthLevel = jobDiagnosis.health.Level
	jobObservation.isUnrecoverable = jobDiagnosis.isUnrecoverable
	current := j.applyTransition(jobObservation, state.Now, object)

	// New counts do not resubmit a spec whose rollout was reverted. The counts apply to the restored version.
	isReverted := j.record.Failure == failureReverted && j.isRecordedInstance()
	isApplied := change == declarationUnchanged || change == declarationCountsChanged && isReverted && !areCountEdits(edits)
	if isApplied {
		object.Marker.SpecFingerprint = fingerprint
	}
	object.Fields = j.convertEdits(edits)
	object.Warnings = slices.Concat(object.Warnings, j.listIgnoredCountWarnings())
	object.Terminal = current.isTerminal()
	object.Exists = object.Exists || object.Terminal
	object.Health = j.describeHealth(current, jobDiagnosis)
	object.Capacity.IsScaling = j.isScaling(j.declared.AllocationsAt(state.Now), jobDiagnosis)
	if isReverted && isApplied && !jobDiagnosis.isReplacingAllocations {
		j.revertedUpdate = j.planRevertedUpdate(jobObservation)
	}
	switch {
	case j.revertedUpdate != nil:
		object.Repair = j.revertedUpdate.description
	case jobDiagnosis.isStuck && current.allowsReschedule():
		object.Repair = joinReasons("reschedule the missing allocations", jobDiagnosis.taskFailure)
		object.RepairAttempts = j.record.RescheduleCount
		object.LastRepairAt = j.record.LastRescheduleAt
	}
	isResubmittable := !current.isFailure() || !isApplied
	if jobDiagnosis.isReplacingAllocations && len(edits) > 0 && isResubmittable {
		if j.supersedesRollout(edits, jobObservation) {
			object.Effects = append(slices.Clone(object.Effects), "replaces the rollout in progress")
		} else {
			object.WaitReason = "waiting for the rollout in progress: " + jobDiagnosis.health.Reason
		}
	}
	return nil
}

// buildObservation summarizes the listed state of the job. fingerprint is the fingerprint of the declared spec.
func (j *job) buildObservation(healthAssessment assessment, fingerprint string) observation {
	pendingMarker := j.parsePendingMarker()
	jobObservation := observation{intentMatchesSpec: pendingMarker != nil && pendingMarker.SpecFingerprint == fingerprint}
	if j.live == nil {
		return jobObservation
	}
	jobObservation.exists = true
	jobObservation.createIndex = *j.live.CreateIndex
	jobObservation.modifyIndex = *j.live.JobModifyIndex
	jobObservation.submitTime = *j.live.SubmitTime
	jobObservation.isStopped = *j.live.Stop
	jobObservation.isDead = j.stub.Status == jobStatusDead
	jobObservation.healthLevel = healthAssessment.health.Level
	jobObservation.liveFailure = healthAssessment.failure
	jobObservation.submittedRolloutFailure = getSubmissionFailure(j.findSubmittedDeployment())
	return jobObservation
}

// applyTransition advances the in-memory record. WriteRecords stores it.
func (j *job) applyTransition(jobObservation observation, now time.Time, object *reconcile.ObjectState) phase {
	current, next := computeTransition(j.record, jobObservation, now)
	j.record = next
	object.Marker = j.parseMarker()
	object.RecordOutdated = j.isRecordOutdated()
	return current
}

func (j *job) isRecordOutdated() bool { return !reflect.DeepEqual(j.record, j.stored.Value) }

// needsPlan reports whether the live job may differ from a declaration that is already applied.
// A spec with secrets is always planned, because the record does not show a rotation.
func (j *job) needsPlan(now time.Time) bool {
	if j.record.IsBatch {
		return false
	}
	return j.live == nil ||
		j.record.InSyncIndex != j.modifyIndex() ||
		j.record.InSyncCounts != formatCounts(j.declared.AllocationsAt(now)) ||
		j.specSecrets().IsSecret()
}

func (j *job) classifyEdits(edits []edit) specStatus {
	switch {
	case slices.ContainsFunc(edits, edit.isSecret):
		return specDiffersInSecret
	case len(edits) > 0:
		return specDiffers
	case j.specSecrets().IsUnresolved():
		return specMatchesKnownFields
	}
	return specMatches
}

// describeHealth returns the health to report in the current phase. It differs from
// the live job's health if the record holds an outcome that Nomad no longer shows.
func (j *job) describeHealth(current phase, jobDiagnosis diagnosis) reconcile.Health {
	health := jobDiagnosis.health
	switch {
	case current == phaseBatchCollected:
		health.Reason = "batch job has run and was garbage-collected by Nomad"
	case current == phaseUnrecoverable: // --retry would not recover the job
	case current.isFailure():
		if j.record.Failure != "" {
			health.Reason = joinReasons(j.record.Failure.formatMessage(), jobDiagnosis.taskFailure)
		}
		health.Level = reconcile.HealthFailed
		health.Reason = joinReasons(health.Reason, "not resubmitted until the spec changes, or with --once --retry "+j.resourceID.String())
	}
	return health
}

// supersedesRollout reports whether edits may interrupt a rollout. Only a new spec or
// a rotated secret may, because either can be the fix that the rollout needs.
func (j *job) supersedesRollout(edits []edit, jobObservation observation) bool {
	if j.record.Marker == "" || areCountEdits(edits) {
		return false
	}
	return isSecretRotated(j.record, jobObservation) || !j.hasAppliedSpec()
}

func areCountEdits(edits []edit) bool {
	return !slices.ContainsFunc(edits, func(e edit) bool { return e.countGroup == "" })
}

// joinReasons joins the non-empty reasons with semicolons.
func joinReasons(reasons ...string) string {
	return strings.Join(slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" }), "; ")
}
