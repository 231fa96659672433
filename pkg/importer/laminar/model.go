package laminar

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// hydraKeys are the keys that control how Hydra instantiates a model.
var hydraKeys = []string{"_target_", "_convert_", "_recursive_"}

// getClassName returns the last component of a map's _target_. The module path is
// irrelevant, because the packages re-export each other's classes.
func getClassName(node *yamlnode.Node) string {
	target := nodes.GetText(node.Get("_target_"))
	return target[strings.LastIndex(target, ".")+1:]
}

// newModel returns a record for a map that represents a Pydantic model.
func (im *importer) newModel(node *yamlnode.Node) *convert.Record {
	record := im.converter.NewRecord(node)
	record.IgnoreKeys(hydraKeys...)
	return record
}

// forEachModel is convert.Converter.ForEachRecord for a list of models.
func (im *importer) forEachModel(list *yamlnode.Node, readModel func(*convert.Record)) {
	im.converter.ForEachRecord(list, func(record *convert.Record) {
		record.IgnoreKeys(hydraKeys...)
		readModel(record)
	})
}

// copyFields copies the settings that have the same key and format in damper.
func copyFields(source *convert.Record, target *yamlnode.Node, keys ...string) {
	for _, key := range keys {
		nodes.SetField(target, key, source.ReadValue(key))
	}
}

// applyDefaults returns a copy of settings with the missing keys added from defaults.
// If mergeMaps is true, map values are also merged, one level deep.
func applyDefaults(settings, defaults *yamlnode.Node, mergeMaps bool) *yamlnode.Node {
	result := nodes.OmitKeys(settings)
	indexByKey := map[string]int{}
	for i, field := range settings.Fields {
		indexByKey[field.Key] = i
	}
	for _, field := range defaults.Fields {
		i, ok := indexByKey[field.Key]
		if !ok {
			result.Fields = append(result.Fields, field)
			continue
		}
		value := settings.Fields[i].Value
		if mergeMaps && value.Kind == yamlnode.Map && field.Value.Kind == yamlnode.Map && getClassName(field.Value) == "" {
			result.Fields[i].Value = applyDefaults(value, field.Value, false)
		}
	}
	return result
}

// stripClassNames recursively removes Hydra's class keys from a tree of models.
func stripClassNames(node *yamlnode.Node) *yamlnode.Node {
	if node.Kind == yamlnode.Map {
		node = nodes.OmitKeys(node, "_target_", "_convert_")
	}
	return node.Rewrite(func(_ string, child *yamlnode.Node) *yamlnode.Node { return stripClassNames(child) })
}
