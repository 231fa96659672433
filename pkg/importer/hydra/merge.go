package hydra

import (
	"slices"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// mergeNodes returns base with overlay applied. Maps are merged recursively. Any
// other value of overlay replaces the value of base, unless the overlay value is missingValue.
func mergeNodes(base, overlay *yamlnode.Node) *yamlnode.Node {
	if overlay.Text.Reveal() == missingValue {
		return base
	}
	if base.Kind != yamlnode.Map || overlay.Kind != yamlnode.Map {
		return overlay
	}
	mergedMap := *base
	mergedMap.Fields = slices.Clone(base.Fields)
	index := make(map[string]int, len(base.Fields))
	for i, field := range base.Fields {
		index[field.Key] = i
	}
	for _, field := range overlay.Fields {
		if i, ok := index[field.Key]; ok {
			field.Value = mergeNodes(base.Fields[i].Value, field.Value)
			mergedMap.Fields[i] = field
		} else {
			mergedMap.Fields = append(mergedMap.Fields, field)
		}
	}
	return &mergedMap
}

// nestUnderPath returns node wrapped in one map for each key of path.
func nestUnderPath(path []string, node *yamlnode.Node) *yamlnode.Node {
	for _, key := range slices.Backward(path) {
		node = node.Wrap(key)
	}
	return node
}

func listFieldsExcept(node *yamlnode.Node, key string) []yamlnode.Field {
	return slices.DeleteFunc(slices.Clone(node.Fields), func(field yamlnode.Field) bool { return field.Key == key })
}
