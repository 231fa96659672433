package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// The Makefile sets version and commit with -ldflags. After a plain `go build` they are empty, and the embedded
// build info is used.
var version, commit string

func formatVersion() string {
	var moduleVersion, revision string
	if info, ok := debug.ReadBuildInfo(); ok {
		moduleVersion = info.Main.Version
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				revision = setting.Value
			}
		}
	}
	return fmt.Sprintf("damper %s, commit %.12s, %s %s/%s",
		cmp.Or(version, moduleVersion), cmp.Or(commit, revision, "unknown"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version and the commit",
		Args:  requireNoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Println(formatVersion())
			return err
		},
	}
}
