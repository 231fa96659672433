package reconcile

import (
	"slices"

	"github.com/damper-ctl/damper/pkg/secret"
)

// compareWithLastApplied sets the fields of c that relate the declaration to the marker and the apply record.
func (p *planner) compareWithLastApplied(c *comparison) {
	object, declaration, applied := c.object, c.object.Desired, c.object.Marker
	if declaration.Unmarked {
		c.valuesChanged = c.hasEntry && c.entry.SpecFingerprint != c.newMarker.SpecFingerprint
		return
	}
	if applied == nil {
		return
	}
	spec := declaration.selectSpec(applied)
	c.specChanged = !applied.MatchesSpec(spec, declaration.Windows)
	secretFingerprint := p.options.FingerprintKey.Fingerprint(object.ID, spec)
	c.secretsComparable = haveSameKey(applied.SecretFingerprint, secretFingerprint)
	c.secretsRotated = c.secretsComparable && applied.SecretFingerprint != secretFingerprint
	c.descriptionChanged = applied.DescriptionFingerprint != c.newMarker.DescriptionFingerprint

	switch {
	case isKeptData(object):
		result := p.compareKeptValue(c)
		c.valuesChanged = result == equalityDifferent
		c.changeUndetermined = result == equalityUnknown
	case declaration.Keep && declaration.IsGenerated && applied.Version == legacyMarkerVersion && !object.hasLiveSpecOfMarker():
		c.changeUndetermined = c.specChanged // the upgrade alone must not replace a manual edit
	case declaration.Keep:
		c.valuesChanged = c.secretsRotated || c.specChanged && !declaration.wasPlainTextIn(applied)
	default:
		c.valuesChanged = c.secretsRotated || c.specChanged
	}
	c.markerOutdated = c.descriptionChanged || c.isTeamEdited() || c.specChanged && !c.valuesChanged || object.markerErased ||
		applied.File != c.newMarker.File || applied.Protection != c.newMarker.Protection
}

// isKeptData reports whether an object has `drift: keep` and stores data that operators or tasks write.
func isKeptData(object *ObjectState) bool {
	return object.Desired.Keep && !object.Desired.Unmarked && object.ID.Kind.Info().StoresLiveData
}

// compareKeptValue determines whether the declared value of a kept object is the last applied one.
func (p *planner) compareKeptValue(c *comparison) equality {
	object, applied := c.object, c.object.Marker
	if applied.Owner != "" && applied.Owner != p.owner {
		return equalitySame // --take-over changes only the owner
	}
	recorded := c.entry.Value.compare(object.Desired.listValue(), p.options.FingerprintKey)
	_, recordedMarker := SplitMarker(object.ID, c.entry.Marker)
	if recordedMarker != nil && (applied.Version == legacyMarkerVersion || applied.SpecFingerprint == recordedMarker.SpecFingerprint) {
		return recorded
	}
	// There is no entry, or a crash between the write of the object and that of the record has left an outdated one.
	// An edit since that entry is applied, unless the marker shows that it already was.
	if recorded == equalityDifferent && (c.specChanged || slices.ContainsFunc(object.Desired.Spec, isLiteralSecret)) {
		return equalityDifferent
	}
	hasSecret := applied.HasUnmaskedSecret || slices.ContainsFunc(object.Desired.Spec, secret.Text.IsSecret)
	coversFormatting := applied.Version == legacyMarkerVersion && object.Desired.LegacySpec != nil
	switch {
	case !c.specChanged && c.secretsRotated:
		return equalityDifferent
	case !c.specChanged, object.Desired.wasPlainTextIn(applied):
		return equalitySame
	case (hasSecret || coversFormatting) && !object.LiveIsLastApplied:
		// The fingerprint also changes with the name of a reference, or with the formatting.
		return equalityUnknown
	}
	return equalityDifferent
}

// isLiteralSecret reports whether text has a secret that is typed in the configuration. No SpecFingerprint covers one.
func isLiteralSecret(text secret.Text) bool {
	_, hasTemplate := text.Template()
	return !hasTemplate
}
