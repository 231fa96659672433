package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/history"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// maxListedChanges limits the objects that the text format lists for one entry.
const maxListedChanges = 10

type historyFlags struct {
	since  string
	output outputFormat
}

func newHistoryCommand(a *app) *cobra.Command {
	var flags historyFlags
	cmd := &cobra.Command{
		Use:   "history [ID]...",
		Short: "List applies and edits; never writes",
		Long: `List damper's applies with their commits, and the edits in Airflow's audit log with their accounts. It prints no values.

With -f it lists the applies of that owner and environment, and otherwise those of all.`,
		Example: "  damper history -f state/\n  damper history pool/etl --since 30d -o json",
		RunE:    func(cmd *cobra.Command, ids []string) error { return a.runHistory(cmd.Context(), ids, flags) },
	}
	cmd.Flags().StringVar(&flags.since, "since", "7d", "list the last `DURATION`")
	flags.output.addFlagWithFormats(cmd, formatText, formatJSON)
	a.addConfigFlags(cmd)
	a.addServerFlags(cmd)
	return cmd
}

func (a *app) runHistory(ctx context.Context, ids []string, flags historyFlags) error {
	age, err := yamlnode.ParseDuration(flags.since)
	if err != nil {
		return fmt.Errorf("--since %q: %w", flags.since, err)
	}
	only, err := resource.ParseSelector(ids)
	if err != nil {
		return err
	}
	target, err := a.loadTargetWithOptionalConfig(readOnly)
	if err != nil {
		return err
	}
	result, err := target.ReadHistory(ctx, history.Query{Since: time.Now().Add(-age), Only: only})
	if err != nil {
		return err
	}
	for _, warning := range result.Warnings {
		fmt.Fprintln(os.Stderr, "warning:", report.EscapeControlChars(warning))
	}
	if flags.output == formatJSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(struct {
			Format int `json:"format"`
			history.History
		}{1, result})
	}
	if len(result.Entries) == 0 {
		fmt.Printf("No applies or edits in the last %s.\n", flags.since)
	}
	for _, entry := range result.Entries {
		printHistoryEntry(entry)
	}
	return nil
}

func printHistoryEntry(entry history.Entry) {
	heading := fmt.Sprintf("%s  %s by %s", entry.Time.UTC().Format("2006-01-02 15:04:05 UTC"), entry.Type, cmp.Or(entry.Actor, "an unknown account"))
	if entry.Owner != "" {
		heading += ", owner " + entry.Owner
	}
	if entry.Commit != "" {
		heading += fmt.Sprintf(", commit %.12s", entry.Commit)
	}
	if entry.Dirty {
		heading += " with uncommitted changes"
	}
	fmt.Println(report.EscapeControlChars(heading))
	listedChanges := entry.Changes[:min(len(entry.Changes), maxListedChanges)]
	for _, change := range listedChanges {
		fmt.Printf("    %s %s\n", change.Action, report.EscapeControlChars(change.ID))
	}
	if unlistedCount := len(entry.Changes) - len(listedChanges); unlistedCount > 0 {
		fmt.Printf("    and %d more; -o json lists them\n", unlistedCount)
	}
	if entry.OmittedCount > 0 {
		fmt.Printf("    %d further objects were written, whose IDs are not stored\n", entry.OmittedCount)
	}
}
