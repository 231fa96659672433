package nodes

import (
	"regexp"
	"slices"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// ListChildren returns the items of a list or the values of a map. node may be nil.
func ListChildren(node *yamlnode.Node) []*yamlnode.Node {
	if node == nil {
		return nil
	}
	children := slices.Clone(node.Items)
	for _, field := range node.Fields {
		children = append(children, field.Value)
	}
	return children
}

// HasMatchingScalar reports whether match returns true for any scalar in node. match
// receives the scalar's innermost map key, or key if there is none inside node.
func HasMatchingScalar(key string, node *yamlnode.Node, match func(key string, scalar *yamlnode.Node) bool) bool {
	return node.IsScalar() && match(key, node) ||
		slices.ContainsFunc(node.Items, func(item *yamlnode.Node) bool { return HasMatchingScalar(key, item, match) }) ||
		slices.ContainsFunc(node.Fields, func(field yamlnode.Field) bool { return HasMatchingScalar(field.Key, field.Value, match) })
}

var longFlagPattern = regexp.MustCompile(`^--[\w-]+$`)

// MapScalars returns node with each scalar replaced by the result of replace. replace
// receives the keys that lead to the scalar, and must not retain that slice.
func MapScalars(node *yamlnode.Node, path []string, replace func(path []string, scalar *yamlnode.Node) *yamlnode.Node) *yamlnode.Node {
	if node.IsScalar() {
		return replace(path, node)
	}
	previousItem := ""
	return node.Rewrite(func(key string, child *yamlnode.Node) *yamlnode.Node {
		if node.Kind == yamlnode.List {
			// In an argument list, a flag acts as the key of the next item.
			key = previousItem
			previousItem = GetText(child)
			if !longFlagPattern.MatchString(key) {
				return MapScalars(child, path, replace)
			}
		}
		return MapScalars(child, append(path, key), replace)
	})
}
