package desired

import (
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Document is text that a server stores. It may be JSON in which some values are secret.
type Document struct {
	// Text is the exact stored text. It is secret if any part of it is.
	Text secret.Text
	// Tree is Text parsed as JSON, for comparison and display by key. It is nil if Text is not JSON.
	Tree *yamlnode.Node
	// FullySecret is true if the entire text is secret, including the keys of Tree.
	FullySecret bool
}

// NewDocument parses declared or live text as JSON if possible, and flags the values of its sensitive keys as secret.
func NewDocument(text secret.Text) Document {
	tree, ok := yamlnode.ParseJSON(text)
	if !ok && yamlnode.IsOversizedJSON(text.Reveal()) {
		text = text.AsSecret() // unparsed JSON may contain sensitive keys
	}
	if !ok || text.IsUnresolved() {
		return Document{Text: text, FullySecret: text.IsSecret()}
	}
	if text.IsSecret() {
		return Document{Text: text, Tree: tree, FullySecret: true}
	}
	flaggedTree := flagSensitiveValues(tree)
	if flaggedTree != tree {
		text = secret.Derive(text.Reveal(), flaggedTree.Texts()...)
	}
	return Document{Text: text, Tree: flaggedTree}
}

// decodeDocument converts node to a Document: a scalar verbatim, and a list or a map as JSON.
func decodeDocument(decoder *yamlnode.Decoder, node *yamlnode.Node) Document {
	if !node.IsScalar() {
		tree := flagSensitiveValues(node)
		return Document{Text: tree.JSON(), Tree: tree}
	}
	if yamlnode.IsOversizedJSON(node.Text.Reveal()) {
		decoder.Errorf(node.Pos, "the JSON value %s", yamlnode.MaxNodesMessage)
	}
	document := NewDocument(node.Text)
	if document.Text.IsSecret() {
		decoder.MarkSecret(node)
	}
	return document
}

// HasUnmaskedSecret reports whether the document contains a secret that is not under a key that Airflow masks.
func (d Document) HasUnmaskedSecret() bool { return d.FullySecret || containsUnmaskedSecret(d.Tree) }
