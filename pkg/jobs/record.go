package jobs

import (
	"slices"
	"time"
)

const (
	recordFormat = 1

	// backoffResetInterval is the time without a forced reschedule after which RescheduleCount restarts.
	backoffResetInterval = time.Hour
)

// record is the last-applied state of a job, stored at damper/job/ID in the job's
// namespace. The JSON keys are a stored format. Indexes other than CreateIndex
// are values of Nomad's JobModifyIndex.
type record struct {
	// Marker is the ownership marker of the last applied declaration. A job without one is never stopped by a prune.
	Marker string  `json:"mark,omitempty"`
	Intent *intent `json:"intent,omitempty"`
	// DefaultNamespace is that of the process that wrote the record. A process that applies
	// the same configuration with another default namespace must not prune the job.
	DefaultNamespace string `json:"home,omitempty"`
	// CreateIndex distinguishes the job from a later job with the same ID.
	CreateIndex uint64 `json:"created,omitempty"`
	// SpecDigest covers the text of the jobspec, without counts and windows.
	SpecDigest string `json:"digest,omitempty"`
	// JobDigest covers the job that the jobspec evaluates to. If JobDigest is absent, the next Read of the applied
	// declaration adds it.
	JobDigest string `json:"job_digest,omitempty"`
	IsBatch   bool   `json:"ends,omitempty"`
	// SecretKeys lists the fields that hold or held secrets. They stay redacted after the configuration removes the secret.
	SecretKeys []string `json:"secret_keys,omitempty"`

	// SubmittedIndex is the index of the version that Marker describes.
	SubmittedIndex uint64 `json:"submitted,omitempty"`
	// PreviousSubmitTime is the SubmitTime of the version before SubmittedIndex.
	PreviousSubmitTime int64 `json:"previous,omitempty"`
	// Failure is how the submitted version failed. Nomad garbage-collects the failed deployment and allocations within
	// hours.
	Failure failure `json:"failure,omitempty"`

	// InSyncIndex is an index at which the job matched its spec with the counts in InSyncCounts.
	InSyncIndex  uint64 `json:"agreed,omitempty"`
	InSyncCounts string `json:"counts,omitempty"`

	// RescheduleCount is the number of consecutive forced reschedules.
	RescheduleCount  int       `json:"reschedules,omitempty"`
	LastRescheduleAt time.Time `json:"rescheduled,omitzero"`

	RevertedWrite revertedWrite `json:"reverted_write,omitzero"`
}

// revertedWrite is a write-ahead entry for the latest update of the version that Nomad reverted to.
type revertedWrite struct {
	Counts string `json:"counts"`
	// PreviousIndex and PreviousSubmitTime are those of the version that the update replaces.
	PreviousIndex      uint64 `json:"index"`
	PreviousSubmitTime int64  `json:"previous"`
}

// intent is a write-ahead entry for a registration. It does not prove that the job was
// registered: after a crash, the next pass determines the outcome from the live job.
type intent struct {
	Marker string `json:"mark"`
	// PreviousIndex and PreviousSubmitTime are those of the version that the registration replaces.
	PreviousIndex      uint64 `json:"index,omitempty"`
	PreviousSubmitTime int64  `json:"previous,omitempty"`
	// StartedAt is set only for a batch job, and is cleared if Nomad denies the registration.
	StartedAt time.Time `json:"at,omitzero"`
}

// refersTo reports whether a declaration was applied to the job that has createIndex.
func (r record) refersTo(createIndex uint64) bool {
	return r.Marker != "" && r.CreateIndex == createIndex
}

// withReschedule returns the record after a forced reschedule at now.
func (r record) withReschedule(now time.Time) record {
	if now.Sub(r.LastRescheduleAt) > backoffResetInterval {
		r.RescheduleCount = 0
	}
	r.RescheduleCount++
	r.LastRescheduleAt = now.UTC()
	return r
}

// mergeKeys returns the sorted union of two lists of secret keys.
func mergeKeys(first, second []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(first, second))))
}
