package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/holds"
	"github.com/damper-ctl/damper/pkg/report"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/target"
	"github.com/damper-ctl/damper/pkg/textutil"
)

const maxDAGsInProgressLine = 5

// drainPrinter prints each change in the progress of a drain once.
type drainPrinter struct {
	pausedDAGs []string
	lastLine   string
}

// runDrain returns exitPending if runs remain after timeout. pausedDAGs have already been printed.
func runDrain(ctx context.Context, drainTarget *target.Target, id resource.ID, timeout time.Duration, pausedDAGs []string) error {
	printer := drainPrinter{pausedDAGs: pausedDAGs}
	progress, err := drainTarget.WaitForDrain(ctx, id, timeout, printer.printStep)
	if err != nil {
		return err
	}
	if len(progress.DrainingDAGs) == 0 {
		fmt.Printf("Drained: the hold has paused %s.\n", textutil.FormatCount(len(progress.PausedDAGs), "DAG"))
		return nil
	}
	printDAGs("Still draining", progress.DrainingDAGs)
	for _, run := range progress.ActiveRuns {
		fmt.Println("  " + report.EscapeControlChars(fmt.Sprintf("%s  %s  %s", resource.KindDAG.ID(run.DAG), run.ID, run.State)))
	}
	fmt.Println("The hold stays in effect. The service, an apply or this command pauses each remaining DAG once it is idle.")
	return exitPending
}

func (p *drainPrinter) printStep(progress holds.DrainProgress, err error) {
	if err != nil {
		p.printProgressLine("warning: " + err.Error())
		return
	}
	printDAGs("Paused", slices.DeleteFunc(slices.Clone(progress.PausedDAGs), func(dagID string) bool {
		_, wasPrinted := slices.BinarySearch(p.pausedDAGs, dagID)
		return wasPrinted
	}))
	p.pausedDAGs = progress.PausedDAGs
	if len(progress.ActiveRuns) > 0 {
		p.printProgressLine(fmt.Sprintf("waiting for %s of %s",
			textutil.FormatCount(len(progress.ActiveRuns), "active run"), textutil.JoinFirst(progress.DrainingDAGs, maxDAGsInProgressLine)))
	}
}

func (p *drainPrinter) printProgressLine(line string) {
	if line != p.lastLine {
		fmt.Fprintln(os.Stderr, report.EscapeControlChars(line))
	}
	p.lastLine = line
}
