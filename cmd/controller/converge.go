package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/planfile"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/target"
)

// convergeFlags holds the flags of the commands that compute a plan.
type convergeFlags struct {
	only           []string
	retry          []string
	force          []string
	allowOlder     bool
	takeOver       bool
	allowDeletes   uint
	exitZero       bool
	checkAllHealth bool
	planOutputPath string
	changedSince   string
	planPath       string
	waitTimeout    time.Duration
	output         outputFormat
}

func (f *convergeFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.only, "only", nil, "limit the run, including pruning, to objects that match `ID`, such as 'pool/*'; repeatable")
	f.output.addFlag(cmd)
	flags.UintVar(&f.allowDeletes, "allow-deletes", 0, "override the mass-delete guard for up to `N` objects")
	flags.BoolVar(&f.takeOver, "take-over", false, "take ownership of another owner's objects")
	flags.StringArrayVar(&f.force, "force", nil, "overwrite the kept value, or delete the protected object, that matches `ID`; repeatable")
	flags.BoolVar(&f.allowOlder, "allow-older", false, "apply a commit that is older than the last one applied")
	flags.StringArrayVar(&f.retry, "retry", nil, "resubmit the failed version, or the completed batch job, that matches `ID`; repeatable")
	flags.BoolVar(&f.exitZero, "exit-zero", false, "make a diff exit 0 even if there are changes")
}

func (f *convergeFlags) parseOptions(fingerprintKey reconcile.FingerprintKey) (reconcile.Options, error) {
	only, onlyErr := resource.ParseSelector(f.only)
	retry, retryErr := resource.ParseSelector(f.retry)
	force, forceErr := resource.ParseSelector(f.force)
	options := reconcile.Options{
		Only:           only,
		Retry:          retry,
		Force:          force,
		AllowOlder:     f.allowOlder,
		TakeOver:       f.takeOver,
		AllowDeletes:   int(f.allowDeletes),
		FingerprintKey: fingerprintKey,
		CheckAllHealth: f.checkAllHealth,
	}
	return options, errors.Join(onlyErr, retryErr, forceErr)
}

func newDiffCommand(a *app) *cobra.Command {
	var flags convergeFlags
	cmd := &cobra.Command{
		Use:     "diff",
		Short:   "Show what would change; never writes",
		Long:    "Show what would change. It never writes, and exits 2 if there are differences.",
		Example: "  damper diff -f state/ --env prod\n  damper diff -f state/ --env staging --env 'prod-*'\n  damper diff -f state/ --only 'pool/*' -o json",
		Args:    requireNoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("changed-since") && flags.changedSince == "" {
				return errors.New("--changed-since is empty; check for an empty shell variable")
			}
			if cmd.Flags().Changed("out") && (flags.planOutputPath == "" || flags.planOutputPath == "-") {
				return fmt.Errorf("--out %q: expected the path of a file, such as plan.json", flags.planOutputPath)
			}
			return a.runDiff(cmd.Context(), flags)
		},
	}
	a.addConfigFlags(cmd)
	allowSeveralEnvironments(cmd)
	flags.addFlags(cmd)
	cmd.Flags().StringVar(&flags.changedSince, "changed-since", "", "plan only the objects whose declarations differ from those at the git commit `REF`, and skip drift elsewhere")
	cmd.Flags().StringVar(&flags.planOutputPath, "out", "", "also save the plan to `FILE`, for --once --plan; not if the diff fails")
	a.addServerFlags(cmd)
	return cmd
}

func newStatusCommand(a *app) *cobra.Command {
	var flags convergeFlags
	cmd := &cobra.Command{
		Use:     "status [ID]...",
		Short:   "Show the health of the declared objects, and the holds; never writes",
		Long:    "Show the health of the declared objects, and the holds. It never writes, and exits 2 if an object differs or is pending.\n\nWithout -f, it lists only the holds.",
		Example: "  damper status -f state/\n  damper status -f state/ 'job/*'",
		RunE: func(cmd *cobra.Command, ids []string) error {
			flags.only = append(flags.only, ids...)
			flags.checkAllHealth = true
			if len(a.configPaths) == 0 {
				return a.runHoldStatus(cmd.Context(), flags)
			}
			return a.runConverge(cmd.Context(), convergeRun{flags: flags, mode: readOnly, writeText: report.WriteStatus, pendingErr: exitDiffers})
		},
	}
	a.addConfigFlags(cmd)
	allowSeveralEnvironments(cmd)
	cmd.Flags().StringArrayVar(&flags.only, "only", nil, "equivalent to passing `ID` as an argument")
	flags.output.addFlag(cmd)
	a.addServerFlags(cmd)
	return cmd
}

func (a *app) runHoldStatus(ctx context.Context, flags convergeFlags) error {
	only, err := resource.ParseSelector(flags.only)
	if err != nil {
		return err
	}
	target, err := a.loadTargetWithOptionalConfig(readOnly)
	if err != nil {
		return err
	}
	result, err := target.ReportHolds(ctx, only)
	if err != nil {
		return fmt.Errorf("list the holds: %w", err)
	}
	return flags.output.printReport(result, report.WriteHolds)
}

func (a *app) runDiff(ctx context.Context, flags convergeFlags) error {
	run := convergeRun{flags: flags, mode: readOnly, writeText: report.WriteText}
	if !flags.exitZero {
		run.pendingErr = exitDiffers
	}
	return a.runConverge(ctx, run)
}

func (a *app) runOnce(ctx context.Context, flags convergeFlags) error {
	return a.runConverge(ctx, convergeRun{flags: flags, mode: readWrite, writeText: report.WriteText, pendingErr: exitPending})
}

// convergeRun is one invocation of diff, status or --once. It is the same for each of its environments.
type convergeRun struct {
	flags     convergeFlags
	mode      accessMode
	writeText textWriterFunc
	// pendingErr is the result if a change is still pending. It may be nil.
	pendingErr error

	// runConverge sets the remaining fields.
	options       reconcile.Options
	targetOptions target.Options
	base          *baseCommit // nil without --changed-since
}

// convergeState runs the passes of one environment.
func (r convergeRun) convergeState(ctx context.Context, state *desired.State, onProgress func(activity string)) (*reconcile.Report, error) {
	if r.base != nil {
		r.options.Changed = r.base.listChanges(state)
	}
	result, err := target.New(state, r.targetOptions).Converge(ctx, r.options, r.flags.waitTimeout, onProgress)
	if err == nil && r.base != nil && !r.options.Changed[reconcile.AllObjects] {
		result.ChangedSince = r.base.commit
	}
	return result, err
}

// runConverge reconciles the selected environments once, and prints the report.
func (a *app) runConverge(ctx context.Context, run convergeRun) (err error) {
	run.targetOptions = a.newTargetOptions(run.mode)
	run.options, err = run.flags.parseOptions(run.targetOptions.FingerprintKey())
	if err != nil {
		return err
	}
	if run.flags.planPath != "" {
		if run.targetOptions.SavedPlans, err = planfile.Load(run.flags.planPath); err != nil {
			return err
		}
	}
	if run.flags.changedSince != "" {
		if run.base, err = a.openBaseCommit(ctx, run.flags.changedSince); err != nil {
			return fmt.Errorf("--changed-since %s: %w", run.flags.changedSince, err)
		}
		defer run.base.close()
	}
	if a.environments.MaySelectSeveral() {
		return a.convergeSeveral(ctx, run)
	}
	state, err := a.loadState()
	if err != nil {
		return err
	}
	progress := startProgressIndicator()
	result, err := run.convergeState(ctx, state, progress.setActivity)
	progress.stop()
	if err != nil {
		return err
	}
	if err := run.flags.output.printReport(result, run.writeText); err != nil {
		return err
	}
	return run.finishRun([]*desired.State{state}, []*reconcile.Report{result})
}

// finishRun saves the plan for --out, unless a report has a failure, and returns the error that sets the exit code.
// results has the report of each of states.
func (r convergeRun) finishRun(states []*desired.State, results []*reconcile.Report) error {
	if r.flags.planOutputPath != "" && !slices.ContainsFunc(results, (*reconcile.Report).HasFailures) {
		if err := r.savePlans(states, results); err != nil {
			return err
		}
	}
	var exitErr error
	for _, result := range results {
		if !errors.Is(exitErr, exitFailed) {
			exitErr = cmp.Or(selectExitError(result, r.pendingErr), exitErr)
		}
	}
	return exitErr
}

func (r convergeRun) savePlans(states []*desired.State, results []*reconcile.Report) error {
	var plans planfile.Plans
	for i, state := range states {
		plan, err := target.New(state, r.targetOptions).NewSavedPlan(results[i])
		if err != nil {
			return err
		}
		plans = append(plans, plan)
	}
	return plans.Save(r.flags.planOutputPath)
}

// selectExitError returns the error that sets the exit code for result, or nil.
func selectExitError(result *reconcile.Report, pendingErr error) error {
	switch {
	case result.HasFailures():
		return exitFailed
	case result.HasPendingChanges():
		return pendingErr
	}
	return nil
}
