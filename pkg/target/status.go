package target

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// ReportHolds returns a report that has only the active holds that match selector. It needs no configuration.
func (t *Target) ReportHolds(ctx context.Context, selector resource.Selector) (*reconcile.Report, error) {
	servers, err := t.selectHoldServers(t.newClientSet(clientOptions{}), reconcile.AllObjects)
	if err != nil {
		return nil, err
	}
	report := &reconcile.Report{Time: time.Now(), DryRun: true}
	for _, server := range servers {
		holds, err := server.holds.ListHolds(ctx)
		if err != nil {
			return nil, err
		}
		for _, hold := range holds {
			if hold.Warning != "" && !slices.Contains(report.Warnings, hold.Warning) {
				report.Warnings = append(report.Warnings, hold.Warning)
			}
			mayMatchByTag := hold.ID.SelectsByTag() && selector.MatchesKind(resource.KindDAG)
			isSelected := mayMatchByTag || selector.Matches(hold.ID) || slices.ContainsFunc(selector, hold.ID.Matches)
			if isSelected && (hold.Until.After(report.Time) || hold.Pending) {
				report.Holds = append(report.Holds, hold)
			}
		}
	}
	slices.SortStableFunc(report.Holds, func(a, b reconcile.Hold) int { return a.ID.Compare(b.ID) })
	report.Source = t.describeSource(t.hasAirflowAddress(), t.hasNomadAddress())
	return report, nil
}

// describeSource returns the environment and the commit of the configuration, and the selected servers.
func (t *Target) describeSource(withAirflow, withNomad bool) reconcile.Source {
	source := reconcile.Source{Environment: t.state.Env, Commit: t.state.Revision.Commit, Dirty: t.state.Revision.Dirty, HasPolicy: t.state.HasPolicy}
	clients := t.newClientSet(clientOptions{})
	if withAirflow {
		if client, err := clients.getAirflow(); err == nil {
			source.Servers = append(source.Servers, formatAddress(client.URL(), t.resolveAirflowAddress()))
		}
	}
	if withNomad {
		var declaredAddress secret.Text
		if t.state.Nomad != nil && !t.options.NomadAddress.IsSet {
			declaredAddress = t.state.Nomad.Address
		}
		if client, err := clients.getNomad(); err == nil {
			source.Servers = append(source.Servers, formatAddress(client.Address(), declaredAddress))
		}
	}
	return source
}

// formatAddress returns the references of declaredAddress in place of url if it is secret.
func formatAddress(url string, declaredAddress secret.Text) string {
	if !declaredAddress.IsSecret() {
		return secret.RedactCredentials(url)
	}
	template, _ := declaredAddress.Template()
	return cmp.Or(secret.RedactCredentials(template), secret.Redacted)
}
