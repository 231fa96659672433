package loader

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// objectPathLength is the length of an object's key path: its section and its name.
const objectPathLength = 2

// maxSuggestions prevents a suggestion search time that is quadratic in the input size.
const maxSuggestions = 100

// overlayMerger applies an environment or a --set flag to a document.
type overlayMerger struct {
	mapValues map[string]*yamlnode.Node // the maps that replace a ${values.NAME} in the base or the overlay before merging
	errs      *yamlnode.Errors
}

// applyOverlay returns base with overlay applied: maps merge, null removes a key, and any other value replaces it.
func (m overlayMerger) applyOverlay(base, overlay *yamlnode.Node, keyPath []string) *yamlnode.Node {
	base = expandForMerge(base, keyPath, m.mapValues)
	overlay = expandForMerge(overlay, keyPath, m.mapValues)
	if len(keyPath) == 1 && base.Kind == yamlnode.Null { // a section that only the overlay has
		base = &yamlnode.Node{Kind: yamlnode.Map, Pos: overlay.Pos}
	}
	if base.Kind != yamlnode.Map || overlay.Kind != yamlnode.Map {
		return overlay
	}
	mergedMap := &yamlnode.Node{Kind: yamlnode.Map, Pos: base.Pos, Fields: slices.Clone(base.Fields)}
	indexByKey := make(map[string]int, len(base.Fields))
	for i, field := range base.Fields {
		indexByKey[field.Key] = i
	}
	removedKeys := map[string]bool{}
	for _, field := range overlay.Fields {
		i, exists := indexByKey[field.Key]
		switch {
		case field.Value.Kind == yamlnode.Null:
			m.checkRemoval(base, field, keyPath, exists)
			removedKeys[field.Key] = true
		case exists:
			mergedMap.Fields[i].Value = m.applyOverlay(base.Fields[i].Value, field.Value, append(keyPath, field.Key))
		case len(keyPath) == 0:
			field.Value = m.applyOverlay(&yamlnode.Node{}, field.Value, []string{field.Key})
			mergedMap.Fields = append(mergedMap.Fields, field)
		default:
			mergedMap.Fields = append(mergedMap.Fields, field)
		}
	}
	if len(keyPath) == objectPathLength && keyPath[0] == resource.KindVariable.Info().Section {
		// `value` and `file` are mutually exclusive, so setting one removes the other.
		removedKeys["value"] = removedKeys["value"] || overlay.Has("file")
		removedKeys["file"] = removedKeys["file"] || overlay.Has("value")
	}
	return mergedMap.Without(func(key string) bool { return removedKeys[key] })
}

// checkRemoval records an error unless field, whose value is null, is the deliberate removal of a key of base.
func (m overlayMerger) checkRemoval(base *yamlnode.Node, field yamlnode.Field, keyPath []string, exists bool) {
	path := strings.Join(append(slices.Clip(keyPath), field.Key), ".")
	isEmpty := field.Value.Style == yamlnode.StyleEmpty
	switch {
	case isEmpty && len(keyPath) == 0 && !base.Has(field.Key): // an empty section is a no-op
	case isEmpty:
		// A section whose entries are commented out, or an unquoted string that starts with #, is not a removal.
		m.errs.Add(field.Pos, "%s: the key has no value; write null to remove it, and quote a string that starts with #", path)
	case !exists:
		suggestion := ""
		if len(*m.errs) < maxSuggestions {
			suggestion = textutil.FormatSuggestion(field.Key, base.Keys())
		}
		m.errs.Add(field.Pos, "%s: null removes a key, but there is nothing of that name to remove%s", path, suggestion)
	}
}

// expandForMerge replaces a reference to one of mapValues by that map, and the short form of an object by its long form.
func expandForMerge(node *yamlnode.Node, keyPath []string, mapValues map[string]*yamlnode.Node) *yamlnode.Node {
	if name, ok := reference.ParseValueName(node); ok && mapValues[name] != nil {
		node = mapValues[name]
	}
	if len(keyPath) == objectPathLength {
		return desired.ExpandShortForm(keyPath[0], node)
	}
	return node
}
