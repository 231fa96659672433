package desired

import (
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Callbacks is one callback or a list of them. Each is an import path, or a notifier constructed with $call.
type Callbacks []*yamlnode.Node

// DecodeNode decodes and validates the callbacks.
func (c *Callbacks) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	*c = decodeObjectList(decoder, node, func(item *yamlnode.Node) {
		if item.IsScalar() {
			decoder.Decode(item, new(ImportPath))
		} else {
			decoder.Errorf(item.Pos, "expected an import path, or a notifier such as {%s: package.module.Notifier}", CallKey)
		}
	})
}

// decodeObjectList returns the items of node, which is a list or a single item. It validates the Python
// objects, and calls validateShortForm for each other item. The result is nil only if node is null.
func decodeObjectList(decoder *yamlnode.Decoder, node *yamlnode.Node, validateShortForm func(*yamlnode.Node)) []*yamlnode.Node {
	if node.Kind == yamlnode.Null {
		return nil
	}
	items := node.Items
	if node.Kind != yamlnode.List {
		items = []*yamlnode.Node{node}
	}
	objects := make([]*yamlnode.Node, 0, len(items))
	for _, item := range items {
		switch {
		case item.Kind == yamlnode.Null:
			continue
		case isPythonObject(item):
			validatePythonValue(decoder, item)
		default:
			validateShortForm(item)
		}
		objects = append(objects, item)
	}
	return objects
}
