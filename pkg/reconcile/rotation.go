package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// SecretOrder records who last sent the referenced secrets of an object that a service manages. Their values are
// not in the configuration, so its generation does not order them. All fields are HMACs under Options.RotationKey.
type SecretOrder struct {
	// Service is the hash of the secrets that the service has.
	Service string `json:"service"`
	// Override is set if a one-shot apply has since sent secrets with another hash.
	Override string `json:"override,omitempty"`
	// Retired has the hashes that the service's rotations replaced, separated by spaces, until a one-shot apply sends other secrets.
	Retired string `json:"retired,omitempty"`
}

const maxRetiredHashCount = 4

func (p *planner) formatSupersededSecretReason(id resource.ID) string {
	if p.options.IsService {
		return "another damper has since sent its secrets, which may be newer; not sent until they change here"
	}
	return "a service has since rotated these secrets, so they are not sent; --force " + formatIDArgument(id) + " sends them"
}

// hashSecrets returns the hash of the referenced secrets, a dot, and the hash of all
// secrets. It returns "" if the object has no secret, or an unresolved one.
func (p *planner) hashSecrets(object *ObjectState) string {
	hashTexts := func(texts []secret.Text) string {
		// The key ID is dropped, because it would let a reader test guesses of a key that is a password.
		_, hash, _ := strings.Cut(p.options.RotationKey.Fingerprint(object.ID, texts), ".")
		return hash
	}
	allHash := hashTexts(object.Desired.Spec)
	if allHash == "" {
		return ""
	}
	referenced := slices.DeleteFunc(slices.Clone(object.Desired.Spec), func(text secret.Text) bool { return len(text.References()) == 0 })
	return fmt.Sprintf("%.8s.%.8s", hashTexts(referenced), allHash)
}

func hasReferences(declaration *Declaration) bool {
	return slices.ContainsFunc(declaration.Spec, func(text secret.Text) bool { return len(text.References()) > 0 })
}

// isLocalRotation reports whether the secrets that a service has are new to it.
func (p *planner) isLocalRotation(c *candidate) bool {
	previous := cmp.Or(p.options.SecretHashes[c.ID], c.comparison.entry.Secrets.Service)
	if c.SecretHash == "" || previous == "" || previous == c.SecretHash {
		return false
	}
	// A literal secret is part of the configuration, so it is as old as that is.
	previousReferenced, _, _ := strings.Cut(previous, ".")
	_, hasNewerClaim := p.findNewerClaim(c.ID)
	return !hasNewerClaim || !strings.HasPrefix(c.SecretHash, previousReferenced+".")
}

// hasSupersededSecrets reports whether another writer may have sent newer secrets than those of this process.
func (p *planner) hasSupersededSecrets(c *candidate) bool {
	if c.SecretHash == "" || c.SecretRotated {
		return false
	}
	order := c.comparison.entry.Secrets
	if !p.options.IsService {
		return slices.Contains(strings.Fields(order.Retired), c.SecretHash) && !p.isForced(c.ID)
	}
	if order.Service != "" {
		return cmp.Or(order.Override, order.Service) != c.SecretHash
	}
	// A newer configuration may have other literal secrets, which no digest covers.
	_, hasNewerClaim := p.findNewerClaim(c.ID)
	return hasNewerClaim
}

// guardSupersededSecret keeps a process from reverting a secret that another writer rotated. It lets the rest of a write through if it can.
func guardSupersededSecret(p *planner, c *candidate) {
	compared := c.comparison
	if !c.Exists || !p.hasSupersededSecrets(c) {
		return
	}
	c.hasSupersededSecrets = true
	onlySecretsDiffer := !compared.specChanged && !compared.descriptionDiffers && !c.object.hasOtherTeam() &&
		!slices.ContainsFunc(compared.differingFields, func(f Field) bool { return !f.isSecret() })
	omitted, canOmitAll := listOmittableFields(c)
	switch {
	case c.Action == ActionResend:
		c.cancelWrite(StateInSync, "")
		c.Warnings = append(slices.Clip(c.Warnings), p.formatSupersededSecretReason(c.ID))
	case !c.sendsValues():
	case c.Action == ActionUpdateMarker:
		c.MetadataOnly = true
	case onlySecretsDiffer, !canOmitAll && !compared.specChanged && c.Cause != CauseWindow && hasUnverifiedSecret(c):
		c.cancelWrite(StateSuperseded, p.formatSupersededSecretReason(c.ID))
	case canOmitAll:
		c.OmitFields = omitted
	default:
		c.hasSupersededSecrets = false // the new declaration cannot be sent without them
		return
	}
	c.ReplacedSecrets = nil
	if c.Marker != nil && c.object.Marker != nil {
		c.Marker.SecretFingerprint = c.object.Marker.SecretFingerprint
		c.Description = appendMarker(c.ID, compared.selectDescription(!c.keepsLiveState || compared.overridesKeptDescription()), c.Marker)
	}
}

// hasUnverifiedSecret reports whether a live secret may differ from the declared one.
func hasUnverifiedSecret(c *candidate) bool {
	return slices.ContainsFunc(c.object.Fields, func(f Field) bool { return f.isSecret() && (f.Hidden || f.differs()) })
}

// listOmittableFields returns the managed fields that contain such a secret and no other difference, and whether that covers all of them.
func listOmittableFields(c *candidate) (omitted []string, coversAll bool) {
	remaining := slices.DeleteFunc(slices.Clone(c.object.Fields), func(f Field) bool { return !f.isSecret() || !f.Hidden && !f.differs() })
	for _, name := range c.object.Desired.ManagedFields {
		isWithin := func(f Field) bool { return strings.HasPrefix(f.Name, name) }
		if slices.ContainsFunc(remaining, isWithin) && !slices.ContainsFunc(c.comparison.differingFields, isWithin) {
			omitted = append(omitted, name)
			remaining = slices.DeleteFunc(remaining, isWithin)
		}
	}
	return omitted, len(remaining) == 0
}

// buildSecretOrder returns the SecretOrder of an object after its change.
func (p *planner) buildSecretOrder(c *candidate) SecretOrder {
	order := c.comparison.entry.Secrets
	switch {
	case !hasReferences(c.object.Desired):
		return SecretOrder{}
	case c.SecretHash == "" || c.hasSupersededSecrets:
		return order
	case p.options.IsService && c.SecretRotated:
		return SecretOrder{Service: c.SecretHash, Retired: p.retireHashes(c)}
	case p.options.IsService:
		return SecretOrder{Service: c.SecretHash, Retired: order.Retired}
	case order.Service == "" || !c.sendsValues():
		return order
	case order.Service == c.SecretHash:
		return SecretOrder{Service: order.Service}
	}
	return SecretOrder{Service: order.Service, Override: c.SecretHash}
}

// retireHashes returns SecretOrder.Retired after a service's rotation.
func (p *planner) retireHashes(c *candidate) string {
	if c.comparison.specChanged {
		return "" // the generation orders a changed declaration, and a later commit may restore the old one
	}
	order := c.comparison.entry.Secrets
	retired := append(strings.Fields(order.Retired), order.Service)
	// After a restart without a fingerprint key, a new login credential cannot be distinguished from a rotation.
	_, hasSeenEarlierSecrets := p.options.SecretHashes[c.ID]
	if hasSeenEarlierSecrets || !secret.Text(p.options.FingerprintKey).IsZero() {
		retired = append(retired, order.Override)
	}
	retired = slices.DeleteFunc(retired, func(hash string) bool { return hash == "" || hash == c.SecretHash })
	return strings.Join(retired[max(0, len(retired)-maxRetiredHashCount):], " ")
}
