package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/resource"
)

func newExportCommand(a *app) *cobra.Command {
	var only []string
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the live state as damper YAML",
		Long: `Print the live pools, variables, connections, pause states and job counts as damper YAML. Roles and users are printed if --only names their kind, as in --only 'role/*' --only 'user/*'.

It reads each server that has an address in the flags, the configuration or the environment. Each secret is replaced by an ${env:} reference, and passwords are omitted.`,
		Example: "  damper export > state/main.yaml\n  damper export --only 'pool/*' --airflow-url https://airflow.example.com",
		Args:    requireNoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.runExport(cmd.Context(), only) },
	}
	a.addConfigFlags(cmd)
	cmd.Flags().StringArrayVar(&only, "only", nil, "print only the objects that match `ID`, such as 'pool/*'; repeatable")
	a.addServerFlags(cmd)
	return cmd
}

func (a *app) runExport(ctx context.Context, only []string) error {
	selector, err := resource.ParseSelector(only)
	if err != nil {
		return err
	}
	target, err := a.loadTargetWithOptionalConfig(readOnly)
	if err != nil {
		return err
	}
	document, err := target.Export(ctx, selector)
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(document)
	return err
}
