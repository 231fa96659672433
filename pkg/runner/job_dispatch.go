package runner

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

// parentLabel is the value of attemptMetaKey in a parameterized job. Each dispatch replaces it by its attempt ID.
const parentLabel = "parameterized"

// dispatchJob registers the parameterized job, dispatches it, and returns the child's ID.
func (b *jobBackend) dispatchJob(ctx context.Context, attemptID string) (string, error) {
	definition := b.definition
	config := definition.runJob.Job.ParameterizedJob
	if !slices.Contains(config.MetaOptional, attemptMetaKey) {
		config.MetaOptional = append(config.MetaOptional, attemptMetaKey)
	}
	meta := map[string]string{attemptMetaKey: attemptID}
	maps.Copy(meta, definition.runJob.DispatchMeta)

	_ = b.purgeChildJobs(ctx) // those of earlier attempts; cleanUpAttempt reports a failure

	// A child copies the version that is current, and another caller may have another definition or other secrets.
	lock, err := definition.acquireDispatchLock(ctx, attemptID)
	if err != nil {
		return "", err
	}
	defer func() { _ = definition.progressTable.Delete(ctx, lock) }() // if this fails, the lock expires
	if _, err := definition.registerJob(ctx, definition.job.ID, parentLabel); err != nil {
		return "", err
	}
	options := &api.DispatchOptions{
		JobID:            definition.job.ID,
		Meta:             meta,
		Payload:          definition.runJob.DispatchPayload,
		IdPrefixTemplate: b.formatChildPrefix(attemptID),
	}
	childID, err := definition.client.DispatchJob(ctx, definition.namespace, options, attemptID)
	if err != nil {
		if children, _ := b.listChildJobs(ctx, attemptID); len(children) > 0 {
			return children[0].ID, nil // the dispatch succeeded and only its response was lost
		}
	}
	return childID, definition.job.Definition.Redact(err)
}

// acquireDispatchLock writes the lock record once it is absent, or has been unchanged for claimTTL.
func (d *jobDefinition) acquireDispatchLock(ctx context.Context, holderID string) (store.Record[progressRecord], error) {
	var observedHolderID string
	var observedAt time.Time
	for {
		lock, err := d.progressTable.Get(ctx, d.job.ID+"/dispatch-lock")
		if err != nil {
			return lock, err
		}
		if observedAt.IsZero() || lock.Value.HolderID != observedHolderID {
			observedHolderID = lock.Value.HolderID
			observedAt = time.Now()
		}
		if !lock.Exists() || time.Since(observedAt) > claimTTL {
			lock, err = d.progressTable.Swap(ctx, lock, progressRecord{HolderID: holderID})
			if !errors.Is(err, store.ErrConflict) {
				return lock, err
			}
		}
		backoff.Sleep(ctx, pollBackoff.Initial)
	}
}

// formatChildPrefix returns the part of a child's ID by which a retry finds it, even if the response to the dispatch was lost.
func (b *jobBackend) formatChildPrefix(attemptID string) string {
	const attemptIDLength = 8
	return cmp.Or(string(b.instance), "damper") + "-" + attemptID[:min(len(attemptID), attemptIDLength)]
}

// listChildJobs lists the child of attemptID, or all children of the instance if attemptID is "".
func (b *jobBackend) listChildJobs(ctx context.Context, attemptID string) ([]*api.JobListStub, error) {
	return b.definition.client.ListJobs(ctx, b.definition.namespace, b.definition.job.ID+"/dispatch-"+b.formatChildPrefix(attemptID))
}

func (b *jobBackend) purgeChildJobs(ctx context.Context) error {
	children, err := b.listChildJobs(ctx, "")
	for _, child := range children {
		err = cmp.Or(err, b.definition.purgeJob(ctx, child.ID))
	}
	return err
}
