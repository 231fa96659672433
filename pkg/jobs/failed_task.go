package jobs

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

const (
	stderrTailBytes = 4 << 10
	stderrTailLines = 5
)

// findFailedTask returns the newest task that failed or is waiting to restart. It searches
// the submitted version if that version has a recorded failure, and otherwise the live version.
func (j *job) findFailedTask(allocations []*api.AllocationListStub) (*api.AllocationListStub, string) {
	version := *j.live.Version
	if deployment := j.findSubmittedDeployment(); deployment != nil && j.record.Failure != "" {
		version = deployment.JobVersion
	}
	for _, allocation := range allocations {
		if allocation.JobVersion != version {
			continue
		}
		for _, task := range slices.Sorted(maps.Keys(allocation.TaskStates)) {
			state := allocation.TaskStates[task]
			if state.Failed || state.Restarts > 0 && state.State == taskStatePending || nomad.HasExceededMaxRunDuration(allocation) {
				return allocation, task
			}
		}
	}
	return nil, ""
}

// readStderrTail returns the last lines of a task's stderr, redacted. It returns nil if
// the log cannot be read, or if a secret is unresolved and so cannot be redacted.
func (h *Handler) readStderrTail(ctx context.Context, j *job, allocation *api.AllocationListStub, task string) []string {
	if j.specSecrets().IsUnresolved() {
		return nil
	}
	text, err := h.client.ReadLogTail(ctx, allocation, task, "stderr", stderrTailBytes)
	if err != nil || strings.TrimSpace(text) == "" {
		return nil
	}
	lines := strings.Split(strings.TrimSpace(secret.Redact(text, j.specSecrets())), "\n")
	if len(text) >= stderrTailBytes {
		lines = lines[1:] // the truncated first line may start inside a secret
	}
	lines = lines[max(0, len(lines)-stderrTailLines):]
	for i, line := range lines {
		lines[i] = textutil.StripControlChars(line)
	}
	return lines
}
