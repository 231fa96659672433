package jobs

import (
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/store"
)

// jobStatusDead is Nomad's status of a job that has no running allocation and no pending evaluation.
const jobStatusDead = "dead"

// The states of a task that has not ended.
const (
	taskStatePending = "pending"
	taskStateRunning = "running"
)

// jobKey identifies a job in Nomad.
type jobKey struct {
	namespace string
	id        string
}

// job holds the declaration, the record and the live state of one job.
type job struct {
	key        jobKey
	resourceID resource.ID
	declared   *desired.Job // nil for an undeclared job that has a record

	// readAt is the time at which the read of the live state began.
	readAt time.Time

	// stored is the record as Nomad holds it, with its revision.
	stored store.Record[record]
	// record is stored.Value after the transitions of this Read.
	record record

	// These four fields are nil if the job does not exist.
	stub        *api.JobListStub
	live        *api.Job
	allocations []*api.AllocationListStub
	deployments []*api.Deployment // newest first

	// feasibleNodeCounts has, for each group of a system job, the number of nodes that have or could get an allocation.
	feasibleNodeCounts map[string]int

	fetchErr       error           // the error from reading a listed job
	jobDigest      string          // the digest of the declared job; "" if the record has that digest
	comparison     *comparison     // nil if the job was not planned
	revertedUpdate *revertedUpdate // nil unless the job was reverted and needs a write
}

// modifyIndex returns the job's check-and-set token, or zero if the job does not exist.
func (j *job) modifyIndex() uint64 {
	if j.live == nil {
		return 0
	}
	return *j.live.JobModifyIndex
}

// isRecordedInstance reports whether the record refers to the live job, not to an earlier job with the same ID.
func (j *job) isRecordedInstance() bool {
	return j.live != nil && j.record.refersTo(*j.live.CreateIndex)
}

// isRegisteredExternally reports whether a declared job is on-demand or count-only.
func (j *job) isRegisteredExternally() bool {
	return j.declared.OnDemand || j.declared.Definition == nil
}

func (j *job) isSystemJob() bool {
	return *j.live.Type == api.JobTypeSystem || *j.live.Type == api.JobTypeSysbatch
}

// isLiveLastApplied reports whether the live version is the one that matched the last applied declaration.
func (j *job) isLiveLastApplied() bool {
	return j.isRecordedInstance() && j.record.InSyncIndex == j.modifyIndex()
}

func (j *job) specSecrets() secret.Text {
	if j.declared.Definition == nil {
		return secret.Text{}
	}
	return j.declared.Definition.Secrets()
}

// markerID returns the ID that markers are bound to. It omits the namespace,
// because the configuration may name the same job as ID or as namespace/ID.
func (j *job) markerID() resource.ID { return resource.KindJob.ID(j.key.id) }

func (j *job) formatMarker(marker reconcile.Marker) string {
	marker.HasUnmaskedSecret = false // record.SecretKeys tracks secrecy for each field
	return marker.Format(j.markerID())
}

// parseMarker returns the last applied marker. During the first registration
// it returns the pending marker without its fingerprint: the job has an owner,
// but no spec is known to be applied.
func (j *job) parseMarker() *reconcile.Marker {
	if j.record.Marker != "" || j.record.Intent == nil {
		_, marker := reconcile.SplitMarker(j.markerID(), j.record.Marker)
		return marker
	}
	pendingMarker := j.parsePendingMarker()
	if pendingMarker != nil {
		pendingMarker.SpecFingerprint = ""
	}
	return pendingMarker
}

func (j *job) parsePendingMarker() *reconcile.Marker {
	if j.record.Intent == nil {
		return nil
	}
	_, pendingMarker := reconcile.SplitMarker(j.markerID(), j.record.Intent.Marker)
	return pendingMarker
}

// isParentJob reports whether spec is periodic or parameterized, so that only its child jobs have allocations.
func isParentJob(spec *api.Job) bool { return spec.Periodic != nil || spec.ParameterizedJob != nil }

// isBatchJob reports whether spec runs to completion, so that a new version runs it again.
func isBatchJob(spec *api.Job) bool {
	return spec.Type != nil && (*spec.Type == api.JobTypeBatch || *spec.Type == api.JobTypeSysbatch) && !isParentJob(spec)
}

// getGroupCount returns the group's count, with Nomad's defaults applied.
func getGroupCount(group *api.TaskGroup) int {
	switch {
	case group.Count != nil:
		return *group.Count
	case group.Scaling != nil && group.Scaling.Min != nil:
		return int(*group.Scaling.Min)
	}
	return 1
}
