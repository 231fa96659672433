package loader

import (
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// recordFileDrift validates the top-level `drift` of document, and stores it as the default for its file.
func (t *Tree) recordFileDrift(document *yamlnode.Node) {
	for _, field := range document.Fields {
		if field.Key != "drift" {
			continue
		}
		var decoder yamlnode.Decoder
		decoder.Decode(field.Value, new(desired.Drift))
		t.errs = append(t.errs, decoder.Errors...)
		if len(decoder.Errors) == 0 {
			t.driftByFile[field.Pos.File] = field
		}
	}
}

// applyDriftDefaults sets `drift` on each object that omits it. The default of
// the environment, which is root's `drift`, takes precedence over the default of the file.
func applyDriftDefaults(root *yamlnode.Node, driftByFile map[string]yamlnode.Field) *yamlnode.Node {
	if len(driftByFile) == 0 && !root.Has("drift") {
		return root
	}
	return root.Rewrite(func(sectionKey string, section *yamlnode.Node) *yamlnode.Node {
		if !desired.IsObjectSection(sectionKey) || section.Kind != yamlnode.Map {
			return section
		}
		updatedSection := &yamlnode.Node{Kind: yamlnode.Map, Pos: section.Pos, Fields: slices.Clone(section.Fields)}
		for i, field := range section.Fields {
			defaultDrift, hasDefault := driftByFile[field.Pos.File]
			if root.Has("drift") {
				defaultDrift = yamlnode.Field{Key: "drift", Value: root.Get("drift")}
				hasDefault = true
			}
			object := desired.ExpandShortForm(sectionKey, field.Value)
			if hasDefault && object.Kind == yamlnode.Map && !object.Has("drift") {
				updatedSection.Fields[i].Value = &yamlnode.Node{Kind: yamlnode.Map, Pos: object.Pos, Fields: append(slices.Clip(object.Fields), defaultDrift)}
			}
		}
		return updatedSection
	})
}
