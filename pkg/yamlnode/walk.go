package yamlnode

import (
	"slices"
)

// Rewrite returns the node with each child replaced by the result of transform. The
// key argument is "" for a list item. The node is copied only if a child changes.
func (n *Node) Rewrite(transform func(key string, child *Node) *Node) *Node {
	result := n
	cloneOnce := func() {
		if result == n {
			result = &Node{Kind: n.Kind, Pos: n.Pos, Items: slices.Clone(n.Items), Fields: slices.Clone(n.Fields)}
		}
	}
	for i, item := range n.Items {
		if newChild := transform("", item); newChild != item {
			cloneOnce()
			result.Items[i] = newChild
		}
	}
	for i, field := range n.Fields {
		if newChild := transform(field.Key, field.Value); newChild != field.Value {
			cloneOnce()
			result.Fields[i].Value = newChild
		}
	}
	return result
}

// AsSecret returns a copy of the node in which every scalar is secret.
func (n *Node) AsSecret() *Node {
	if n.IsScalar() {
		return &Node{Kind: n.Kind, Pos: n.Pos, Text: n.Text.AsSecret()}
	}
	return n.Rewrite(func(_ string, child *Node) *Node { return child.AsSecret() })
}

// Without returns a copy of the map without the keys for which shouldRemove returns true.
func (n *Node) Without(shouldRemove func(key string) bool) *Node {
	fields := slices.DeleteFunc(slices.Clone(n.Fields), func(field Field) bool { return shouldRemove(field.Key) })
	return &Node{Kind: n.Kind, Pos: n.Pos, Fields: fields}
}

// Keys returns the keys of a map. The receiver may be nil.
func (n *Node) Keys() []string {
	if n == nil {
		return nil
	}
	keys := make([]string, len(n.Fields))
	for i, field := range n.Fields {
		keys[i] = field.Key
	}
	return keys
}
