package main

import (
	"cmp"
	"os"
)

// ciActorVariables name the user who triggered a job in GitHub Actions, GitLab CI, Buildkite, CircleCI and Jenkins.
var ciActorVariables = []string{"GITHUB_ACTOR", "GITLAB_USER_LOGIN", "BUILDKITE_BUILD_CREATOR", "CIRCLE_USERNAME", "BUILD_USER_ID"}

// findCIActor returns DAMPER_ACTOR, or the user who triggered the CI job, or "" if neither is set.
func findCIActor() string {
	if actor := os.Getenv("DAMPER_ACTOR"); actor != "" {
		return actor
	}
	for _, name := range ciActorVariables {
		if actor := os.Getenv(name); actor != "" {
			return actor + " (CI)"
		}
	}
	return ""
}

// describeActor names this process in the history and in locks.
func describeActor() string {
	if actor := findCIActor(); actor != "" {
		return actor
	}
	hostname, _ := os.Hostname() // on error, the label has no hostname
	return cmp.Or(os.Getenv("USER"), "damper") + "@" + hostname
}
