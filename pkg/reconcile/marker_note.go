package reconcile

import "cmp"

// describeMarkerUpdate returns the reason for a write that changes only the marker of an object that this owner already has.
func (c *comparison) describeMarkerUpdate() string {
	applied := c.object.Marker
	switch {
	case applied.File != c.newMarker.File:
		return "moved here from " + applied.File
	case applied.Protection != c.newMarker.Protection:
		return "protect: " + string(cmp.Or(applied.Protection, "unset")) + " -> " + string(cmp.Or(c.newMarker.Protection, "unset"))
	case c.object.markerErased:
		return "restores the ownership marker, which another writer erased"
	case c.descriptionChanged:
		return "records the changed `description` setting in the ownership marker"
	case c.specChanged:
		return "records the changed declaration in the ownership marker; no value changes"
	}
	return "adds a fingerprint of the secrets to the ownership marker"
}
