package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

// rootFlags holds the flags that only the root command has.
type rootFlags struct {
	once     bool
	dryRun   bool
	converge convergeFlags
	service  serviceFlags
}

func newRootCommand(a *app) *cobra.Command {
	var flags rootFlags
	root := &cobra.Command{
		Use:   "damper",
		Short: "Reconcile Airflow and Nomad with a YAML configuration",
		Long: `damper reconciles Airflow and Nomad with a YAML configuration.

With only -f, it runs as a service. With --once, it converges, waits for the result and exits.

Exit codes: 0 in sync or converged, 1 error, 2 differences found, 3 changes still pending.`,
		Example: `  damper diff -f state/      show what would change
  damper -f state/ --once    apply the changes
  damper -f state/           reconcile continuously`,
		Version:           formatVersion(),
		Args:              requireNoArgs,
		PersistentPreRunE: rejectFlagAsValue,
		SilenceUsage:      true,
		SilenceErrors:     true,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.runRoot(cmd, flags) },
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	a.addConfigFlags(root)
	allowSeveralEnvironments(root)
	root.Flags().BoolVar(&flags.once, "once", false, "converge, wait for the result, and exit")
	root.Flags().BoolVar(&flags.dryRun, "dry-run", false, "equivalent to the diff command")
	flags.converge.addFlags(root)
	root.Flags().DurationVar(&flags.converge.waitTimeout, "wait", 2*time.Minute, "how long --once waits for allocations and for unparsed DAGs; 0 does not wait")
	root.Flags().StringVar(&flags.converge.planPath, "plan", "", "make --once write nothing, and exit 1, unless every write is in the saved plan `FILE`")
	flags.service.addFlags(root)
	a.addServerFlags(root)
	root.PersistentFlags().Var(&a.logLevel, "log-level", "debug, info, warn or error")

	root.AddCommand(
		newDiffCommand(a),
		newValidateCommand(a),
		newStatusCommand(a),
		newHistoryCommand(a),
		newHoldCommand(a),
		newReleaseCommand(a),
		newExportCommand(a),
		newRenderCommand(a),
		newRunCommand(a),
		newHostsCommand(a),
		newAlertsCommand(a),
		newImportCommand(),
		newSchemaCommand(),
		newVersionCommand(),
	)
	return root
}

func (a *app) runRoot(cmd *cobra.Command, flags rootFlags) error {
	switch {
	case cmd.Flags().NFlag() == 0:
		return cmd.Help()
	case len(a.configPaths) == 0:
		return errNoConfig
	case cmd.Flags().Changed("plan") && (flags.converge.planPath == "" || flags.dryRun):
		return errors.New("--plan needs --once and a file from `damper diff --out`")
	case flags.dryRun:
		return a.runDiff(cmd.Context(), flags.converge)
	case flags.converge.exitZero:
		return errors.New("--exit-zero is for `damper diff`")
	case flags.once && flags.service.observe:
		return errors.New("--observe is for the service; for a single read-only pass, use `damper diff`")
	case flags.once:
		return a.runOnce(cmd.Context(), flags.converge)
	}
	// These flags apply only to --once, so they must not start the service.
	for _, name := range []string{"allow-older", "force", "plan", "retry", "wait"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s needs --once", name)
		}
	}
	if cmd.Flags().Changed("interval") && flags.service.interval <= 0 {
		return fmt.Errorf("--interval must be greater than 0, but is %s", flags.service.interval)
	}
	return a.runService(cmd.Context(), flags.converge, flags.service)
}
