package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/holds"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/target"
)

func newReleaseCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release ID",
		Short: "Release holds, and DAG pauses by an operator or the scheduler",
		Long: `Release the holds that match the ID, resume the DAGs that they paused, and restore the pools that they resized.

If no hold matches, it instead unpauses the matching DAGs that an operator or the scheduler paused, and lists them.`,
		Example: "  damper release pool/etl\n  damper release 'dag/*' -f state/",
		Args:    requireOneArg(holdIDDescription),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.runRelease(cmd.Context(), args[0]) },
	}
	a.addConfigFlags(cmd)
	a.addServerFlags(cmd)
	return cmd
}

func (a *app) runRelease(ctx context.Context, idArg string) error {
	id, err := holds.ParseID(idArg)
	if err != nil {
		return err
	}
	target, err := a.loadTargetWithOptionalConfig(readWrite)
	if err != nil {
		return err
	}
	results, err := target.ReleaseHolds(ctx, id, func(holder string) {
		fmt.Fprintln(os.Stderr, "waiting for the apply of", report.EscapeControlChars(holder))
	})
	if err != nil {
		return err
	}
	var errs []error
	for _, result := range results {
		if result.Err != nil {
			printReleasedPauses(result.Pauses)
			errs = append(errs, result.Err)
			continue
		}
		printReleaseResult(id, result)
		if len(result.Holds.Remaining) > 0 {
			widerHold := result.Holds.Remaining[0]
			message := fmt.Sprintf("%s is still covered by the wider hold %s, %s", id, widerHold.ID, widerHold)
			errs = append(errs, errors.New(report.EscapeControlChars(message)))
		}
	}
	return errors.Join(errs...)
}

func printReleaseResult(id resource.ID, result target.ReleaseResult) {
	for _, releasedID := range result.Holds.Released {
		fmt.Printf("Released %s.\n", report.EscapeControlChars(releasedID.String()))
	}
	if len(result.Holds.Released) == 0 {
		fmt.Printf("No hold in %s matches %s.\n", result.Location, report.EscapeControlChars(id.String()))
	}
	printDAGs("Resumed", result.Holds.Resumed)
	printResizes("Restored", result.Holds.RestoredPools)
	if result.Holds.ResumedByService {
		fmt.Println("The service has resumed the DAGs.")
	}
	printReleasedPauses(result.Pauses)
	if pauses := result.Pauses; pauses != nil && len(pauses.UnpausedDAGs)+len(pauses.DeclaredPausedDAGs) == 0 {
		fmt.Println("No matching DAG that was last applied as running is paused.")
	}
}

func printReleasedPauses(pauses *holds.PauseReleaseResult) {
	if pauses != nil {
		printDAGs("Released the manual pause, and unpaused", pauses.UnpausedDAGs)
		printDAGs("Released the manual pause, but declared paused at present", pauses.DeclaredPausedDAGs)
	}
}
