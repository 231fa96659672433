package jobs

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/textutil"
)

// findSubmittedDeployment returns the newest deployment of the version that damper submitted, or nil.
func (j *job) findSubmittedDeployment() *api.Deployment {
	return j.findDeployment(func(d *api.Deployment) bool { return d.JobSpecModifyIndex == j.record.SubmittedIndex })
}

// findLiveDeployment returns the newest deployment of the live version, or nil.
func (j *job) findLiveDeployment() *api.Deployment {
	return j.findDeployment(func(d *api.Deployment) bool { return d.JobVersion == *j.live.Version })
}

func (j *job) findDeployment(matches func(*api.Deployment) bool) *api.Deployment {
	if i := slices.IndexFunc(j.deployments, matches); i >= 0 {
		return j.deployments[i]
	}
	return nil
}

func isDeploymentActive(deployment *api.Deployment) bool {
	finalStatuses := []string{api.DeploymentStatusSuccessful, api.DeploymentStatusFailed, api.DeploymentStatusCancelled}
	return deployment != nil && !slices.Contains(finalStatuses, deployment.Status)
}

func hasUnpromotedCanaries(deployment *api.Deployment) bool {
	for _, group := range deployment.TaskGroups {
		if group.DesiredCanaries > 0 && !group.Promoted {
			return true
		}
	}
	return false
}

// awaitsOperator reports whether an active deployment is paused or has canaries, which a new version would replace.
func awaitsOperator(deployment *api.Deployment) bool {
	return hasUnpromotedCanaries(deployment) || deployment.Status == api.DeploymentStatusPaused
}

func (j *job) describeActiveDeployment(deployment *api.Deployment) string {
	awaitsPromotion := hasUnpromotedCanaries(deployment)
	for _, group := range deployment.TaskGroups {
		awaitsPromotion = awaitsPromotion && group.HealthyAllocs >= group.DesiredCanaries
	}
	switch {
	case deployment.Status == api.DeploymentStatusPaused:
		return fmt.Sprintf("the rollout of version %d is paused: %s", deployment.JobVersion, j.formatDeploymentCommand("resume", deployment))
	case awaitsPromotion:
		return fmt.Sprintf("a canary of version %d is awaiting promotion: %s", deployment.JobVersion, j.formatDeploymentCommand("promote", deployment))
	}
	return fmt.Sprintf("version %d is rolling out", deployment.JobVersion)
}

// formatDeploymentCommand returns a Nomad command that does not depend on NOMAD_NAMESPACE.
func (j *job) formatDeploymentCommand(subcommand string, deployment *api.Deployment) string {
	flags := "-namespace=" + textutil.QuoteShellArgument(j.key.namespace)
	if region := j.live.Region; region != nil && *region != api.GlobalRegion {
		flags += " -region=" + textutil.QuoteShellArgument(*region)
	}
	return fmt.Sprintf("nomad deployment %s %s %.8s", subcommand, flags, deployment.ID)
}
