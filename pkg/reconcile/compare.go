package reconcile

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// comparison is the three-way comparison of a declared object: declaration, marker (last applied) and live state.
type comparison struct {
	object *ObjectState
	// newMarker is the marker that the declaration would get.
	newMarker Marker

	entry    LastApplied
	hasEntry bool

	// Declared against live.
	differingFields     []Field
	descriptionDiffers  bool
	hasHiddenValues     bool // a value is masked by the server, or unresolved
	hasAmbiguousValues  bool // the server re-serialises a number, so the stored digits are unknown
	hasReformattedValue bool // sending an equal value could change the stored text

	// Declared against last applied. All are false if there is no marker and no entry.
	specChanged        bool
	secretsComparable  bool // both secret fingerprints use the same HMAC key
	secretsRotated     bool
	valuesChanged      bool // the declared value is known to have changed
	changeUndetermined bool // the declaration of a kept object changed, but its value may not have
	descriptionChanged bool
	markerOutdated     bool // the marker must be written even if the values need not
}

func (p *planner) compareObject(object *ObjectState) *comparison {
	declaration := object.Desired
	c := &comparison{object: object, newMarker: p.newMarker(object)}
	c.entry, c.hasEntry = p.observed.findLastApplied(object.ID)
	c.hasHiddenValues = slices.ContainsFunc(declaration.Spec, secret.Text.IsUnresolved)
	for _, field := range object.Fields {
		if field.differs() {
			c.differingFields = append(c.differingFields, field)
		}
		c.hasHiddenValues = c.hasHiddenValues || field.Hidden && !field.Reformatted
		c.hasAmbiguousValues = c.hasAmbiguousValues || field.Hidden && field.Reformatted
		c.hasReformattedValue = c.hasReformattedValue || field.Reformatted
	}
	c.descriptionDiffers = declaration.Description != nil && c.declaredDescription() != object.Description
	p.compareWithLastApplied(c)
	return c
}

func (p *planner) newMarker(object *ObjectState) Marker {
	declaration := object.Desired
	marker := Marker{
		Version:                markerVersion,
		Owner:                  p.owner,
		SpecFingerprint:        declaration.SpecFingerprint(),
		DescriptionFingerprint: declaration.descriptionFingerprint(),
		TeamFingerprint:        declaration.computeTeamFingerprint(),
		SecretFingerprint:      p.options.FingerprintKey.Fingerprint(object.ID, declaration.Spec),
		Protection:             declaration.Protection,
		ManagedFields:          strings.Join(declaration.ManagedFields, managedFieldSeparator),
	}
	if p.owner != "" {
		marker.File = declaration.File
	}
	marker.HasUnmaskedSecret = slices.ContainsFunc(object.Fields, func(field Field) bool {
		if field.Desired == nil || !field.Desired.IsSecret() {
			return false
		}
		maskedByKey := object.ID.Kind == resource.KindVariable && secret.IsSensitiveName(object.ID.Name)
		return !maskedByKey && !secret.IsSensitiveName(field.Name)
	})
	return marker
}

// declaredDescription omits a marker that was pasted into the configuration with the text.
func (c *comparison) declaredDescription() string {
	text, _ := SplitMarker(c.object.ID, *c.object.Desired.Description)
	return text
}

func (c *comparison) liveStateDiffers() bool {
	return len(c.differingFields) > 0 || c.descriptionDiffers || c.object.hasOtherTeam()
}

// overridesKeptDescription reports whether the description of a kept object is written although its values are not.
func (c *comparison) overridesKeptDescription() bool {
	return c.descriptionChanged || (c.object.Marker == nil || c.object.markerErased) && c.object.Description == ""
}

// selectDescription returns the description to write, without a marker.
func (c *comparison) selectDescription(overwrite bool) string {
	if c.descriptionDiffers && overwrite {
		return c.declaredDescription()
	}
	return c.object.Description
}

func (c *comparison) determineCause() Cause {
	object := c.object
	onlyWindowValues := !slices.ContainsFunc(c.differingFields, func(f Field) bool { return !f.hasWindowValue() })
	switch {
	case c.valuesChanged, (c.descriptionDiffers && c.descriptionChanged || object.hasOtherTeam() && c.isTeamEdited()) && onlyWindowValues:
		return CauseConfig
	case object.Exists && !c.liveStateDiffers():
		return ""
	case object.Exists && onlyWindowValues && !c.descriptionDiffers && !object.hasOtherTeam() && (object.Marker != nil || object.Desired.Unmarked):
		return CauseWindow
	case object.Marker == nil && (!object.Desired.Unmarked || !c.hasEntry || !object.Exists):
		return ""
	case !c.secretsComparable && slices.ContainsFunc(c.differingFields, Field.isSecret):
		return "" // the secret may have been rotated
	}
	return CauseDrift
}

func (c *comparison) buildDiffs() []FieldDiff {
	object := c.object
	liveWasSecret := c.specChanged && object.Marker.HasUnmaskedSecret && !object.hasLiveSpecOfMarker()
	// If the declaration changed and no visible value differs, the change is in a value that cannot be checked.
	changeIsHidden := c.valuesChanged && (c.secretsRotated || len(c.differingFields) == 0 && len(object.Desired.Windows) == 0)
	var diffs []FieldDiff
	for _, field := range object.Fields {
		mayHaveChanged := changeIsHidden && (field.Hidden || field.isUnresolved()) &&
			(field.isSecret() || c.specChanged)
		switch {
		case !object.Exists && field.Desired != nil:
			diffs = append(diffs, FieldDiff{Field: field.Name, New: formatValue(field.Desired, false)})
		case field.differs() || mayHaveChanged:
			diffs = append(diffs, FieldDiff{
				Field: field.Name,
				Old:   formatValue(field.Live, field.isSecret() || liveWasSecret),
				New:   formatValue(field.Desired, field.isSecret()),
			})
		}
	}
	if c.descriptionDiffers {
		diff := FieldDiff{Field: "description", New: new(c.declaredDescription())}
		if object.Exists {
			diff.Old = new(object.Description)
		}
		diffs = append(diffs, diff)
	}
	return append(diffs, object.listTeamDiffs()...)
}

func formatValue(value *secret.Text, isSecret bool) *string {
	switch {
	case value == nil:
		return nil
	case isSecret:
		return new(secret.Redacted)
	}
	return new(value.String())
}
