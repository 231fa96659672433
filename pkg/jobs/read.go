package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Read implements reconcile.Reader. It writes nothing: an observation that
// belongs in a record sets RecordOutdated, and WriteRecords stores it.
func (h *Handler) Read(ctx context.Context, state *desired.State, scope reconcile.Scope) (reconcile.Snapshot, error) {
	declaredByKey := map[jobKey]*desired.Job{}
	for _, declaredJob := range state.Jobs {
		key := h.resolveJobKey(declaredJob)
		if duplicate := declaredByKey[key]; duplicate != nil {
			return reconcile.Snapshot{}, fmt.Errorf("%s: jobs `%s` and `%s` are the same job", declaredJob.Pos, declaredJob.Name, duplicate.Name)
		}
		declaredByKey[key] = declaredJob
	}
	listings, err := h.listNamespaces(ctx, state, scope, declaredByKey)
	if err != nil {
		return reconcile.Snapshot{}, err
	}

	snapshot := reconcile.Snapshot{Complete: true}
	var jobs []*job
	listErrByNamespace := map[string]error{}
	for _, listing := range listings {
		jobs = slices.AppendSeq(jobs, maps.Values(listing.jobsByID))
		if listing.err != nil {
			listErrByNamespace[listing.namespace] = listing.err
			snapshot.Complete = false
			snapshot.Warnings = append(snapshot.Warnings, listing.err.Error())
		}
	}
	if len(listings) > 0 && len(listErrByNamespace) == len(listings) {
		return reconcile.Snapshot{}, listings[0].err
	}
	snapshot.Objects = make([]reconcile.ObjectState, len(jobs))
	runConcurrently(len(jobs), func(i int) {
		snapshot.Objects[i] = h.buildObjectState(ctx, state, jobs[i], listErrByNamespace[jobs[i].key.namespace])
	})

	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.lastRead, func(id resource.ID, _ *job) bool { return scope.Contains(id) })
	for i, j := range jobs {
		h.lastRead[j.resourceID] = j
		// An unreadable job may be the replacement for a job that would be pruned.
		snapshot.Complete = snapshot.Complete && snapshot.Objects[i].Err == nil
	}
	return snapshot, nil
}

// fetchJobIfChanged sets j.live, from the previous Read if the listed index is unchanged.
func (h *Handler) fetchJobIfChanged(ctx context.Context, j *job) {
	previousJob := h.getLastRead(j.resourceID)
	if previousJob != nil && previousJob.key == j.key && previousJob.modifyIndex() == j.stub.JobModifyIndex {
		j.live = previousJob.live
		return
	}
	h.fetchJob(ctx, j)
}

func (h *Handler) fetchJob(ctx context.Context, j *job) {
	j.live, j.fetchErr = h.client.GetJob(ctx, j.key.namespace, j.key.id)
	if j.fetchErr != nil {
		j.live = nil
	}
}

// verifyLiveJob ensures that the job is either absent, or fetched and at least as new as its record.
func (h *Handler) verifyLiveJob(ctx context.Context, j *job) error {
	if j.stub == nil {
		return h.verifyJobAbsent(ctx, j)
	}
	if j.declared == nil {
		h.fetchJobIfChanged(ctx, j)
	}
	// Another process has just submitted a version. The previous version's failure must not be attributed to it.
	if j.live != nil && j.record.SubmittedIndex > j.modifyIndex() {
		h.fetchJob(ctx, j)
	}
	if errors.Is(j.fetchErr, nomad.ErrNotFound) {
		j.stub = nil
		j.allocations = nil
		j.deployments = nil
		return nil
	}
	return j.fetchErr
}

// verifyJobAbsent reads by ID a recorded job that the list omits. If it were wrongly treated as absent,
// it would lose its record and keep running without an owner. The absence of a declared batch job is expected.
func (h *Handler) verifyJobAbsent(ctx context.Context, j *job) error {
	if j.record.Marker == "" || j.record.IsBatch && j.declared != nil {
		return nil
	}
	_, err := h.client.GetJob(ctx, j.key.namespace, j.key.id)
	switch {
	case err == nil:
		return fmt.Errorf("job %s exists, but is missing from Nomad's job list for namespace %s", j.key.id, j.key.namespace)
	case errors.Is(err, nomad.ErrNotFound):
		return nil
	}
	return err
}
