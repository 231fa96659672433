package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/holds"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const holdIDDescription = "ID, such as pool/etl, dag/tag:finance or a quoted glob like 'dag/*'"

type holdFlags struct {
	duration    string
	reason      string
	pause       bool
	drain       bool
	waitTimeout string
	slots       int
	hasSlots    bool
}

func newHoldCommand(a *app) *cobra.Command {
	var flags holdFlags
	cmd := &cobra.Command{
		Use:   "hold ID",
		Short: "Temporarily suspend reconciliation of objects",
		Long: `Suspend reconciliation of the matching objects, by every damper process, until the hold expires or is released.

dag/tag:NAME selects the DAGs with that tag. With --drain, the command waits for the active runs, and exits 3 if any remain after --wait.

Holds of jobs are stored in Nomad, and all others in Airflow if there is one. -f is used only to locate the servers.`,
		Example: `  damper hold pool/etl --for 2h --reason 'warehouse is slow' --slots 2
  damper hold 'dag/*' --for 30m --reason 'database upgrade' --pause
  damper hold dag/tag:finance --for 4h --reason 'ledger migration' --drain --wait 1h`,
		Args: requireOneArg(holdIDDescription),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("wait") && !flags.drain {
				return errors.New("--wait requires --drain")
			}
			flags.hasSlots = cmd.Flags().Changed("slots")
			return a.runHold(cmd.Context(), args[0], flags)
		},
	}
	cmd.Flags().StringVar(&flags.duration, "for", "2h", "expire the hold after `DURATION`")
	cmd.Flags().StringVar(&flags.reason, "reason", "", "the `TEXT` that plans and the status page show; required")
	cmd.Flags().BoolVar(&flags.pause, "pause", false, "also pause the matching DAGs until the hold ends")
	cmd.Flags().BoolVar(&flags.drain, "drain", false, "like --pause, but pause each DAG only once its active runs have finished")
	cmd.Flags().StringVar(&flags.waitTimeout, "wait", "1h", "with --drain, wait up to `DURATION` for the active runs")
	cmd.Flags().IntVar(&flags.slots, "slots", 0, "also set the matching pools to `N` slots until the hold ends")
	a.addConfigFlags(cmd)
	a.addServerFlags(cmd)
	return cmd
}

func (f holdFlags) parseHold(idArg string) (reconcile.Hold, error) {
	duration, err := yamlnode.ParseDuration(f.duration)
	if err != nil || duration < time.Second {
		return reconcile.Hold{}, fmt.Errorf("--for needs a duration of at least 1s, such as 30m, 2h or 7d, but is %q", f.duration)
	}
	if strings.TrimSpace(f.reason) == "" {
		return reconcile.Hold{}, errors.New("--reason is required: plans and the status page show it to other operators")
	}
	id, err := holds.ParseID(idArg)
	if err != nil {
		return reconcile.Hold{}, err
	}
	if f.pause && f.drain {
		return reconcile.Hold{}, errors.New("--pause and --drain exclude each other: --pause pauses at once, and --drain after the active runs")
	}
	hold := reconcile.Hold{ID: id, Until: time.Now().Add(duration).Round(time.Second), Reason: f.reason, Pause: f.pause, Drain: f.drain}
	if f.hasSlots {
		hold.Slots = &f.slots
	}
	return hold, nil
}

func (a *app) runHold(ctx context.Context, idArg string, flags holdFlags) error {
	hold, err := flags.parseHold(idArg)
	if err != nil {
		return err
	}
	waitTimeout, err := yamlnode.ParseDuration(flags.waitTimeout)
	if err != nil || waitTimeout < 0 {
		return fmt.Errorf("--wait needs a duration, such as 0s, 30m or 2h, but is %q", flags.waitTimeout)
	}
	hold.By = findCIActor()
	target, err := a.loadTargetWithOptionalConfig(readWrite)
	if err != nil {
		return err
	}
	result, err := target.CreateHold(ctx, hold)
	escapedID := report.EscapeControlChars(hold.ID.String())
	for _, storedHold := range result.Stored {
		fmt.Printf("%s is %s\nThe hold is stored in %s.\n", escapedID, report.EscapeControlChars(result.Hold.String()), storedHold.Location)
		printDAGs("Paused", storedHold.Writes.PausedDAGs)
		printResizes("Resized", storedHold.Writes.ResizedPools)
	}
	if result.IsObjectAbsent {
		fmt.Fprintf(os.Stderr, "warning: %s matches nothing on the server; check the ID and the server address\n", escapedID)
	}
	if err != nil || !hold.Drain {
		return err
	}
	return runDrain(ctx, target, hold.ID, waitTimeout, result.Stored[0].Writes.PausedDAGs)
}

func printResizes(label string, resizes holds.PoolResizes) {
	for _, name := range slices.Sorted(maps.Keys(resizes)) {
		fmt.Printf("%s: pool/%s, slots %d -> %d\n", label, report.EscapeControlChars(name), resizes[name].From, resizes[name].To)
	}
}

func printDAGs(label string, dagIDs []string) {
	if len(dagIDs) > 0 {
		fmt.Printf("%s: %s\n", label, report.EscapeControlChars(strings.Join(dagIDs, ", ")))
	}
}
