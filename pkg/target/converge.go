package target

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// Converge reconciles once, and waits up to timeout for pending objects. A
// read-only target only plans. onProgress may be nil.
func (t *Target) Converge(ctx context.Context, options reconcile.Options, timeout time.Duration, onProgress func(activity string)) (*reconcile.Report, error) {
	engine, err := t.NewEngine()
	if err != nil {
		return nil, err
	}
	engine.OnProgress = onProgress
	var review func(reconcile.Plan) error
	if t.options.SavedPlans != nil {
		savedPlan, err := t.findSavedPlan()
		if err != nil {
			return nil, err
		}
		review = savedPlan.Review
	}
	if !t.options.ReadOnly {
		engine.Review = review
	}
	// A dry run usually has another login, so a key that is derived from it would match no hash in the record.
	if len(t.state.Secrets) > 0 && (!t.options.ReadOnly || !secret.Text(t.options.FingerprintKey()).IsZero()) {
		options.RotationKey = t.deriveRotationKey()
	}
	report := engine.Converge(ctx, t.state, options, timeout)
	report.Source = t.describeSource(t.usesAirflow(), t.usesNomad())
	report.Warnings = append(report.Warnings, t.warnings...)
	if review != nil && t.options.ReadOnly && len(report.Errors) == 0 { // in a dry run, the engine's refusal would only be a warning
		report.Errors = ListPassErrors(review(reconcile.Plan{Changes: report.Changes}))
	}
	if !t.options.IsOneOfSeveral { // otherwise another environment may have the object
		errorMessages, warnings := FindUnmatchedIDs(options, report)
		for _, message := range errorMessages {
			report.Errors = append(report.Errors, reconcile.PassError{Message: message})
		}
		report.Warnings = append(report.Warnings, warnings...)
	}
	return report, nil
}

// ListPassErrors returns one error for each line of err, which may be nil.
func ListPassErrors(err error) []reconcile.PassError {
	if err == nil {
		return nil
	}
	var passErrors []reconcile.PassError
	for line := range strings.SplitSeq(err.Error(), "\n") {
		passErrors = append(passErrors, reconcile.PassError{Message: line})
	}
	return passErrors
}

// FindUnmatchedIDs returns an error message for each literal ID in options, and a warning for each
// glob, that matches no object of any report. Otherwise a mistyped ID would be reported as in sync.
func FindUnmatchedIDs(options reconcile.Options, reports ...*reconcile.Report) (errorMessages, warnings []string) {
	if options.Changed != nil || slices.ContainsFunc(reports, func(report *reconcile.Report) bool { return len(report.Errors) > 0 }) {
		return nil, nil // the list of objects may be incomplete
	}
	for _, id := range slices.Concat(options.Only, options.Retry, options.Force) {
		hasMatch := func(report *reconcile.Report) bool {
			return slices.ContainsFunc(report.Changes, func(change reconcile.Change) bool { return id.Matches(change.ID) })
		}
		if slices.ContainsFunc(reports, hasMatch) {
			continue
		}
		message := fmt.Sprintf("%s matches nothing that the configuration declares or owns", id)
		if resource.IsGlob(id.String()) {
			warnings = append(warnings, message)
		} else {
			errorMessages = append(errorMessages, message+"; the ID is mistyped, or the object was pruned")
		}
	}
	return errorMessages, warnings
}
