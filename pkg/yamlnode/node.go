// Package yamlnode parses YAML and JSON into nodes that record their source
// position, decodes nodes strictly into Go values, and encodes them again.
// Scalars are secret.Text values, so a node can contain secrets.
package yamlnode

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
)

// Kind is the JSON type of a node.
type Kind uint8

// The node kinds. Only a valid JSON number is a Number, so 010, no and
// 2024-01-01 are Strings.
const (
	Null Kind = iota
	String
	Number
	Bool
	List
	Map
)

func (k Kind) String() string {
	return [...]string{"null", "a string", "a number", "a boolean", "a list", "a map"}[k]
}

// Style is the syntax in which a scalar was written, if the syntax indicates its author's intent.
type Style uint8

// The values of Style.
const (
	StyleDefault      Style = iota // quoted, a block scalar, or not parsed from YAML
	StylePlain                     // unquoted
	StyleEmpty                     // no text, or only a comment; the node is a Null
	StyleUnusedAnchor              // unquoted, after an anchor that no alias refers to
	StyleLiteral                   // tagged !!str, or with an escaped reference
)

// Node is a YAML value with its aliases and merge keys resolved. Trees share
// nodes, so callers copy a node instead of mutating it.
type Node struct {
	Kind   Kind
	Style  Style
	Pos    Pos
	Text   secret.Text // the literal text of a scalar
	Items  []*Node     // the items of a list
	Fields []Field     // the entries of a map, in source order
}

// Field is one entry of a map.
type Field struct {
	Key     string
	Pos     Pos // the position of the key
	Value   *Node
	Comment string // written above the key by Encode; Parse discards comments
}

// IsScalar reports whether the node is a string, a number or a boolean.
func (n *Node) IsScalar() bool { return n.Kind == String || n.Kind == Number || n.Kind == Bool }

// Get returns the value of key, or nil if key is absent. The receiver may be nil.
func (n *Node) Get(key string) *Node {
	if n == nil {
		return nil
	}
	for _, field := range n.Fields {
		if field.Key == key {
			return field.Value
		}
	}
	return nil
}

// Has reports whether a key is present and not null.
func (n *Node) Has(key string) bool {
	value := n.Get(key)
	return value != nil && value.Kind != Null
}

// Wrap returns the map {key: n}, with the position of n.
func (n *Node) Wrap(key string) *Node {
	return &Node{Kind: Map, Pos: n.Pos, Fields: []Field{{Key: key, Pos: n.Pos, Value: n}}}
}

// NewScalar returns the node for an unquoted scalar.
func NewScalar(pos Pos, text string) *Node {
	kind := String
	switch {
	case text == "" || text == "~" || text == "null" || text == "Null" || text == "NULL":
		kind = Null
	case strings.EqualFold(text, "true") || strings.EqualFold(text, "false"):
		kind = Bool
	case isJSONNumber(text):
		kind = Number
	}
	return &Node{Kind: kind, Pos: pos, Text: secret.Plain(text)}
}
