package reconcile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// annotateDataLoss labels an update that overwrites data which the configuration cannot recreate, and names the secrets that it replaces.
func (p *planner) annotateDataLoss(c *candidate) {
	object := c.object
	if !object.Exists || !c.sendsValues() {
		return
	}
	overwritten := listOverwrittenFields(object)
	for _, field := range object.Fields {
		// A plan without the secret's value must name it too, because the apply will have that value.
		if hasLiveValue(object, field) && field.Desired != nil && field.Desired.IsSecret() && (field.Hidden || field.differs() || field.isUnresolved()) {
			c.ReplacedSecrets = append(c.ReplacedSecrets, field.Name)
		}
	}
	var losses []string
	if len(overwritten) > 0 && c.Cause != CauseWindow && (c.comparison.entry.wasKept() || isKeptData(object)) {
		losses = p.describeKeptValueLoss(object)
	}
	// A format 1 marker does not list the managed fields. They are assumed to be those that are declared now.
	if object.Marker == nil || object.Marker.Version != legacyMarkerVersion {
		for _, data := range listUnmanagedData(object) {
			if slices.ContainsFunc(overwritten, func(f Field) bool { return strings.HasPrefix(f.Name, data.Field) }) {
				losses = append(losses, data.describe())
			}
		}
	}
	c.setDataLoss(losses)
}

// listOverwrittenFields returns the fields whose live value a write of the declared values changes, or may change.
func listOverwrittenFields(object *ObjectState) []Field {
	return slices.DeleteFunc(slices.Clone(object.Fields), func(field Field) bool {
		return !hasLiveValue(object, field) || !field.Hidden && !field.differs()
	})
}

// hasLiveValue reports whether the server has a value in field, or may have one.
func hasLiveValue(object *ObjectState, field Field) bool {
	isStored := func(data StoredData) bool { return data.Field == field.Name }
	return field.Live != nil && (!slices.Contains(object.Desired.ManagedFields, field.Name) || slices.ContainsFunc(object.StoredData, isStored))
}

func (c *Change) setDataLoss(losses []string) {
	c.Destructive = len(losses) > 0
	c.DataLoss = losses
}

// describeDeleteLoss lists what deleting an undeclared object would lose.
func (p *planner) describeDeleteLoss(object *ObjectState) []string {
	var losses []string
	entry, hasEntry := p.observed.findLastApplied(object.ID)
	if entry.wasKept() || !hasEntry && mayHaveBeenKept(object) {
		losses = p.describeKeptValueLoss(object)
	}
	for _, data := range listUnmanagedData(object) {
		losses = append(losses, data.describe())
	}
	return losses
}

// mayHaveBeenKept reports whether a variable or a pool differs from a format 1 marker, or may. That
// format predates the apply record, so only a later entry shows whether the object has `drift: keep`.
func mayHaveBeenKept(object *ObjectState) bool {
	isValue := object.ID.Kind == resource.KindVariable || object.ID.Kind == resource.KindPool
	return isValue && object.Marker != nil && object.Marker.Version == legacyMarkerVersion && !object.LiveIsLastApplied
}

// describeKeptValueLoss returns nothing if the live value of a kept object is known to be the last applied one.
func (p *planner) describeKeptValueLoss(object *ObjectState) []string {
	entry, _ := p.observed.findLastApplied(object.ID)
	switch result := entry.Value.compare(object.LiveValue, p.options.FingerprintKey); {
	case result == equalitySame, object.LiveIsLastApplied:
		return nil
	case result == equalityDifferent:
		return []string{"the live value, which differs from the last applied one"}
	}
	return []string{"the live value, which may differ from the last applied one"}
}

// listUnmanagedData returns the stored data that the last applied declaration did not provide.
func listUnmanagedData(object *ObjectState) []StoredData {
	return slices.DeleteFunc(slices.Clone(object.StoredData), func(data StoredData) bool {
		return object.Marker != nil && slices.Contains(strings.Split(object.Marker.ManagedFields, managedFieldSeparator), data.Field)
	})
}

func (d StoredData) describe() string {
	if d.Unconfirmed {
		return fmt.Sprintf("any `%s` that was set on the server, which does not show whether there is one", d.Field)
	}
	return fmt.Sprintf("the `%s` that is stored only on the server", d.Field)
}

func (p *planner) isForced(id resource.ID) bool {
	return len(p.options.Force) > 0 && p.options.Force.Matches(id)
}

// guardDataLoss refuses a delete of a protected object, and by default a destructive one.
func guardDataLoss(p *planner, c *candidate) {
	losses := p.describeDeleteLoss(c.object)
	c.setDataLoss(losses)
	protection := c.object.Marker.Protection
	switch {
	case p.isForced(c.ID), protection == ProtectionOff:
	case protection == ProtectionOn:
		c.cancelWrite(StateFailed, fmt.Sprintf("not deleted: last applied with `protect: true`; --force %s deletes it", formatIDArgument(c.ID)))
	case len(losses) > 0:
		c.refuseDestructiveDelete()
	}
}

func (c *Change) refuseDestructiveDelete() {
	c.cancelWrite(StateFailed, fmt.Sprintf("not deleted: that would lose %s; --force %s deletes it", strings.Join(c.DataLoss, ", and "), formatIDArgument(c.ID)))
}

func formatIDArgument(id resource.ID) string { return textutil.QuoteShellArgument(id.String()) }

// guardUnstableConfig keeps a service from overwriting data on the basis of a file that may be partially
// written. In such a file, the declared value may be truncated, and the line with `drift: keep` may be missing.
func guardUnstableConfig(p *planner, c *candidate) {
	if !p.options.ConfigUnstable || !c.Exists {
		return
	}
	entry := c.comparison.entry
	isKept := isKeptData(c.object) || entry.wasKept() || entry.Keep
	switch {
	case c.Destructive, isKept && c.sendsValues() && c.Cause != CauseWindow:
		c.deferUntilStable("overwrite")
	case c.Adopt && p.options.ConfigEdited && c.ID.Kind.Info().StoresLiveData:
		// Adopting a kept object records its declared value, so the complete value would count as an edit.
		previous, _ := p.options.Previous.Find(c.ID)
		if !previous.wasConverged() && (isKept || len(listOverwrittenFields(c.object)) > 0) {
			c.deferUntilStable("adoption")
		}
	}
}

func (c *Change) deferUntilStable(operation string) {
	c.cancelWrite(StatePending, fmt.Sprintf("%s deferred: configuration changed less than %s ago", operation, PruneDelay))
}
