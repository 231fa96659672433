package service

import (
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
)

var appliedMessages = map[reconcile.Action]string{
	reconcile.ActionCreate:       "created",
	reconcile.ActionUpdate:       "updated",
	reconcile.ActionUpdateMarker: "marked",
	reconcile.ActionResend:       "sent hidden values again",
	reconcile.ActionRepair:       "repaired",
	reconcile.ActionDelete:       "deleted",
}

// logPass logs the writes of a pass, and what differs from previous, so that an unchanged
// condition is logged once. previous is nil for the first pass, and merged includes the pass.
func logPass(log *zap.Logger, previous, pass, merged *reconcile.Report) {
	for _, change := range pass.Changes {
		logTransition(log, previous, change)
	}
	isFirstPass := previous == nil
	if isFirstPass {
		previous = &reconcile.Report{}
	}
	loggedErrors := report.ListErrors(previous)
	for _, message := range report.ListErrors(pass) {
		if !slices.Contains(loggedErrors, message) {
			log.Error(message)
		}
	}
	for _, warning := range pass.Warnings {
		if !slices.Contains(previous.Warnings, warning) {
			log.Warn(warning)
		}
	}
	if isFirstPass {
		log.Info("first pass done", zap.String("result", report.FormatSummary(pass)))
	} else if len(previous.Errors) > 0 && len(merged.Errors) == 0 {
		log.Info("the errors have cleared")
	}
}

func logTransition(log *zap.Logger, previous *reconcile.Report, change reconcile.Change) {
	last, found := previous.Find(change.ID)
	logCapacity(log, last, change)
	switch {
	case change.Applied && change.Action == reconcile.ActionScale:
	case change.Applied && change.SecretRotated:
		logChange(log, zap.InfoLevel, "rotated secrets", change)
	case change.Applied && change.Action == reconcile.ActionResend && change.Edit == nil:
		logChange(log, zap.DebugLevel, appliedMessages[change.Action], change)
	case change.Applied:
		logChange(log, zap.InfoLevel, appliedMessages[change.Action], change)
	case change.State == reconcile.StateInSync && len(change.Warnings) > 0 && !slices.Equal(change.Warnings, last.Warnings) && found:
		logChange(log, zap.WarnLevel, report.FormatStateName(change.State), change)
	case change.State == last.State && change.Reason == last.Reason, change.State == reconcile.StateInSync && !found:
	case change.State == reconcile.StateFailed || change.State == reconcile.StateConflict:
		logChange(log, zap.ErrorLevel, string(change.State), change)
	case change.State == reconcile.StateContested || change.State == reconcile.StateSuperseded || change.State == reconcile.StateOutOfSync:
		logChange(log, zap.WarnLevel, report.FormatStateName(change.State), change)
	default:
		logChange(log, zap.InfoLevel, report.FormatStateName(change.State), change)
	}
}

func logChange(log *zap.Logger, level zapcore.Level, message string, change reconcile.Change) {
	fields := []zap.Field{zap.Stringer("id", change.ID)}
	if change.Cause != "" {
		fields = append(fields, zap.String("cause", string(change.Cause)))
	}
	if change.Adopt {
		fields = append(fields, zap.Bool("adopt", true))
	}
	if change.Edit != nil {
		fields = append(fields, zap.String("by", change.Edit.By), zap.Time("at", change.Edit.At))
	}
	if len(change.Diffs) > 0 && change.Action != reconcile.ActionCreate {
		fieldNames := make([]string, len(change.Diffs))
		for i, diff := range change.Diffs {
			fieldNames[i] = diff.Field
		}
		fields = append(fields, zap.Strings("fields", fieldNames))
	}
	if len(change.DataLoss) > 0 {
		fields = append(fields, zap.Strings("data_loss", change.DataLoss))
	}
	if len(change.ReplacedSecrets) > 0 {
		fields = append(fields, zap.Strings("replaced_secrets", change.ReplacedSecrets))
	}
	if len(change.Consequences) > 0 {
		fields = append(fields, zap.Strings("consequences", change.Consequences))
	}
	if change.Reason != "" {
		fields = append(fields, zap.String("reason", change.Reason))
	}
	if len(change.Warnings) > 0 {
		fields = append(fields, zap.Strings("warnings", change.Warnings))
	}
	log.Log(level, message, fields...)
}
