package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/store"
)

// buildObjectState converts a job to the planner's input. listErr is the error from listing its namespace.
func (h *Handler) buildObjectState(ctx context.Context, state *desired.State, j *job, listErr error) reconcile.ObjectState {
	object := reconcile.ObjectState{
		ID:               j.resourceID,
		Desired:          buildDeclaration(state, j.declared),
		Marker:           j.parseMarker(),
		PendingMarker:    j.parsePendingMarker(),
		NeedsHealthCheck: true,
	}
	j.readAt = state.Now
	object.Alias = j.key.selectAlias(object.ID, h.client.Namespace())
	err := cmp.Or(listErr, j.checkRecordReadable())
	if err == nil {
		err = h.verifyLiveJob(ctx, j)
	}
	object.Exists = j.live != nil
	object.Revision = j.modifyIndex()
	switch {
	case err != nil:
	case j.declared == nil:
		j.describeOrphan(&object)
	case j.declared.OnDemand:
		j.describeExternalJob(state, &object)
		object.Exists = true
		object.NeedsHealthCheck = false
	case j.declared.Definition == nil:
		j.describeExternalJob(state, &object)
		err = h.describeCountOnlyJob(ctx, state, j, &object)
	default:
		err = h.describeManagedJob(ctx, state, j, &object)
	}
	object.Err = flattenError(err)
	return object
}

// checkRecordReadable rejects a corrupt record. Treating it as absent could run a batch job twice.
func (j *job) checkRecordReadable() error {
	err := j.stored.Err
	if err == nil || errors.Is(err, store.ErrNewerFormat) {
		return err
	}
	return fmt.Errorf("%w; delete the record from Nomad's variables under damper/%s/ to adopt the job again", err, store.JobTable)
}

func buildDeclaration(state *desired.State, declaredJob *desired.Job) *reconcile.Declaration {
	if declaredJob == nil {
		return nil
	}
	declaration := reconcile.NewDeclaration(state, declaredJob.Origin, secret.Plain(formatCounts(declaredJob.Allocations)))
	for _, window := range declaredJob.During {
		declaration.Windows = append(declaration.Windows, window.String()+": "+formatCounts(window.Allocations))
	}
	if declaredJob.Definition == nil || declaredJob.OnDemand {
		declaration.Unmarked = true
		return declaration
	}
	// The order of the secrets is that of the keys in the configuration. Only format 1 markers depend on it.
	secrets := declaredJob.Definition.Secrets().Secrets()
	declaration.Spec = buildFingerprintInput(declaredJob, declaredJob.Definition.Digest(), slices.Compact(slices.Sorted(slices.Values(secrets))))
	declaration.LegacySpec = buildFingerprintInput(declaredJob, declaredJob.Definition.Digest(), secrets)
	return declaration
}

// buildFingerprintInput returns the Declaration.Spec of a job that has a spec.
func buildFingerprintInput(declaredJob *desired.Job, specDigest string, secretValues []string) []secret.Text {
	secrets := declaredJob.Definition.Secrets()
	outline := declaredJob.Definition.Outline
	// A rotated secret resubmits a failed service, but must not run a batch job again.
	if outline.Type == api.JobTypeService || outline.Type == api.JobTypeSystem || outline.HasChildJobs {
		secrets = secret.Derive(strings.Join(secretValues, "\x00"), secrets)
	}
	return []secret.Text{secret.Plain(formatCounts(declaredJob.Allocations)), secret.Plain(specDigest), secrets}
}

// describeOrphan fills in object for an undeclared job that has a record. The
// object exists as long as the record does, with or without a live job.
func (j *job) describeOrphan(object *reconcile.ObjectState) {
	object.Exists = true
	if !j.needsStop() {
		object.Effects = []string{"only the job's record remains to be deleted"}
		return
	}
	activeCount := 0
	for _, counts := range j.countAllocations() {
		activeCount += counts.active
	}
	object.Effects = []string{fmt.Sprintf("the job is stopped, not purged; allocations: %d stopped", activeCount)}
}

// needsStop reports whether pruning the record also stops the live job.
func (j *job) needsStop() bool { return j.isRecordedInstance() && !*j.live.Stop }

// describeExternalJob fills in object for a job that the controller does not register. A record from an earlier
// registration by the controller must be deleted, or removing the job from the configuration would stop it.
func (j *job) describeExternalJob(state *desired.State, object *reconcile.ObjectState) {
	object.Marker = nil
	if j.hasObsoleteRecord(state) {
		object.Repair = "damper no longer registers this job, and deletes its record"
	}
}

func (j *job) hasObsoleteRecord(state *desired.State) bool {
	marker := j.parseMarker()
	if marker == nil || marker.Owner != state.FullOwner() {
		return false
	}
	// One file may declare the counts of a job whose spec is in another file that this process did not load.
	return j.declared.OnDemand || desired.IsRemoved(state.NewUnloadedFileSearch(), j.markerID(), marker.File)
}
