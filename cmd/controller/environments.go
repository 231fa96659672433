package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

// severalEnvironmentsAnnotation marks the --env flag of a command that accepts more than one name.
const severalEnvironmentsAnnotation = "several-environments"

// allowSeveralEnvironments must be called after addConfigFlags.
func allowSeveralEnvironments(cmd *cobra.Command) {
	flag := cmd.Flags().Lookup("env")
	flag.Usage = "select the environment `NAME`, or those that match a glob; repeatable"
	flag.Annotations = map[string][]string{severalEnvironmentsAnnotation: nil}
}

// parseEnvironmentFlags validates --env, and sets a.selection.Env if the flag names one environment.
func (a *app) parseEnvironmentFlags(cmd *cobra.Command) error {
	if err := a.environments.Validate(); err != nil {
		return err
	}
	if !a.environments.MaySelectSeveral() {
		if len(a.environments) > 0 {
			a.selection.Env = a.environments[0]
		}
		return nil
	}
	if _, isAllowed := cmd.Flags().Lookup("env").Annotations[severalEnvironmentsAnnotation]; !isAllowed {
		return fmt.Errorf("`%s` works on one environment; pass one --env, without a glob", cmd.CommandPath())
	}
	if len(a.configPaths) == 0 {
		return errors.New("--env selects environments of the configuration; specify that with -f, as in `-f state/`")
	}
	return nil
}
