package loader

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired/policy"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// mergeFiles merges the documents of all files into t.root.
func (t *Tree) mergeFiles() {
	t.documentsHash = t.hashDocuments()
	var documents []*yamlnode.Node
	for _, file := range t.files {
		if file.isImporterInput {
			continue
		}
		t.errs = append(t.errs, file.errs...)
		for _, document := range file.documents {
			t.recordFileDrift(document)
			documents = append(documents, removeFileScopedKeys(document))
		}
		file.documents = nil
	}
	t.root = t.mergeMaps(documents, nil)
}

// removeFileScopedKeys returns document without the top-level keys that apply only to its own file.
func removeFileScopedKeys(document *yamlnode.Node) *yamlnode.Node {
	if document.Kind != yamlnode.Map {
		return document
	}
	return document.Without(func(key string) bool {
		return key == "drift" || key == "include" || key == policy.Key || strings.HasPrefix(key, "x-")
	})
}

// mergeMaps merges the maps that several files have at keyPath. Several files
// may add to a section or an environment, but each object or setting in the map must
// be declared once.
func (t *Tree) mergeMaps(nodes []*yamlnode.Node, keyPath []string) *yamlnode.Node {
	mergedMap := &yamlnode.Node{Kind: yamlnode.Map}
	childrenByKey := map[string][]*yamlnode.Node{}
	indexByKey := map[string]int{}
	for _, node := range nodes {
		if !isMapOrNull(node) {
			t.errs.Add(node.Pos, "expected a map of sections such as `pools` and `variables`, found %s", node.Kind)
		}
		if mergedMap.Pos.File == "" {
			mergedMap.Pos = node.Pos
		}
		for _, field := range node.Fields {
			isMergeable := hasMergeableChildren(keyPath) && isMapOrNull(field.Value)
			firstIndex, exists := indexByKey[field.Key]
			switch {
			case !exists:
				indexByKey[field.Key] = len(mergedMap.Fields)
				mergedMap.Fields = append(mergedMap.Fields, field)
			case !isMergeable || childrenByKey[field.Key] == nil:
				t.errs.Add(field.Pos, "`%s` is declared twice; the first is at %s",
					strings.Join(append(keyPath, field.Key), "."), mergedMap.Fields[firstIndex].Pos)
				continue
			}
			if isMergeable {
				childrenByKey[field.Key] = append(childrenByKey[field.Key], field.Value)
			}
		}
	}
	for key, children := range childrenByKey {
		if len(children) > 1 {
			mergedMap.Fields[indexByKey[key]].Value = t.mergeMaps(children, append(slices.Clip(keyPath), key))
		}
	}
	return mergedMap
}

// hasMergeableChildren reports whether several files may add to the maps directly under keyPath.
func hasMergeableChildren(keyPath []string) bool {
	return len(keyPath) == 0 || keyPath[0] == "environments" && len(keyPath) <= 2
}

func isMapOrNull(node *yamlnode.Node) bool {
	return node.Kind == yamlnode.Map || node.Kind == yamlnode.Null
}
