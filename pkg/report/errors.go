package report

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// ListErrors returns the error messages of report, one for each distinct cause,
// because a server that is unreachable or rejects the credentials fails all of its kinds.
func ListErrors(report *reconcile.Report) []string {
	var messages []string
	for _, passError := range report.Errors {
		if !hasSameCauseAsAny(passError.Message, messages) {
			messages = append(messages, passError.Message)
		}
	}
	return messages
}

// ListWarnings returns the warnings of report, except the warnings that repeat the cause of an error.
func ListWarnings(report *reconcile.Report) []string {
	errorMessages := ListErrors(report)
	return slices.DeleteFunc(slices.Clone(report.Warnings), func(warning string) bool { return hasSameCauseAsAny(warning, errorMessages) })
}

// hasSameCauseAsAny compares messages of the form "action: cause", in which a cause may have further actions before it.
func hasSameCauseAsAny(message string, otherMessages []string) bool {
	endsWithCauseOf := func(text, causeSource string) bool {
		_, cause, hasCause := strings.Cut(causeSource, ": ")
		return hasCause && strings.HasSuffix(text, ": "+cause)
	}
	return slices.ContainsFunc(otherMessages, func(other string) bool { return endsWithCauseOf(message, other) || endsWithCauseOf(other, message) })
}
