package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/damper-ctl/damper/pkg/textutil"
)

// commandHints maps the subcommand names of other tools to the equivalent damper command.
var commandHints = map[string]string{
	"plan":  "damper diff -f state/",
	"apply": "damper -f state/ --once",
	"sync":  "damper -f state/ --once",
	"serve": "damper -f state/",
}

// requireNoArgs rejects positional arguments. It has specific errors for a
// mistyped command and for a path without -f, which `-f *.yaml` also produces.
func requireNoArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if hint := commandHints[args[0]]; hint != "" && !cmd.HasParent() {
		return fmt.Errorf("there is no `damper %s`; use `%s`", args[0], hint)
	}
	if _, err := os.Stat(args[0]); err == nil && cmd.Flags().Lookup("file") != nil {
		return fmt.Errorf("path %s needs its own -f; -f also accepts a directory", args[0])
	}
	if !cmd.HasSubCommands() {
		return fmt.Errorf("unexpected argument %q; see `%s --help`", args[0], cmd.CommandPath())
	}
	var commandNames []string
	for _, subcommand := range cmd.Commands() {
		commandNames = append(commandNames, subcommand.Name())
	}
	return fmt.Errorf("unknown command %q for `%s`%s", args[0], cmd.CommandPath(), textutil.FormatSuggestion(args[0], commandNames))
}

// requireOneArg is cobra.ExactArgs(1) with an error that describes the argument.
func requireOneArg(description string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("expected one %s; see `%s --help`", description, cmd.CommandPath())
		}
		return nil
	}
}

// rejectFlagAsValue rejects `--nomad-address $UNSET --dry-run`, which would otherwise start the service.
func rejectFlagAsValue(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if name, _, _ := strings.Cut(value, "="); isDefinedFlag(cmd.Flags(), name) {
				err = fmt.Errorf("--%s needs a value, but the next argument is the flag %s; check for an empty shell variable", flag.Name, name)
			}
		}
	})
	return err
}

func isDefinedFlag(flags *pflag.FlagSet, arg string) bool {
	if name, isLong := strings.CutPrefix(arg, "--"); isLong {
		return flags.Lookup(name) != nil
	}
	return len(arg) == 2 && arg[0] == '-' && flags.ShorthandLookup(arg[1:]) != nil
}
