package export

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/nomad"
)

// readJobs exports the group counts of service jobs. A count is rarely useful for the other job types, and
// applying a count would rerun a batch job.
func (e Exporter) readJobs(ctx context.Context, section *section) error {
	stubs, err := e.Nomad.ListJobs(ctx, nomad.AllNamespaces, "")
	if err != nil {
		return err
	}
	stubs = slices.DeleteFunc(stubs, func(stub *api.JobListStub) bool {
		return stub.ParentID != "" || !e.Only.Matches(section.kind.ID(e.formatJobKey(stub)))
	})
	jobs := make([]*api.Job, len(stubs))
	var readers errgroup.Group
	readers.SetLimit(nomad.MaxConcurrency)
	for i, stub := range stubs {
		switch {
		case stub.Stop:
			section.omitObject(e.formatJobKey(stub), "the job is stopped")
		case stub.Type != api.JobTypeService:
			section.omitObject(e.formatJobKey(stub), "the job type is "+stub.Type+"; declare it with its jobspec")
		default:
			readers.Go(func() error {
				job, err := e.Nomad.GetJob(ctx, stub.Namespace, stub.ID)
				if errors.Is(err, nomad.ErrNotFound) {
					return nil
				}
				jobs[i] = job
				return err
			})
		}
	}
	if err := readers.Wait(); err != nil {
		return err
	}
	for i, job := range jobs {
		if job != nil {
			section.addEntry(e.formatJobKey(stubs[i]), newJobEntry(job), "")
		}
	}
	return nil
}

// formatJobKey returns NAMESPACE/ID. It omits the namespace only if the job and the
// client both use the default namespace, so that the key selects the same job when applied.
func (e Exporter) formatJobKey(stub *api.JobListStub) string {
	if stub.Namespace == api.DefaultNamespace && e.Nomad.Namespace() == api.DefaultNamespace && !strings.Contains(stub.ID, "/") {
		return stub.ID
	}
	return stub.Namespace + "/" + stub.ID
}

func newJobEntry(job *api.Job) *entry {
	var counts entry
	for _, group := range job.TaskGroups {
		if group.Scaling != nil {
			counts.setString(*group.Name, desired.Count{IsAuto: true}.String())
		} else {
			counts.setField(*group.Name, newLiteralNode(*group.Count))
		}
	}
	jobEntry := &entry{}
	jobEntry.setField("allocations", counts.buildNode())
	return jobEntry
}
