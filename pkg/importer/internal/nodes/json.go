package nodes

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// ParseEmbeddedJSON parses a string that contains a JSON object or array. All
// resulting nodes have the position of that string.
func ParseEmbeddedJSON(node *yamlnode.Node) (*yamlnode.Node, bool) {
	if !strings.ContainsAny(node.Text.Reveal(), "{[") {
		return nil, false
	}
	parsedNode, ok := yamlnode.ParseJSON(node.Text)
	return parsedNode, ok && !parsedNode.IsScalar() && setPositions(parsedNode, node.Pos, 0)
}

// setPositions sets pos on node and its descendants. It returns false if a YAML file
// cannot represent node, because of a duplicate key or the nesting limit.
func setPositions(node *yamlnode.Node, pos yamlnode.Pos, depth int) bool {
	node.Pos = pos
	ok := depth < yamlnode.MaxDepth/2
	for _, item := range node.Items {
		ok = ok && setPositions(item, pos, depth+1)
	}
	seenKeys := map[string]bool{}
	for i, field := range node.Fields {
		ok = ok && !seenKeys[field.Key] && setPositions(field.Value, pos, depth+1)
		node.Fields[i].Pos = pos
		seenKeys[field.Key] = true
	}
	return ok
}
