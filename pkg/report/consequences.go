package report

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// ListConsequences describes the data that the write of change loses, the secrets that overwrite existing values,
// and the effects on running or future work.
func ListConsequences(change reconcile.Change) []string {
	if change.State == reconcile.StateFailed && !change.Applied {
		return nil // no data is lost, and the reason for a refused delete already describes the data
	}
	var consequences []string
	if change.Destructive {
		verb := "would lose"
		if change.Applied {
			verb = "lost"
		}
		consequences = append(consequences, "destructive: "+verb+" "+strings.Join(change.DataLoss, ", and "))
	}
	if len(change.ReplacedSecrets) > 0 {
		verb := "an apply replaces"
		if change.Applied {
			verb = "replaced"
		}
		consequences = append(consequences, verb+" the secret in `"+strings.Join(change.ReplacedSecrets, "`, `")+"`")
	}
	return append(consequences, change.Consequences...)
}
