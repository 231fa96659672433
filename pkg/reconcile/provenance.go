package reconcile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// OmittedValue replaces a live value that the configuration did not write, and that may therefore be a secret.
const OmittedValue = "(not shown)"

const descriptionField = "description"

// pathSegmentPattern matches one key of a field's path: ["quoted key"], [key] or key.
var pathSegmentPattern = regexp.MustCompile(`\["(?:[^"\\]|\\.)*"\]|\[[^\]]*\]|[^.\[]+`)

// redactUnknownValues removes from the diffs of c each live value and key of unknown provenance, unless it is harmless.
func (p *planner) redactUnknownValues(c *candidate) {
	if len(c.Diffs) == 0 || !c.object.Exists {
		return
	}
	valuesAreKnown := p.hasLastAppliedValues(c)
	typedFields := map[string]bool{teamField: true}
	for _, field := range c.object.Fields {
		typedFields[field.Name] = field.Typed
	}
	for i := range c.Diffs {
		diff := &c.Diffs[i]
		isKnown := valuesAreKnown || typedFields[diff.Field]
		if diff.Field == descriptionField {
			isKnown = hasLastAppliedDescription(c.object)
		}
		if !isKnown && diff.Old != nil {
			diff.redactOldValue(c.ID)
		}
	}
}

// hasLastAppliedValues reports whether each live value that is not marked secret was declared as plain text in the last apply.
func (p *planner) hasLastAppliedValues(c *candidate) bool {
	object, entry := c.object, c.comparison.entry
	return object.LiveIsLastApplied || object.hasLiveSpecOfMarker() ||
		entry.Value.Salt == "" && entry.Value.compare(object.LiveValue, p.options.FingerprintKey) == equalitySame
}

func (o *ObjectState) hasLiveSpecOfMarker() bool {
	return o.Marker != nil && o.ListLiveSpecs != nil &&
		slices.ContainsFunc(o.ListLiveSpecs(), func(spec []secret.Text) bool { return o.Marker.MatchesSpec(spec, o.Desired.Windows) })
}

func hasLastAppliedDescription(object *ObjectState) bool {
	live := Declaration{Description: &object.Description}
	return object.Marker != nil && object.Marker.DescriptionFingerprint == live.descriptionFingerprint()
}

func (d *FieldDiff) redactOldValue(id resource.ID) {
	name := d.Field
	if id.Kind == resource.KindVariable {
		name = id.Name + " " + name
	}
	switch {
	case *d.Old == "", *d.Old == secret.Redacted:
	case secret.IsHarmless(name, *d.Old):
		d.OldIsUnverified = true
	default:
		d.Old = new(redactUndeclaredLines(*d.Old, *cmp.Or(d.New, new(""))))
	}
	if d.New == nil {
		d.Field = redactUnknownKeys(d.Field)
	}
}

// redactUndeclaredLines replaces each run of lines of live that declared lacks, so that a diff still locates the edit.
func redactUndeclaredLines(live, declared string) string {
	declaredLines := map[string]bool{}
	for line := range strings.SplitSeq(declared, "\n") {
		declaredLines[line] = true
	}
	var lines []string
	for line := range strings.SplitSeq(live, "\n") {
		if declaredLines[line] {
			lines = append(lines, line)
		} else if len(lines) == 0 || lines[len(lines)-1] != OmittedValue {
			lines = append(lines, OmittedValue)
		}
	}
	return strings.Join(lines, "\n")
}

// redactUnknownKeys is for the path of a field that only the server has, in which a key may itself be a secret.
func redactUnknownKeys(path string) string {
	return pathSegmentPattern.ReplaceAllStringFunc(path, func(segment string) string {
		switch {
		case secret.IsHarmlessName(strings.Trim(segment, `["]`)):
			return segment
		case segment[0] == '[':
			return "[" + OmittedValue + "]"
		}
		return OmittedValue
	})
}
