package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/gitsource"
	"github.com/damper-ctl/damper/pkg/service"
)

// gitFlags selects the repository that contains the -f paths.
type gitFlags struct {
	url      string
	ref      string
	interval time.Duration
}

func (f *gitFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.url, "git", "", "read the -f paths from the git repository at `URL`: https, ssh or file")
	flags.StringVar(&f.ref, "git-ref", "", "the branch, tag or commit `REF` of --git; the default is the repository's default branch")
	flags.DurationVar(&f.interval, "git-interval", 10*time.Second, "the interval at which the service fetches --git")
}

// fetchRemote sets a.remote to the current commit of --git, if that flag is given. It runs before each command that takes -f.
func (a *app) fetchRemote(cmd *cobra.Command, _ []string) error {
	if !cmd.Flags().Changed("git") {
		for _, name := range []string{"git-ref", "git-interval"} {
			if cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s needs --git", name)
			}
		}
		return nil
	}
	if cmd.Flags().Changed("git-ref") && a.git.ref == "" {
		return errors.New("--git-ref is empty; check for an empty shell variable, or omit the flag for the default branch")
	}
	if err := a.validateGitFlags(); err != nil {
		return err
	}
	var err error
	a.remote, err = fetchCommit(cmd.Context(), a.git.url, a.git.ref)
	return err
}

// fetchCommit returns a remote that has ref checked out.
func fetchCommit(ctx context.Context, url, ref string) (*gitsource.Remote, error) {
	remote, err := gitsource.NewRemote(url, ref, os.Getenv)
	if err != nil {
		return nil, fmt.Errorf("--git: %w", err)
	}
	if err := remote.Fetch(ctx); err != nil {
		return nil, err
	}
	remote.CheckOut()
	return remote, nil
}

func (a *app) validateGitFlags() error {
	switch {
	case len(a.configPaths) == 0:
		return errors.New("--git needs -f with a path in the repository, such as `-f state/` or `-f .`")
	case len(a.rootDirectories) > 0:
		return errors.New("--root cannot be used with --git: the configuration may reference every file in the repository, and none outside it")
	case a.git.interval <= 0:
		return fmt.Errorf("--git-interval must be greater than 0, but is %s", a.git.interval)
	}
	for _, path := range a.configPaths {
		if path == loader.Stdin || !filepath.IsLocal(path) {
			return fmt.Errorf("-f %s: with --git, each path must be relative to the root of the repository, and inside it", path)
		}
	}
	return nil
}

// getRepository returns the source of the configuration's commit: remote, unless that is nil.
func (a *app) getRepository(remote *gitsource.Remote) service.Repository {
	if remote != nil {
		return remote
	}
	return gitsource.NewWorkTree(a.configPaths)
}
