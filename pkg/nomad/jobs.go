package nomad

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// ListJobs lists the jobs of a namespace whose IDs begin with prefix, periodic and
// dispatched children included.
func (c *Client) ListJobs(ctx context.Context, namespace, prefix string) ([]*api.JobListStub, error) {
	options := newQueryOptions(ctx, namespace)
	options.Prefix = prefix
	jobs, _, err := c.api.Jobs().List(options)
	return jobs, c.wrapError(ctx, operation{"list Nomad jobs", namespace, `"list-jobs"`}, err)
}

// GetJob reads a job's current version, or returns ErrNotFound.
func (c *Client) GetJob(ctx context.Context, namespace, id string) (*api.Job, error) {
	job, _, err := c.api.Jobs().Info(id, newQueryOptions(ctx, namespace))
	return job, c.wrapError(ctx, operation{"read job " + id, namespace, `"read-job"`}, err)
}

// GetJobSubmission reads the source that was submitted with a version of a job, or returns ErrNotFound.
func (c *Client) GetJobSubmission(ctx context.Context, namespace, id string, version uint64) (*api.JobSubmission, error) {
	submission, _, err := c.api.Jobs().Submission(id, int(version), newQueryOptions(ctx, namespace))
	return submission, c.wrapError(ctx, operation{"read the source of job " + id, namespace, `"read-job"`}, err)
}

// ParseJob parses hcl on the server. variables is the content of a var file. Fields that hcl omits
// stay unset. A field that the server supports and the API package does not is an error, because it would be dropped.
func (c *Client) ParseJob(ctx context.Context, namespace, hcl, variables string) (*api.Job, error) {
	body, err := c.sendParseRequest(ctx, namespace, hcl, variables)
	if err != nil {
		return nil, err
	}
	var job api.Job
	var decodedJob any
	if err := cmp.Or(json.Unmarshal(body, &job), json.Unmarshal(body, &decodedJob)); err != nil {
		return nil, c.wrapError(ctx, operation{action: "parse jobspec"}, err)
	}
	if path := findUnknownField("", decodedJob, reflect.TypeFor[api.Job]()); path != "" {
		return nil, fmt.Errorf("parse jobspec: field %s is newer than this release of damper, which cannot submit it; upgrade damper", path)
	}
	return &job, nil
}

func (c *Client) sendParseRequest(ctx context.Context, namespace, hcl, variables string) (json.RawMessage, error) {
	var body json.RawMessage
	// The API package's ParseHCL takes neither a context nor a namespace.
	_, err := c.api.Raw().Write("/v1/jobs/parse", &api.JobsParseRequest{JobHCL: hcl, Variables: variables}, &body, newWriteOptions(ctx, namespace))
	return body, c.wrapError(ctx, operation{"parse jobspec", namespace, `"parse-job"`}, err)
}

// CheckRegion returns an error if job.Region differs from the client's region. Nomad would
// either register the job in a region that the client never reads, or override job.Region.
func (c *Client) CheckRegion(ctx context.Context, job *api.Job) error {
	region := *cmp.Or(job.Region, new(""))
	if region == "" || region == api.GlobalRegion || region == c.region {
		return nil
	}
	if c.region == "" {
		var regions []string
		_, err := c.api.Raw().Query("/v1/regions", &regions, newQueryOptions(ctx, ""))
		if err != nil || slices.Equal(regions, []string{region}) {
			return c.wrapError(ctx, operation{action: "list Nomad's regions"}, err)
		}
	}
	return fmt.Errorf("job region %q differs from nomad.region %q; a damper process manages only one region", region, c.region)
}

// PlanJob performs a dry run of registering job. The response contains env values and
// templates in plaintext.
func (c *Client) PlanJob(ctx context.Context, job *api.Job) (*api.JobPlanResponse, error) {
	if err := c.checkFieldSupport(ctx, job); err != nil {
		return nil, err
	}
	plan, _, err := c.api.Jobs().Plan(job, true, newWriteOptions(ctx, *job.Namespace))
	if err == nil && plan.Diff == nil {
		err = newMissingFieldError("Diff")
	}
	return plan, c.wrapError(ctx, operation{"plan job " + *job.ID, *job.Namespace, `"plan-job"`}, err)
}

// CountSystemPlacements returns, by task group, the number of nodes on which a system job has or could get an allocation.
func (c *Client) CountSystemPlacements(ctx context.Context, job *api.Job) (map[string]int, error) {
	plan, err := c.PlanJob(ctx, job)
	if err != nil || plan.Annotations == nil {
		return nil, err
	}
	isTotal, err := c.plansSystemTotal(ctx, *job.Namespace)
	if err != nil {
		return nil, err
	}
	countByGroup := map[string]int{}
	for group, updates := range plan.Annotations.DesiredTGUpdates {
		count := int(updates.Place)
		if !isTotal {
			count += int(countExistingAllocations(updates))
			if failureMetrics := plan.FailedTGAllocs[group]; failureMetrics != nil && failureMetrics.NodesExhausted > 0 {
				count -= 1 + failureMetrics.CoalescedFailures
			}
		}
		countByGroup[group] = count
	}
	return countByGroup, nil
}

// ExcludeExistingPlacements makes Place in the plan of a system job count only new allocations, as for other job types.
func (c *Client) ExcludeExistingPlacements(ctx context.Context, job *api.Job, plan *api.JobPlanResponse) error {
	if job.Type == nil || *job.Type != api.JobTypeSystem || plan.Annotations == nil {
		return nil
	}
	isTotal, err := c.plansSystemTotal(ctx, *job.Namespace)
	if err != nil || !isTotal {
		return err
	}
	for _, updates := range plan.Annotations.DesiredTGUpdates {
		updates.Place -= min(updates.Place, countExistingAllocations(updates))
	}
	return nil
}

func (c *Client) plansSystemTotal(ctx context.Context, namespace string) (bool, error) {
	releaseIndex := slices.IndexFunc(releases, func(r release) bool { return r.plansSystemTotal })
	return c.runsAtLeast(ctx, namespace, releases[releaseIndex])
}

func countExistingAllocations(updates *api.DesiredUpdates) uint64 {
	return updates.Ignore + updates.InPlaceUpdate + updates.DestructiveUpdate
}

// RegisterJob submits job if its JobModifyIndex equals index (0 if it must not exist).
// Otherwise it returns ErrConflict, which also results from a retry after a lost
// response. The returned index is the job's JobModifyIndex only if Nomad created
// a new version. If submission is nil, Nomad stores the source of version 0 with the new version.
func (c *Client) RegisterJob(ctx context.Context, job *api.Job, index uint64, submission *api.JobSubmission) (uint64, error) {
	if err := c.checkFieldSupport(ctx, job); err != nil {
		return 0, err
	}
	options := &api.RegisterOptions{EnforceIndex: true, ModifyIndex: index, Submission: submission}
	response, _, err := c.api.Jobs().RegisterOpts(job, options, newWriteOptions(ctx, *job.Namespace))
	if err == nil && response.JobModifyIndex == 0 {
		err = newMissingFieldError("JobModifyIndex")
	}
	if err != nil {
		return 0, c.wrapError(ctx, operation{"register job " + *job.ID, *job.Namespace, formatRegisterCapabilities(job)}, err)
	}
	return response.JobModifyIndex, nil
}

// formatRegisterCapabilities lists the ACL capabilities that registering job requires. Nomad's error does not say which is missing.
func formatRegisterCapabilities(job *api.Job) string {
	var capabilities []string
	for _, group := range job.TaskGroups {
		for _, volume := range group.Volumes {
			switch {
			case volume.Type == "csi":
				capabilities = append(capabilities, `the "read" policy for plugins`, `"csi-mount-volume"`)
			case volume.ReadOnly:
				capabilities = append(capabilities, fmt.Sprintf(`"mount-readonly" on host volume %q`, volume.Source))
			default:
				capabilities = append(capabilities, fmt.Sprintf(`"mount-readwrite" on host volume %q`, volume.Source))
			}
		}
		if slices.ContainsFunc(group.Tasks, func(task *api.Task) bool { return task.CSIPluginConfig != nil }) {
			capabilities = append(capabilities, `"csi-register-plugin"`)
		}
	}
	slices.Sort(capabilities)
	return strings.Join(append(slices.Compact(capabilities), `"register-job"`), " and ")
}

// ScaleJob sets a group's count if the job's JobModifyIndex equals index, and
// otherwise returns ErrConflict.
func (c *Client) ScaleJob(ctx context.Context, namespace, id, group string, count int, index uint64) (uint64, error) {
	request := &api.ScalingRequest{
		Count:          new(int64(count)),
		Target:         map[string]string{"Job": id, "Group": group},
		Message:        "set by damper",
		JobModifyIndex: index,
	}
	response, _, err := c.api.Jobs().ScaleWithRequest(id, request, newWriteOptions(ctx, namespace))
	if err == nil && response.JobModifyIndex == 0 {
		err = newMissingFieldError("JobModifyIndex")
	}
	if err != nil {
		return 0, c.wrapError(ctx, operation{"scale job " + id, namespace, `"scale-job"`}, err)
	}
	return response.JobModifyIndex, nil
}

// StopJob stops a job and keeps its history. It never purges, because a purge that is
// concurrent with a plan can crash Nomad 1.11.
func (c *Client) StopJob(ctx context.Context, namespace, id string) error {
	evalID, _, err := c.api.Jobs().Deregister(id, false, newWriteOptions(ctx, namespace))
	if err == nil && evalID == "" { // Nomad creates no evaluation for a periodic, parameterized or absent job
		job, readErr := c.GetJob(ctx, namespace, id)
		switch {
		case errors.Is(readErr, ErrNotFound):
		case readErr != nil:
			return readErr
		case job.Stop == nil || !*job.Stop:
			err = invalidResponseError("the response has no EvalID and the job is not stopped; a proxy may have dropped the request")
		}
	}
	return c.wrapError(ctx, operation{"stop job " + id, namespace, `"deregister-job"`}, err)
}

// RescheduleJob places a job's missing allocations and replaces its failed ones, regardless of its
// reschedule policy and without creating a new version.
func (c *Client) RescheduleJob(ctx context.Context, namespace, id string) error {
	evalID, _, err := c.api.Jobs().EvaluateWithOpts(id, api.EvalOptions{ForceReschedule: true}, newWriteOptions(ctx, namespace))
	if err == nil && evalID == "" {
		err = newMissingFieldError("EvalID")
	}
	return c.wrapError(ctx, operation{"reschedule job " + id, namespace, `"evaluate-job"`}, err)
}
