package reconcile

import (
	"github.com/damper-ctl/damper/pkg/secret"
)

// ReviewFingerprints identify the values of a write in a saved plan, including those that the plan does not show.
type ReviewFingerprints struct {
	// Declaration excludes the values of secrets. It is empty for a delete.
	Declaration string `json:"declaration,omitempty"`
	// Secrets and Live are HMACs of the declared secrets and of the live values that the write replaces. They need a FingerprintKey.
	Secrets string `json:"secrets,omitempty"`
	Live    string `json:"live,omitempty"`
}

// KeyedFingerprintsDiffer reports whether two HMACs have the same key and different values.
func KeyedFingerprintsDiffer(first, second string) bool {
	return haveSameKey(first, second) && first != second
}

func (p *planner) attachReviewFingerprints(c *candidate) {
	if c.Action == ActionNone && c.State != StatePending {
		return
	}
	var liveValues []secret.Text
	if c.comparison == nil {
		liveValues = c.object.LiveValue
	} else {
		c.Fingerprints.Declaration = hashDeclaration(16, c.ID, c.object.Desired)
		c.Fingerprints.Secrets = c.comparison.newMarker.SecretFingerprint
		for _, field := range c.comparison.differingFields {
			if field.Live != nil && c.sendsValues() {
				liveValues = append(liveValues, *field.Live)
			}
		}
	}
	if len(liveValues) > 0 {
		c.Fingerprints.Live = ValueFingerprint{Salt: c.ID.String()}.computeKeyed(liveValues, p.options.FingerprintKey)
	}
}
