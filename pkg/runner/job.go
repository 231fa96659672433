package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	// attemptMetaKey is the job's meta key for the attempt ID. A new value creates a job version, which makes Nomad rerun the job.
	attemptMetaKey = "damper_run"
	// maxPurgeAttempts limits the wait for Nomad to finish evaluating the job. Unlike a timeout, one slow response does not exhaust it.
	maxPurgeAttempts = 100
)

// JobOwnership reports which jobs the controller manages.
type JobOwnership interface {
	IsManaged(ctx context.Context, namespace, id string) (bool, error)
}

// NewJob returns a workload that Nomad runs.
func NewJob(ctx context.Context, client *nomad.Client, ownership JobOwnership, job *desired.Job, request Request, output *Output) (Workload, error) {
	namespace := cmp.Or(job.Namespace, client.Namespace())
	output.addSecrets(job.Definition.Secrets())
	runJob, err := job.Definition.BuildRunJob(ctx, client, namespace, job.ID, request.Params)
	if err != nil {
		return nil, err
	}
	if runJob.Job.Periodic != nil {
		return nil, fmt.Errorf("job %s is periodic, so Nomad decides when it runs", job.ID)
	}
	applyRunDefaults(runJob.Job, job)
	recordStore := store.NewNomad(client, namespace)
	definition := &jobDefinition{
		client:        client,
		ownership:     ownership,
		job:           job,
		namespace:     namespace,
		runJob:        runJob,
		recordStore:   recordStore,
		progressTable: store.NewTable[progressRecord](recordStore, store.RunTable, progressFormat),
	}
	backend := &jobBackend{definition: definition, instance: request.computeInstanceID()}
	definitionText := fmt.Sprint(job.Definition.Digest(), job.Allocations)
	return newDetachedWorkload(backend, request, definitionText, output), definition.checkUnmanaged(ctx)
}

// jobDefinition is what the instances of a job share.
type jobDefinition struct {
	client    *nomad.Client
	ownership JobOwnership
	job       *desired.Job
	namespace string
	runJob    jobspec.RunJob

	recordStore   *store.Nomad
	progressTable store.Table[progressRecord]
}

// jobBackend runs the attempts of one instance: as versions of one Nomad job, or as dispatches of a parameterized job.
type jobBackend struct {
	definition *jobDefinition
	instance   instanceID

	storedProgress store.Record[progressRecord] // as last loaded or swapped

	// These fields describe the attempt that was last started, or that getStatus last read.
	attemptID     string
	jobID         string
	registerIndex uint64 // 0 until getStatus has read the job, if the response did not contain it
	allocations   []*api.AllocationListStub
}

// applyRunDefaults sets the group counts in spec, and disables Nomad's restarts and rescheduling unless
// spec configures them. The lifecycle policy restarts the job; Nomad's defaults would run a failing task eight times.
func applyRunDefaults(spec *api.Job, job *desired.Job) {
	jobType := *cmp.Or(spec.Type, new(api.JobTypeService))
	for _, group := range spec.TaskGroups {
		if count, ok := job.Allocations[*cmp.Or(group.Name, new(""))]; ok && count.IsFixed() {
			group.Count = new(count.Number)
		}
		if group.RestartPolicy == nil {
			group.RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new(api.RestartPolicyModeFail)}
		}
		if group.ReschedulePolicy == nil && spec.Reschedule == nil && (jobType == api.JobTypeService || jobType == api.JobTypeBatch) {
			group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
		}
	}
}

func (d *jobDefinition) isParameterized() bool { return d.runJob.Job.ParameterizedJob != nil }

func (d *jobDefinition) checkUnmanaged(ctx context.Context) error {
	managed, err := d.ownership.IsManaged(ctx, d.namespace, d.job.ID)
	if managed {
		return fmt.Errorf("the controller manages job %s, so %w; first apply a configuration that sets `on_demand`", d.job.ID, errManagedElsewhere)
	}
	return err
}

// getLiveJob returns the registered job with id, or nil if there is none.
func (d *jobDefinition) getLiveJob(ctx context.Context, id string) (*api.Job, error) {
	live, err := d.client.GetJob(ctx, d.namespace, id)
	switch {
	case errors.Is(err, nomad.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case live.Meta[attemptMetaKey] == "" && *live.Status != jobStatusDead:
		return nil, fmt.Errorf("job %s is running and was registered by another client, so %w; stop the job first", id, errManagedElsewhere)
	}
	return live, nil
}

// registerJob registers the job as id, with label as the value of attemptMetaKey. It returns the
// index of the registration, or 0 if the response was lost.
func (d *jobDefinition) registerJob(ctx context.Context, id, label string) (uint64, error) {
	live, err := d.getLiveJob(ctx, id)
	if err != nil {
		return 0, err
	}
	var modifyIndex uint64
	switch {
	case live == nil:
	case live.IsParameterized() == d.isParameterized() || live.Meta[attemptMetaKey] == "":
		modifyIndex = *live.JobModifyIndex
	default: // Nomad refuses to add or remove a `parameterized` block
		if err := d.purgeJob(ctx, id); err != nil {
			return 0, err
		}
	}
	spec := d.runJob.Job
	spec.ID = &id
	spec.SetMeta(attemptMetaKey, label)
	submission := d.job.Definition.BuildSubmission(spec)
	if id != d.job.ID || d.isParameterized() {
		spec.Name = cmp.Or(spec.Name, &d.job.ID) // the default names of services derive from it
		submission = d.job.Definition.BuildRunSubmission(spec)
	}
	registerIndex, err := d.client.RegisterJob(ctx, spec, modifyIndex, submission)
	if err == nil {
		return registerIndex, nil
	}
	// The label of a parameterized job is constant, so only a new index shows that the registration succeeded.
	if live, _ := d.getLiveJob(ctx, id); live != nil && live.Meta[attemptMetaKey] == label && *live.JobModifyIndex != modifyIndex {
		return 0, nil
	}
	return 0, d.job.Definition.Redact(err)
}

// purgeJob removes the job with id, unless it is absent or has allocations that may run.
func (d *jobDefinition) purgeJob(ctx context.Context, id string) error {
	for attemptCount := 1; ; attemptCount++ {
		live, err := d.getLiveJob(ctx, id)
		if err != nil || live == nil || *live.Status != jobStatusDead && !live.IsParameterized() {
			return err
		}
		err = d.client.PurgeJob(ctx, d.namespace, id)
		if !errors.Is(err, nomad.ErrJobBusy) {
			return err
		}
		if attemptCount == maxPurgeAttempts {
			return fmt.Errorf("purge job %s: %w", id, err)
		}
		backoff.Sleep(ctx, pollBackoff.Initial)
	}
}

func (b *jobBackend) startAttempt(ctx context.Context, attemptID string) (err error) {
	if err := b.definition.checkUnmanaged(ctx); err != nil {
		return err
	}
	b.attemptID = attemptID
	b.registerIndex = 0
	if b.definition.isParameterized() {
		b.jobID, err = b.dispatchJob(ctx, attemptID)
		return err
	}
	b.jobID = b.instance.formatName(b.definition.job.ID)
	b.registerIndex, err = b.definition.registerJob(ctx, b.jobID, attemptID)
	return err
}

// findAttemptJob returns the job that would run attemptID, or nil if there is none.
func (b *jobBackend) findAttemptJob(ctx context.Context, attemptID string) (*api.Job, error) {
	if b.attemptID != attemptID {
		b.attemptID = attemptID
		b.jobID = ""
		b.registerIndex = 0
	}
	switch {
	case !b.definition.isParameterized():
		b.jobID = b.instance.formatName(b.definition.job.ID)
	case attemptID == "":
		return nil, nil
	case b.jobID == "":
		children, err := b.listChildJobs(ctx, attemptID)
		if len(children) == 0 {
			return nil, err
		}
		b.jobID = children[0].ID
	}
	return b.definition.getLiveJob(ctx, b.jobID)
}

func (b *jobBackend) stopAttempt(ctx context.Context) error {
	return b.definition.client.StopJob(ctx, b.definition.namespace, b.jobID)
}

// cleanUpAttempt purges the instance's jobs. A job without parameters stays available for inspection until Nomad garbage-collects it.
func (b *jobBackend) cleanUpAttempt(ctx context.Context) error {
	switch {
	case b.definition.isParameterized():
		return b.purgeChildJobs(ctx)
	case b.instance != "":
		return b.definition.purgeJob(ctx, b.instance.formatName(b.definition.job.ID))
	}
	return nil
}
