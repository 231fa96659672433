package jobs

import (
	"strings"

	"github.com/hashicorp/nomad/api"
)

// failure is the stored cause of a version's failure, or "" if it has not failed.
type failure string

// These strings are part of record format 1, and other releases compare against
// them. Do not edit them: formatMessage returns the text that users see.
const (
	failureReverted     failure = "its rollout failed, and Nomad reverted it"
	failureUncertain    failure = "damper was cut off while registering it, and Nomad may since have run and collected it"
	failureBatchFailed  failure = "it failed"
	failureBatchStopped failure = "it was stopped before it finished"

	// rolloutFailurePrefix precedes the deployment's status description and ")".
	rolloutFailurePrefix = "its rollout failed ("
)

// getRolloutFailure returns "" unless deployment exists and has failed.
func getRolloutFailure(deployment *api.Deployment) failure {
	if deployment == nil || deployment.Status != api.DeploymentStatusFailed {
		return ""
	}
	return failure(rolloutFailurePrefix + deployment.StatusDescription + ")")
}

// getSubmissionFailure is like getRolloutFailure, but recognises a rollout that Nomad reverted.
func getSubmissionFailure(deployment *api.Deployment) failure {
	cause := getRolloutFailure(deployment)
	if strings.Contains(string(cause), " - rolling back to job version ") {
		return failureReverted
	}
	return cause
}

func (f failure) formatMessage() string {
	switch f {
	case failureReverted:
		return "rollout failed and Nomad reverted the job"
	case failureUncertain:
		return "registration was interrupted more than 1h ago and the job is absent; Nomad may have run and garbage-collected it"
	case failureBatchFailed:
		return "batch job failed"
	case failureBatchStopped:
		return "batch job was stopped before it finished"
	}
	if description, ok := strings.CutPrefix(string(f), rolloutFailurePrefix); ok {
		return "rollout failed (" + description
	}
	return string(f)
}
