package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func newAlertsCommand(a *app) *cobra.Command {
	testCommand := &cobra.Command{
		Use:   "test [RECEIVER]...",
		Short: "Send a sample alert to each receiver",
		Long: "Send a sample alert to each receiver, or to the named receivers. It calls neither Airflow nor Nomad, and exits 1 if\n" +
			"any delivery fails. The sample is a failed run, so PagerDuty opens an incident.",
		Example: "  damper alerts test -f state/\n  damper alerts test -f state/ team",
		RunE:    func(cmd *cobra.Command, names []string) error { return a.runAlertsTest(cmd.Context(), names) },
	}
	a.addConfigFlags(testCommand)
	addSecretStoreFlags(testCommand)
	cmd := &cobra.Command{
		Use:   "alerts",
		Short: "Test the alert receivers",
		Args:  requireNoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(testCommand)
	return cmd
}

func (a *app) runAlertsTest(ctx context.Context, receiverNames []string) error {
	target, err := a.loadTarget(readOnly)
	if err != nil {
		return err
	}
	results, err := target.SendSampleAlerts(ctx, receiverNames)
	if err != nil {
		return err
	}
	failureCount := 0
	for _, result := range results {
		outcome := "sent"
		if result.Err != nil {
			outcome = "failed: " + result.Err.Error()
			failureCount++
		}
		fmt.Printf("%s (%s): %s\n", result.Name, result.Receiver.Service, outcome)
	}
	if failureCount > 0 {
		return fmt.Errorf("%d of %d receivers did not accept the sample alert", failureCount, len(results))
	}
	return nil
}
