package nomad

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

var multiErrorHeaderPattern = regexp.MustCompile(`\d+ (errors? occurred|warnings?):\s*\* `)

// FormatSingleLine flattens the nested lists in a Nomad error or warning message.
func FormatSingleLine(message string) string {
	message = strings.ReplaceAll(multiErrorHeaderPattern.ReplaceAllString(message, ""), "\t* ", "; ")
	return strings.ReplaceAll(strings.Join(strings.Fields(message), " "), " ; ", "; ")
}

// FormatTaskFailure describes the most recent failure event in state, with secrets redacted.
func FormatTaskFailure(task string, state *api.TaskState, secrets secret.Text) string {
	for _, event := range slices.Backward(state.Events) {
		switch {
		case event.Type == api.TaskTerminated && event.Details["oom_killed"] == "true":
			return fmt.Sprintf("task %s ran out of memory, and ended with exit code %d", task, event.ExitCode)
		case event.Type == api.TaskTerminated:
			return fmt.Sprintf("task %s ended with exit code %d", task, event.ExitCode)
		case secrets.IsUnresolved(): // DisplayMessage could contain a secret that cannot be redacted
		case isStartFailure(event), event.FailsTask && event.Type != api.TaskNotRestarting:
			return fmt.Sprintf("task %s failed: %s", task, textutil.StripControlChars(FormatSingleLine(secret.Redact(event.DisplayMessage, secrets))))
		}
	}
	return "task " + task + " failed"
}

func isStartFailure(event *api.TaskEvent) bool {
	switch event.Type {
	case api.TaskDriverFailure, api.TaskSetupFailure, api.TaskFailedValidation, api.TaskArtifactDownloadFailed:
		return true
	}
	return false
}

// FormatPlacementFailures returns one message, with the scheduler's reasons, for each task group in metricsByGroup.
func FormatPlacementFailures(metricsByGroup map[string]*api.AllocationMetric) []string {
	var failures []string
	for _, group := range slices.Sorted(maps.Keys(metricsByGroup)) {
		metrics := metricsByGroup[group]
		var reasons []string
		for _, dimension := range slices.Sorted(maps.Keys(metrics.DimensionExhausted)) {
			reasons = append(reasons, fmt.Sprintf("%s is exhausted on %d of %d nodes", dimension, metrics.DimensionExhausted[dimension], metrics.NodesEvaluated))
		}
		for _, constraint := range slices.Sorted(maps.Keys(metrics.ConstraintFiltered)) {
			reasons = append(reasons, fmt.Sprintf("constraint %q excludes %d of %d nodes", constraint, metrics.ConstraintFiltered[constraint], metrics.NodesEvaluated))
		}
		for _, quota := range metrics.QuotaExhausted {
			reasons = append(reasons, "quota exhausted: "+quota)
		}
		failures = append(failures, "no capacity for "+group+": "+cmp.Or(strings.Join(reasons, ", "), "no node is ready in its datacenters and node pool"))
	}
	return failures
}
