package programs

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/supervisor"
	"github.com/damper-ctl/damper/pkg/textutil"
)

const (
	// fatalRetryDelay is the minimum time between starts of a program in the FATAL state.
	fatalRetryDelay = time.Minute
	stderrLineCount = 5
)

// evaluateHealth sets object.Health and object.Repair for a program that has a configuration file on this host.
func (s *hostState) evaluateHealth(ctx context.Context, object *reconcile.ObjectState) {
	file, fileExists := s.inventory.Files[object.ID.Name]
	if !fileExists || !object.Exists || object.Err != nil {
		return
	}
	process := s.inventory.Processes[object.ID.Name]
	object.Health = reconcile.Health{Level: reconcile.HealthProgressing, Reason: "the process is " + strings.ToLower(string(process.State))}
	switch {
	case !s.inventory.DaemonRunning:
		object.Health = reconcile.Health{Level: reconcile.HealthFailed, Reason: "supervisord is not running on " + s.String()}
		object.Repair = "start supervisord on " + s.String()
	case process.State == supervisor.StateAbsent || file.Unapplied:
		object.Health.Reason = "supervisord has not loaded the program's configuration"
		object.Repair = "load the configuration into supervisord"
	case process.State == supervisor.StateRunning:
		object.Health = reconcile.Health{}
	case process.State == supervisor.StateStopped && process.Started:
		// A manual stop is drift, not a health problem.
		object.Health = reconcile.Health{}
		object.NeedsHealthCheck = true
		object.Fields = append(object.Fields, reconcile.Field{Name: "state", Typed: true, Desired: reconcile.PlainValue("running"), Live: reconcile.PlainValue("stopped")})
	case process.State == supervisor.StateFatal:
		object.Health = reconcile.Health{Level: reconcile.HealthFailed, Reason: "the process repeatedly exited within start_time", Detail: s.readStderrTail(ctx, object)}
		object.NeedsHealthCheck = true
		object.Terminal = process.Age < fatalRetryDelay
		if !object.Terminal {
			object.Repair = "restart the program"
		}
	case process.State == supervisor.StateBackoff || process.State == supervisor.StateExited:
		object.Health.Reason = "the process exited, and supervisord is restarting it"
	}
	object.NeedsHealthCheck = object.NeedsHealthCheck || object.Repair != ""
}

// readStderrTail returns the last lines of the program's stderr. It returns nil if
// the live secrets are unknown, because unknown secrets cannot be redacted.
func (s *hostState) readStderrTail(ctx context.Context, object *reconcile.ObjectState) []string {
	if slices.ContainsFunc(object.Desired.Spec, secret.Text.IsUnresolved) || slices.ContainsFunc(object.Fields, isFieldChanged) {
		return nil
	}
	stderr, _ := s.client.TailStderr(ctx, object.ID.Name) // on error, the failure is reported without detail
	lines := strings.FieldsFunc(secret.Redact(stderr, object.Desired.Spec...), func(r rune) bool { return r == '\n' })
	lines = lines[max(0, len(lines)-stderrLineCount):]
	for i, line := range lines {
		lines[i] = textutil.StripControlChars(line)
	}
	return lines
}
