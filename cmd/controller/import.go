package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/importer"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

func newImportCommand() *cobra.Command {
	var format string
	var overrides []string
	formats := importer.Formats()
	cmd := &cobra.Command{
		Use:   "import --from FORMAT FILE",
		Short: "Print another tool's file as damper YAML",
		Long: `Print another tool's file as damper YAML. FILE may be - for stdin.

Passwords, tokens and keys become ${env:NAME} references. These, and any
settings that cannot be converted, are listed on stderr.`,
		Example: `  damper import --from astro airflow_settings.yaml > state/airflow.yaml
  damper import --from laminar config/main.yaml --override env=prod
  crontab -l | damper import --from crontab -`,
		Args: requireOneArg("FILE, or - for stdin"),
		RunE: func(_ *cobra.Command, args []string) error { return runImport(format, args[0], overrides) },
	}
	cmd.Flags().StringVar(&format, "from", "", "the file's `FORMAT`: "+strings.Join(formats, ", "))
	cmd.Flags().StringArrayVar(&overrides, "override", nil, "for laminar, an override in Hydra's syntax, as `a.b=c`; repeatable")
	_ = cmd.RegisterFlagCompletionFunc("from", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)) // fails only for an undefined flag
	return cmd
}

func runImport(format, path string, overrides []string) error {
	fileReader := fileset.NewReader()
	readInput := fileReader.ReadUnrestricted
	if path == loader.Stdin {
		path = "<stdin>"
		readInput = func(string) ([]byte, error) { return readStdin() }
	}
	data, err := readInput(path)
	if err != nil {
		return err
	}
	if format == "" {
		if detectedFormat := importer.DetectFormat(path, data, nil); detectedFormat != "" {
			return fmt.Errorf("specify the format with --from; the content of %s suggests `--from %s`", path, detectedFormat)
		}
		return fmt.Errorf("specify the format with --from: %s", strings.Join(importer.Formats(), ", "))
	}
	if err := importer.CheckFormat(format, overrides); err != nil {
		return err
	}
	options := importer.Options{Read: fileReader.ReadUnrestricted, Getenv: os.Getenv, Overrides: overrides, Now: time.Now()}
	result, errs := importer.Convert(format, path, data, options)
	if errs != nil {
		return errs
	}

	tree, references := importer.ExternalizeSecrets(result.Tree)
	if _, err := os.Stdout.Write(yamlnode.Encode(tree)); err != nil {
		return err
	}
	printWarnings(result.Warnings)
	if len(references) > 0 {
		fmt.Fprintln(os.Stderr, "Secrets were omitted. Set these environment variables to the values at:")
	}
	for _, reference := range references {
		fmt.Fprintf(os.Stderr, "  %s  %s\n", reference.Name, reference.Pos)
	}
	// Validation runs after the YAML is printed, so that the user can fix validation errors in the printed YAML.
	return loader.ValidateImported(result.Tree)
}
