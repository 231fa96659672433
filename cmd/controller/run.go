package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/runner"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/target"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// lifecycleFlags override the `lifecycle` keys of the same names.
var lifecycleFlags = []struct{ name, usage string }{
	{"max-restarts", "restart after up to `N` consecutive failures, or unlimited"},
	{"backoff", "wait `DURATION` before the first restart, and double the delay for each later one (default 1s)"},
	{"repeat", "restart the workload when it succeeds"},
	{"runtime", "stop the workload after `DURATION`"},
	{"until", "stop the workload at the next occurrence of `HH:MM`"},
	{"timezone", "the time `ZONE` of --until (default UTC)"},
}

func newRunCommand(a *app) *cobra.Command {
	var options target.RunOptions
	var paramFlags []string
	cmd := &cobra.Command{
		Use:   "run ID | run -- COMMAND...",
		Short: "Run a job, a program or a command to completion, streaming its output",
		Long: `Run an on_demand job or program, or a local command, to completion, streaming its output.

It exits with the workload's result. SIGTERM stops the workload. Without -f, it
runs the definition that the controller has published. In an Airflow task, the
last line that it prints is the workload's last line of stdout, for the XCom.`,
		Example: "  damper run job/report\n  damper run job/load --param day=2026-01-05\n  damper run -f state/ program/export\n  damper run --max-restarts 3 --until 23:00 -- ./feed.sh",
		RunE: func(cmd *cobra.Command, args []string) error {
			// Validate the flags before any server is called.
			if err := applyLifecycleFlags(new(desired.Lifecycle), cmd.Flags()); err != nil {
				return err
			}
			dashIndex := cmd.ArgsLenAtDash()
			switch {
			case dashIndex == 0 && len(args) > 0:
				if name := findChangedFlag(cmd, slices.Concat(workloadFlagNames, configFlagNames)); name != "" {
					return fmt.Errorf("--%s applies to a job or a program, not to a command", name)
				}
				output := newRunOutput(filepath.Base(args[0]))
				return runWorkload(cmd, runner.NewCommand(args, output), desired.Lifecycle{}, output)
			case dashIndex >= 0 || len(args) != 1:
				return errors.New("expected one ID, such as job/report, or -- and a command")
			}
			if name := findChangedFlag(cmd, configFlagNames); name != "" && !cmd.Flags().Changed("file") {
				return fmt.Errorf("--%s applies to the configuration, so it needs -f; a published definition takes values only from --param", name)
			}
			var err error
			options.Params, err = parseParamFlags(paramFlags)
			if err != nil {
				return err
			}
			return a.runOnDemandWorkload(cmd, args[0], options)
		},
	}
	a.addConfigFlags(cmd)
	cmd.Flags().StringVar(&options.Owner, "owner", "", "run the workload only if `OWNER` declares it; with environments, OWNER/ENV")
	cmd.Flags().StringArrayVar(&paramFlags, "param", nil, "set a parameter of this run, as `NAME=VALUE`; not for secrets; repeatable")
	cmd.Flags().IntVar(&options.MapIndex, "map-index", -1, "the map `INDEX` of the calling Airflow task, which Airflow does not export")
	for _, flag := range lifecycleFlags {
		cmd.Flags().String(flag.name, "", flag.usage)
	}
	repeatFlag := cmd.Flags().Lookup("repeat")
	repeatFlag.Value = boolStringValue{repeatFlag.Value}
	repeatFlag.NoOptDefVal = "true"
	cmd.Flags().Time("since", time.Time{}, []string{time.RFC3339}, "fail without starting the workload if --until has occurred since `TIME`, in RFC 3339")
	a.addServerFlags(cmd)
	return cmd
}

var (
	// workloadFlagNames have no effect on a command.
	workloadFlagNames = []string{"file", "owner", "param", "map-index"}
	// configFlagNames have no effect without -f.
	configFlagNames = []string{"set", "env", "root"}
)

// findChangedFlag returns the first of names that the command line sets, or "".
func findChangedFlag(cmd *cobra.Command, names []string) string {
	if index := slices.IndexFunc(names, cmd.Flags().Changed); index >= 0 {
		return names[index]
	}
	return ""
}

func parseParamFlags(assignments []string) (map[string]string, error) {
	values := map[string]string{}
	for _, assignment := range assignments {
		name, value, hasValue := strings.Cut(assignment, "=")
		if !hasValue || name == "" {
			return nil, fmt.Errorf("--param %q: expected NAME=VALUE", assignment)
		}
		if _, isDuplicate := values[name]; isDuplicate {
			return nil, fmt.Errorf("--param sets `%s` twice", name)
		}
		values[name] = value
	}
	return values, nil
}

func newRunOutput(workloadName string) *runner.Output {
	output := runner.NewOutput(workloadName, os.Stdout, os.Stderr)
	if os.Getenv(target.AirflowRunVariable) != "" {
		output.EnableResultLine()
	}
	return output
}

// boolStringValue makes the help text show a string flag as a boolean flag.
type boolStringValue struct{ pflag.Value }

func (boolStringValue) Type() string { return "bool" }

// applyLifecycleFlags decodes each flag that is set with the configuration's decoder, so that both accept the same values.
func applyLifecycleFlags(lifecycle *desired.Lifecycle, flags *pflag.FlagSet) error {
	var decoder yamlnode.Decoder
	for _, definition := range lifecycleFlags {
		if flag := flags.Lookup(definition.name); flag.Changed {
			value := &yamlnode.Node{Kind: yamlnode.String, Pos: yamlnode.Pos{File: "--" + flag.Name}, Text: secret.Plain(flag.Value.String())}
			decoder.Decode(value.Wrap(strings.ReplaceAll(flag.Name, "-", "_")), lifecycle)
		}
		if len(decoder.Errors) > 0 {
			break
		}
	}
	return decoder.Errors.Err()
}

func (a *app) runOnDemandWorkload(cmd *cobra.Command, idArg string, options target.RunOptions) error {
	id, err := resource.ParseID(idArg)
	if err != nil || id.Kind != resource.KindJob && id.Kind != resource.KindProgram {
		return fmt.Errorf("%q is not job/NAME or program/NAME; put -- before a command", idArg)
	}
	runTarget, err := a.loadTargetWithOptionalConfig(readWrite)
	if err != nil {
		return err
	}
	output := newRunOutput(id.String())
	handle, err := runTarget.OpenWorkload(cmd.Context(), id, options, output)
	if err != nil {
		return fmt.Errorf("run %s: %w", id, err)
	}
	defer handle.Close()
	if err := runWorkload(cmd, handle.Workload, handle.Lifecycle, output); err != nil {
		return fmt.Errorf("run %s: %w", id, err)
	}
	return nil
}

func runWorkload(cmd *cobra.Command, workload runner.Workload, lifecycle desired.Lifecycle, output *runner.Output) error {
	if err := applyLifecycleFlags(&lifecycle, cmd.Flags()); err != nil {
		return err
	}
	lifecycle.FirstAttemptAt, _ = cmd.Flags().GetTime("since") // fails only for an undefined flag
	// Airflow sends SIGTERM more than once and then closes the output pipe.
	// Neither SIGTERM nor SIGPIPE may interrupt the workload's shutdown.
	terminationSignals := make(chan os.Signal, 1)
	signal.Notify(terminationSignals, syscall.SIGTERM)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	debug.SetGCPercent(25) // a worker runs many of these processes, and nearly all of the heap is short-lived output buffers
	exitCode, err := runner.Run(cmd.Context(), workload, lifecycle, output)
	switch {
	case errors.Is(err, context.Canceled) && len(terminationSignals) > 0:
		return exitError(128 + syscall.SIGTERM)
	case errors.Is(err, context.Canceled):
		return exitError(128 + syscall.SIGINT)
	case err == nil && exitCode != 0:
		return exitError(exitCode)
	}
	return err
}
