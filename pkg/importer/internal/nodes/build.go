// Package nodes builds and inspects the YAML nodes that the importers read and write.
package nodes

import (
	"slices"
	"strconv"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// NewMap returns an empty map at pos.
func NewMap(pos yamlnode.Pos) *yamlnode.Node { return &yamlnode.Node{Kind: yamlnode.Map, Pos: pos} }

// NewList returns a list of items at pos.
func NewList(pos yamlnode.Pos, items ...*yamlnode.Node) *yamlnode.Node {
	return &yamlnode.Node{Kind: yamlnode.List, Pos: pos, Items: items}
}

// NewString returns a string that is not secret at pos.
func NewString(pos yamlnode.Pos, text string) *yamlnode.Node {
	return &yamlnode.Node{Kind: yamlnode.String, Pos: pos, Text: secret.Plain(text)}
}

// NewBool returns a boolean at pos.
func NewBool(pos yamlnode.Pos, value bool) *yamlnode.Node {
	return yamlnode.NewScalar(pos, strconv.FormatBool(value))
}

// NewNumber returns an integer at pos.
func NewNumber(pos yamlnode.Pos, value int) *yamlnode.Node {
	return yamlnode.NewScalar(pos, strconv.Itoa(value))
}

// ReplaceText returns a string with the given text and the position of node.
func ReplaceText(node *yamlnode.Node, text secret.Text) *yamlnode.Node {
	return &yamlnode.Node{Kind: yamlnode.String, Pos: node.Pos, Text: text}
}

// SetField appends key to a map that is being built, unless value is nil or null.
func SetField(mapping *yamlnode.Node, key string, value *yamlnode.Node) {
	if value != nil && value.Kind != yamlnode.Null {
		mapping.Fields = append(mapping.Fields, yamlnode.Field{Key: key, Pos: value.Pos, Value: value})
	}
}

// SetFieldIfNotEmpty is SetField, but also skips an empty string, list or map.
func SetFieldIfNotEmpty(mapping *yamlnode.Node, key string, value *yamlnode.Node) {
	if !IsEmpty(value) {
		SetField(mapping, key, value)
	}
}

// ToShortForm returns the value of key if that is the only key of mapping, and otherwise mapping.
func ToShortForm(mapping *yamlnode.Node, key string) *yamlnode.Node {
	if len(mapping.Fields) == 1 && mapping.Fields[0].Key == key {
		return mapping.Fields[0].Value
	}
	return mapping
}

// OmitFalse returns nil if node is false. It is for settings that default to false in damper.
func OmitFalse(node *yamlnode.Node) *yamlnode.Node {
	if IsFalse(node) {
		return nil
	}
	return node
}

// OmitKeys returns a copy of mapping without keys.
func OmitKeys(mapping *yamlnode.Node, keys ...string) *yamlnode.Node {
	return mapping.Without(func(key string) bool { return slices.Contains(keys, key) })
}
