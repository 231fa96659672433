package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/config"
)

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of the configuration, for editors",
		Example: "  damper schema > state/damper.schema.json",
		Args:    requireNoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := os.Stdout.Write(config.Schema)
			return err
		},
	}
}
