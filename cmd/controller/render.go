package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/dagfiles"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/target"
)

type renderFlags struct {
	outputDirectory string
	check           bool
	interpreter     string
	useLoader       bool
	takeOver        bool
	allowDeletes    uint
	output          outputFormat
}

func newRenderCommand(a *app) *cobra.Command {
	var flags renderFlags
	cmd := &cobra.Command{
		Use:   "render",
		Short: "Write the DAGs that have tasks as Python files",
		Long: "Write each DAG that has tasks as a Python file, or print the files if --out is not set.\n" +
			"The settings of DAGs without tasks go to the module damper_settings.py.\nIt needs no network and no secrets.",
		Example: "  damper render -f state/ --out dags/\n  damper render -f state/ --out dags/ --check --python .venv/bin/python\n  damper render -f state/ --out dags/ --loader",
		Args:    requireNoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.runRender(cmd.Context(), flags) },
	}
	a.addConfigFlags(cmd)
	cmd.Flags().StringVar(&flags.outputDirectory, "out", "", "write the DAG files to `DIR`")
	cmd.Flags().BoolVar(&flags.check, "check", false, "write nothing, and exit 2 if the DAG files in --out, or else in dag_folder, differ")
	cmd.Flags().StringVar(&flags.interpreter, "python", "", "with --check, also import the DAG files with the Airflow of the Python interpreter at `PATH`, and exit 1 if one fails")
	cmd.Flags().BoolVar(&flags.useLoader, "loader", false, "write one loader file, which runs damper to render the DAGs each time Airflow parses it")
	cmd.Flags().UintVar(&flags.allowDeletes, "allow-deletes", 0, "override the mass-delete guard for up to `N` files")
	cmd.Flags().BoolVar(&flags.takeOver, "take-over", false, "overwrite files that damper did not generate, or that have another owner")
	flags.output.addFlag(cmd)
	_ = cmd.MarkFlagDirname("out") // fails only for an undefined flag
	return cmd
}

func (a *app) runRender(ctx context.Context, flags renderFlags) error {
	state, err := a.loadState()
	if err != nil {
		return err
	}
	mode := readWrite
	directory := dagfiles.OutputDirectory{Path: flags.outputDirectory, RenderFiles: dagfiles.Render}
	if flags.check {
		mode = readOnly
		directory.Path = cmp.Or(flags.outputDirectory, string(state.DAGDirectory))
	}
	switch {
	case flags.interpreter != "" && !flags.check:
		return errors.New("--python needs --check")
	case flags.interpreter != "":
		err := checkDAGImports(ctx, dagfiles.ImportCheck{Interpreter: flags.interpreter, Directory: directory.Path}, state)
		if err != nil || directory.Path == "" {
			return err
		}
	case flags.check && directory.Path == "":
		return errors.New("--check needs --out, `dag_folder` or --python")
	}
	if flags.useLoader {
		loaderFlags, err := a.formatLoaderFlags(directory.Path)
		if err != nil {
			return err
		}
		dagLoader := dagfiles.Loader{Flags: loaderFlags}
		directory.RenderFiles = dagLoader.RenderFiles
	}
	if directory.Path == "" {
		return printDAGFiles(directory.RenderFiles(state), flags.output)
	}

	options := reconcile.Options{TakeOver: flags.takeOver, AllowDeletes: int(flags.allowDeletes)}
	result := target.New(state, a.newTargetOptions(mode)).ConvergeDAGFiles(ctx, directory, options)
	for i := range result.Changes {
		if result.Changes[i].Applied {
			result.Changes[i].Diffs = nil // the diff would repeat the written file
		}
	}
	if err := flags.output.printReport(result, report.WriteText); err != nil {
		return err
	}
	if err := selectExitError(result, exitDiffers); err != nil || !flags.check {
		return err
	}
	hasStaleFiles, err := directory.HasStaleFiles(state)
	if hasStaleFiles {
		fmt.Fprintln(os.Stderr, "The output directory differs: Airflow would still load files that are no longer declared. Delete them, or set `owner` and `prune`.")
		return exitDiffers
	}
	return err
}

// checkDAGImports returns the errors of the files that Airflow cannot import.
func checkDAGImports(ctx context.Context, check dagfiles.ImportCheck, state *desired.State) error {
	result, err := check.Run(ctx, state)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Airflow %s imported %d of %d generated files.\n", result.AirflowVersion, result.FileCount-len(result.Failures), result.FileCount)
	return errors.Join(result.Failures...)
}

func printDAGFiles(files []dagfiles.File, format outputFormat) error {
	if format == formatJSON {
		return dagfiles.WriteJSON(os.Stdout, files)
	}
	for _, file := range files {
		if _, err := fmt.Printf("# %s\n%s\n", file.FileName, file.Content); err != nil {
			return err
		}
	}
	return nil
}

// formatLoaderFlags returns this command's configuration flags with paths
// relative to outputDirectory, so that the loader works in a checkout at any path.
func (a *app) formatLoaderFlags(outputDirectory string) ([]string, error) {
	if len(a.selection.SetFlags) > 0 || slices.Contains(a.configPaths, loader.Stdin) {
		return nil, errors.New("--loader supports neither stdin nor --set, because the loader reads the configuration again; declare the values in an environment")
	}
	if a.remote != nil {
		return nil, errors.New("--loader does not support --git, because Airflow would fetch the repository at each parse; use a checkout, or omit --loader")
	}
	var flags []string
	addPathFlags := func(name string, paths ...string) {
		for _, path := range paths {
			if !filepath.IsAbs(path) {
				// Rel cannot fail, because both arguments are absolute. A symlink in path is
				// not resolved, because the target of a mounted ConfigMap changes.
				path, _ = filepath.Rel(fileset.RealPath(outputDirectory), filepath.Join(fileset.RealPath("."), path))
			}
			flags = append(flags, name+"="+filepath.ToSlash(path))
		}
	}
	addPathFlags("--file", a.configPaths...)
	addPathFlags("--root", ".")
	addPathFlags("--root", a.rootDirectories...)
	if a.selection.Env != "" {
		flags = append(flags, "--env="+a.selection.Env)
	}
	return flags, nil
}
