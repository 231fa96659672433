package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/target"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// selectedEnvironment is one of several environments of a convergeRun.
type selectedEnvironment struct {
	name string
	// Both functions cache their result, and are safe for concurrent use.
	loadState func() (*desired.State, error)
	// loadOfflineState reads no secret store, so another environment may wait for it.
	loadOfflineState func() (*desired.State, error)
}

// combinedRun is a convergeRun on several environments.
type combinedRun struct {
	run          convergeRun
	environments []selectedEnvironment
	combined     report.Combined
}

// convergeSeveral reads the environments concurrently, or applies them in order, and prints one report.
func (a *app) convergeSeveral(ctx context.Context, run convergeRun) error {
	environments, err := a.selectEnvironments()
	if err != nil {
		return err
	}
	debug.SetGCPercent(50) // the heap holds the objects of every environment, and the run mostly waits for the servers
	several := &combinedRun{run: run, environments: environments}
	if run.mode == readOnly {
		err = several.planConcurrently(ctx)
	} else {
		err = several.applyInOrder(ctx)
	}
	if err != nil {
		return err
	}
	return several.finishReport()
}

// selectEnvironments parses the configuration once, and builds no state yet.
func (a *app) selectEnvironments() ([]selectedEnvironment, error) {
	tree, err := a.loadTree()
	if err != nil {
		return nil, err
	}
	names, err := tree.SelectEnvironments(a.environments)
	if err != nil {
		return nil, err
	}
	environments := make([]selectedEnvironment, len(names))
	for i, name := range names {
		environments[i] = selectedEnvironment{
			name:             name,
			loadState:        sync.OnceValues(func() (*desired.State, error) { return a.buildStateWithRevision(tree.Fork(), name) }),
			loadOfflineState: sync.OnceValues(func() (*desired.State, error) { return a.buildState(tree.ForkWithoutSecretStores(), name) }),
		}
	}
	return environments, nil
}

// buildStateWithRevision adds the error of reading the commit to the state's warnings.
func (a *app) buildStateWithRevision(tree *loader.Tree, name string) (*desired.State, error) {
	state, err := a.buildState(tree, name)
	if err != nil {
		return nil, err
	}
	state.Revision, err = a.getRepository(a.remote).ReadRevision(tree.Contents())
	if err != nil {
		state.Warnings.Add(yamlnode.Pos{File: a.configPaths[0]}, "%v", err)
	}
	return state, nil
}

func (r *combinedRun) planConcurrently(ctx context.Context) error {
	for i, result := range r.startConcurrently(ctx, r.run) {
		if err := r.addSection(report.Section{Report: waitForReport(r.environments[i].name, result)}); err != nil {
			return err
		}
	}
	return nil
}

// startConcurrently returns a channel with the report of each environment.
func (r *combinedRun) startConcurrently(ctx context.Context, run convergeRun) []<-chan *reconcile.Report {
	var results []<-chan *reconcile.Report
	for _, environment := range r.environments {
		result := make(chan *reconcile.Report, 1)
		go func() { result <- r.convergeEnvironment(ctx, run, environment, nil) }()
		results = append(results, result)
	}
	return results
}

func waitForReport(name string, result <-chan *reconcile.Report) *reconcile.Report {
	progress := startProgressIndicator()
	defer progress.stop()
	progress.setActivity(name + ": reading the servers")
	return <-result
}

// applyInOrder skips the environments after the first one that has not converged.
func (r *combinedRun) applyInOrder(ctx context.Context) error {
	if err := r.checkAllFallbacks(); err != nil {
		return err
	}
	if r.run.targetOptions.SavedPlans != nil {
		if isRefused, err := r.reviewSavedPlans(ctx); isRefused || err != nil {
			return err
		}
	}
	skipReason := ""
	for _, environment := range r.environments {
		section := report.Section{Report: r.newEmptyReport(environment), SkipReason: skipReason}
		if skipReason == "" {
			progress := startProgressIndicator()
			section.Report = r.convergeEnvironment(ctx, r.run, environment, func(activity string) { progress.setActivity(environment.name + ": " + activity) })
			progress.stop()
		}
		switch section.Outcome() {
		case report.OutcomeFailed:
			skipReason = environment.name + " failed"
		case report.OutcomePending:
			skipReason = environment.name + " has pending changes"
		}
		if err := r.addSection(section); err != nil {
			return err
		}
	}
	return nil
}

// checkAllFallbacks detects an ambiguous address before the first write.
func (r *combinedRun) checkAllFallbacks() error {
	for environment := range r.iterateValidTargets {
		if err := environment.CheckFallbacks(r.iterateValidTargets); err != nil {
			return fmt.Errorf("nothing is written: %w", err)
		}
	}
	return nil
}

func (r *combinedRun) iterateValidTargets(yield func(*target.Target) bool) {
	for _, environment := range r.environments {
		state, err := environment.loadOfflineState()
		if err == nil && !yield(target.New(state, r.run.targetOptions)) {
			return
		}
	}
}

// reviewSavedPlans compares a dry run of every environment with its saved plan, so that nothing is written unless all match.
// If it refuses, it adds the sections of the report. Each apply compares its own plan again.
func (r *combinedRun) reviewSavedPlans(ctx context.Context) (isRefused bool, err error) {
	dryRun := r.run
	dryRun.targetOptions.ReadOnly = true
	var sections []report.Section
	for i, result := range r.startConcurrently(ctx, dryRun) {
		section := report.Section{Report: waitForReport(r.environments[i].name, result)}
		if len(section.Report.Errors) == 0 {
			section = report.Section{Report: r.newEmptyReport(r.environments[i]), SkipReason: "the saved plan of another environment could not be confirmed"}
		} else {
			isRefused = true
		}
		sections = append(sections, section)
	}
	if !isRefused {
		return false, nil
	}
	for _, section := range sections {
		err = errors.Join(err, r.addSection(section))
	}
	return true, err
}

// convergeEnvironment returns every error in the report, so that it affects no other environment.
func (r *combinedRun) convergeEnvironment(ctx context.Context, run convergeRun, environment selectedEnvironment, onProgress func(string)) *reconcile.Report {
	state, err := environment.loadState()
	if err != nil {
		return r.newErrorReport(environment, err)
	}
	run.targetOptions.Logger = newEnvironmentLogger(run.targetOptions.Logger, environment.name)
	if err := target.New(state, run.targetOptions).CheckFallbacks(r.iterateValidTargets); err != nil {
		return r.newErrorReport(environment, err)
	}
	result, err := run.convergeState(ctx, state, onProgress)
	if err != nil {
		result = r.newErrorReport(environment, err)
		result.Warnings = target.New(state, run.targetOptions).Warnings()
	}
	return result
}

func (r *combinedRun) newEmptyReport(environment selectedEnvironment) *reconcile.Report {
	return &reconcile.Report{Time: time.Now(), DryRun: r.run.mode == readOnly, Environment: environment.name}
}

func (r *combinedRun) newErrorReport(environment selectedEnvironment, err error) *reconcile.Report {
	result := r.newEmptyReport(environment)
	result.Errors = target.ListPassErrors(err)
	return result
}

// addSection prints the errors and warnings of section at once, and also its text.
func (r *combinedRun) addSection(section report.Section) error {
	r.combined.Sections = append(r.combined.Sections, section)
	if section.SkipReason != "" {
		return nil
	}
	isText := r.run.flags.output == formatText
	useColor := supportsColor(os.Stdout)
	if isText {
		if err := report.WriteSectionHeading(os.Stdout, section, useColor); err != nil {
			return err
		}
	}
	printDiagnostics(section.Report.Environment+": ", report.ListErrors(section.Report), report.ListWarnings(section.Report))
	if !isText {
		return nil
	}
	if err := r.run.writeText(os.Stdout, section.Report, useColor); err != nil {
		return err
	}
	_, err := fmt.Println()
	return err
}

// finishReport prints the remainder of the report, and returns the error that sets the exit code.
func (r *combinedRun) finishReport() error {
	var states []*desired.State
	var results []*reconcile.Report
	var configWarnings yamlnode.Errors
	for i, section := range r.combined.Sections {
		if section.SkipReason != "" {
			continue
		}
		state, err := r.environments[i].loadState()
		if err == nil {
			configWarnings = append(configWarnings, state.Warnings...)
		}
		states = append(states, state)
		results = append(results, section.Report)
	}
	printWarnings(configWarnings.Sorted())
	if len(results) == len(r.environments) {
		r.combined.Errors, r.combined.Warnings = target.FindUnmatchedIDs(r.run.options, results...)
	}
	printDiagnostics("", r.combined.Errors, r.combined.Warnings)
	if err := r.writeCombinedReport(); err != nil {
		return err
	}
	if len(r.combined.Errors) > 0 {
		return exitFailed
	}
	return r.run.finishRun(states, results)
}

func (r *combinedRun) writeCombinedReport() error {
	switch r.run.flags.output {
	case formatJSON:
		return report.WriteCombinedJSON(os.Stdout, r.combined)
	case formatMarkdown:
		return report.WriteCombinedMarkdown(os.Stdout, r.combined)
	}
	return report.WriteCombinedSummary(os.Stdout, r.combined, supportsColor(os.Stdout))
}
