package jobs

import (
	"cmp"
	"context"
	"errors"

	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// declarationChange is how a declaration differs from the last applied one. Fingerprints cannot
// determine it: they cover the text of a jobspec, and only Nomad can evaluate that text.
type declarationChange int

const (
	// declarationUnchanged: the spec evaluates to the same job, although its text may differ.
	declarationUnchanged declarationChange = iota
	// declarationCountsChanged: only `allocations` or `during` differs.
	declarationCountsChanged
	// declarationSpecChanged: the job differs, or none was applied.
	declarationSpecChanged
)

// classifyDeclarationChange sets j.jobDigest unless the record already has the digest of the declared job.
func (h *Handler) classifyDeclarationChange(ctx context.Context, j *job, object *reconcile.ObjectState) (declarationChange, error) {
	appliedMarker := object.Marker
	hasSameFingerprint := appliedMarker != nil && appliedMarker.SpecFingerprint == object.Desired.SpecFingerprint()
	if !hasSameFingerprint || j.record.JobDigest == "" {
		if err := h.computeJobDigest(ctx, j); err != nil {
			return declarationSpecChanged, err
		}
	}
	switch {
	case hasSameFingerprint:
		return declarationUnchanged, nil
	case appliedMarker == nil || !j.hasAppliedSpec():
		return declarationSpecChanged, nil
	case appliedMarker.MatchesSpec(buildFingerprintInput(j.declared, j.record.SpecDigest, nil), object.Desired.Windows):
		return declarationUnchanged, nil
	}
	return declarationCountsChanged, nil
}

func (h *Handler) computeJobDigest(ctx context.Context, j *job) (err error) {
	if previousJob := h.getLastRead(j.resourceID); previousJob != nil && previousJob.declared == j.declared && previousJob.jobDigest != "" {
		j.jobDigest = previousJob.jobDigest
		return nil
	}
	spec := j.declared.Definition
	j.jobDigest, err = spec.ComputeJobDigest(ctx, h.client, j.key.namespace, j.key.id)
	// Nomad may have rejected a secret's placeholder. If the spec itself is invalid, planJob reports the error.
	if _, isRejected := errors.AsType[*nomad.ResponseError](err); isRejected {
		j.jobDigest = spec.Digest()
		return nil
	}
	return err
}

func (j *job) declaredJobDigest() string { return cmp.Or(j.jobDigest, j.record.JobDigest) }

// hasAppliedSpec reports whether the declared spec evaluates to the job that was last applied.
func (j *job) hasAppliedSpec() bool {
	return j.record.SpecDigest == j.declared.Definition.Digest() || j.record.JobDigest != "" && j.record.JobDigest == j.declaredJobDigest()
}

// addDigestsToRecord completes the record of the applied declaration. edits are the differences of the live job.
func (j *job) addDigestsToRecord(edits []edit) {
	j.record.SpecDigest = j.declared.Definition.Digest()
	j.record.JobDigest = j.jobDigest
	if j.comparison != nil {
		j.record.SecretKeys = mergeKeys(j.record.SecretKeys, j.comparison.draft.SecretKeys)
	}
	if len(edits) > 0 && j.record.InSyncIndex == j.modifyIndex() {
		j.record.InSyncIndex = 0
	}
}
