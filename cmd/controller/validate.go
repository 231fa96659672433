package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

func newValidateCommand(a *app) *cobra.Command {
	var printComposed bool
	cmd := &cobra.Command{
		Use:     "validate",
		Short:   "Validate the configuration; needs no network and no secrets",
		Long:    "Validate the configuration. It needs no network and no secrets. Without --env, it validates every environment.",
		Example: "  damper validate -f state/\n  damper validate -f state/ --env prod --print",
		Args:    requireNoArgs,
		RunE: func(*cobra.Command, []string) error {
			if printComposed && a.environments.MaySelectSeveral() {
				return errors.New("--print prints one environment; pass one --env, without a glob")
			}
			tree, err := a.loadTree()
			if err != nil {
				return err
			}
			if printComposed {
				return printComposedConfig(tree, a.selection)
			}
			environments, err := a.listEnvironmentsToValidate(tree)
			if err != nil {
				return err
			}
			return validateEnvironments(tree, environments, a.selection)
		},
	}
	a.addConfigFlags(cmd)
	allowSeveralEnvironments(cmd)
	cmd.Flags().BoolVar(&printComposed, "print", false, "print the composed configuration, with secrets redacted")
	return cmd
}

func printComposedConfig(tree *loader.Tree, selection loader.Selection) error {
	root, err := tree.Compose(selection)
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(yamlnode.Encode(root))
	return err
}

func (a *app) listEnvironmentsToValidate(tree *loader.Tree) ([]string, error) {
	switch {
	case a.environments.MaySelectSeveral():
		return tree.SelectEnvironments(a.environments)
	case a.selection.Env != "" || len(tree.Environments()) == 0:
		return []string{a.selection.Env}, nil
	}
	return tree.Environments(), nil
}

// validateEnvironments reports each error once. An error that occurs in only some environments lists their names.
func validateEnvironments(tree *loader.Tree, environments []string, selection loader.Selection) error {
	var warnings yamlnode.Errors
	var summaries []string
	environmentsByError := map[yamlnode.Error][]string{}
	for _, environment := range environments {
		selection.Env = environment
		state, err := tree.BuildState(selection)
		if err == nil {
			warnings = append(warnings, state.Warnings...)
			summaries = append(summaries, formatValidationSummary(state))
			continue
		}
		configErrors, ok := errors.AsType[yamlnode.Errors](err)
		if !ok {
			return err
		}
		for _, configError := range configErrors {
			environmentsByError[configError] = append(environmentsByError[configError], environment)
		}
	}
	printWarnings(warnings.Sorted())
	var allErrors yamlnode.Errors
	for configError, failedEnvironments := range environmentsByError {
		if len(failedEnvironments) < len(environments) {
			configError.Message += " (with --env " + strings.Join(failedEnvironments, " or ") + ")"
		}
		allErrors = append(allErrors, configError)
	}
	if len(allErrors) > 0 {
		return allErrors.Err()
	}
	_, err := fmt.Println(strings.Join(summaries, "\n"))
	return err
}

func formatValidationSummary(state *desired.State) string {
	summary := "Valid"
	if state.Env != "" {
		summary += " for " + state.Env
	}
	if len(state.SectionCounts) == 0 {
		return summary + ", and nothing is declared."
	}
	return summary + ": " + strings.Join(state.SectionCounts, ", ") + "."
}
