package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/gitsource"
	"github.com/damper-ctl/damper/pkg/target"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// app holds the flags that commands share.
type app struct {
	configPaths     []string
	rootDirectories []string
	environments    loader.EnvironmentPatterns
	selection       loader.Selection // Env is empty if environments may select several
	git             gitFlags
	remote          *gitsource.Remote // nil without --git

	airflowURL      addressFlag
	nomadAddress    addressFlag
	allowedSSHHosts []string

	openSecretStores func(environment string) loader.SecretStores // nil for a command that needs no secrets

	logLevel     logLevelFlag
	cachedLogger *zap.Logger
}

// addressFlag distinguishes an empty value from an omitted flag.
type addressFlag target.AddressOverride

func (f *addressFlag) String() string { return f.URL }
func (f *addressFlag) Type() string   { return "string" }

func (f *addressFlag) Set(url string) error {
	(*target.AddressOverride)(f).AddFlagValue(url)
	return nil
}

func (a *app) addConfigFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&a.configPaths, "file", "f", nil, "read the configuration from `PATH`: a file, a directory of .yaml and .yml files, or - for stdin; repeatable")
	flags.StringArrayVar((*[]string)(&a.environments), "env", nil, "select the environment `NAME`")
	flags.StringArrayVar(&a.selection.SetFlags, "set", nil, "override one value, as `a.b=c`; repeatable")
	flags.StringArrayVar(&a.rootDirectories, "root", nil, "also allow the configuration to reference files under `DIR`; repeatable")
	_ = cmd.MarkFlagDirname("root") // fails only for an undefined flag
	a.git.addFlags(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if err := a.parseEnvironmentFlags(cmd); err != nil {
			return err
		}
		a.configureSecretStores(cmd)
		return a.fetchRemote(cmd, args)
	}
}

func (a *app) addServerFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&a.airflowURL, "airflow-url", "Airflow's `URL`, NAME=URL for one environment, or empty for none; overrides the configuration, which overrides AIRFLOW_URL")
	flags.Var(&a.nomadAddress, "nomad-address", "Nomad's `URL`, NAME=URL for one environment, or empty for none; overrides the configuration, which overrides NOMAD_ADDR")
	addSecretStoreFlags(cmd)
	flags.StringArrayVar(&a.allowedSSHHosts, "ssh-host", nil, "allow SSH only to addresses that match `GLOB`, or to none; repeatable")
}

// accessMode determines whether a command may write to its target.
type accessMode int

const (
	readOnly accessMode = iota
	readWrite
)

func (a *app) newTargetOptions(mode accessMode) target.Options {
	return target.Options{
		AirflowURL:      target.AddressOverride(a.airflowURL),
		NomadAddress:    target.AddressOverride(a.nomadAddress),
		AllowedSSHHosts: a.allowedSSHHosts,
		ReadOnly:        mode == readOnly,
		Getenv:          os.Getenv,
		IsOneOfSeveral:  a.environments.MaySelectSeveral(),
		Actor:           describeActor(),
		Logger:          a.logger(),
	}
}

// loadTarget returns the target of the configuration, and fails if there is no -f flag.
func (a *app) loadTarget(mode accessMode) (*target.Target, error) {
	state, err := a.loadState()
	if err != nil {
		return nil, err
	}
	return target.New(state, a.newTargetOptions(mode)), nil
}

// loadTargetWithOptionalConfig is loadTarget for a command that also works with only flags and environment variables.
func (a *app) loadTargetWithOptionalConfig(mode accessMode) (*target.Target, error) {
	if len(a.configPaths) == 0 {
		options := a.newTargetOptions(mode)
		options.SecretStores = a.openSecretStores("")
		return target.New(nil, options), nil
	}
	return a.loadTarget(mode)
}

var errNoConfig = errors.New("specify the configuration with -f, as in `-f state/`")

// readStdin caches its result, because a service reloads its configuration.
var readStdin = sync.OnceValues(func() ([]byte, error) { return fileset.ReadAll(os.Stdin) })

// newLoaderInput describes the -f paths. They are in remote, unless that is nil.
func (a *app) newLoaderInput(remote *gitsource.Remote) (loader.Input, error) {
	if len(a.configPaths) == 0 {
		return loader.Input{}, errNoConfig
	}
	input := loader.Input{Paths: a.configPaths, Roots: a.rootDirectories, Getenv: os.Getenv, OpenSecretStores: a.openSecretStores}
	if slices.Contains(a.configPaths, loader.Stdin) {
		data, err := readStdin()
		if err != nil {
			return loader.Input{}, fmt.Errorf("read stdin: %w", err)
		}
		input.Stdin = bytes.NewReader(data)
	}
	if remote != nil {
		input.Repository = remote.Files()
	}
	return input, nil
}

func (a *app) loadTree() (*loader.Tree, error) {
	input, err := a.newLoaderInput(a.remote)
	if err != nil {
		return nil, err
	}
	return loader.Read(input), nil
}

// buildState returns the state of the environment name, with the --set flags.
func (a *app) buildState(tree *loader.Tree, name string) (*desired.State, error) {
	selection := a.selection
	selection.Env = name
	return tree.BuildState(selection)
}

// loadState loads the configuration and prints its warnings.
func (a *app) loadState() (*desired.State, error) {
	tree, err := a.loadTree()
	if err != nil {
		return nil, err
	}
	state, err := a.buildState(tree, a.selection.Env)
	if err != nil {
		return nil, err
	}
	printWarnings(state.Warnings)
	state.Revision, err = a.getRepository(a.remote).ReadRevision(tree.Contents())
	if err != nil {
		fmt.Fprintln(os.Stderr, "warning:", err)
	}
	return state, nil
}

func printWarnings(warnings yamlnode.Errors) {
	for _, warning := range warnings {
		fmt.Fprintf(os.Stderr, "%s: warning: %s\n", warning.Pos, warning.Message)
	}
}
