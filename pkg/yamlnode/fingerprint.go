package yamlnode

import (
	"github.com/damper-ctl/damper/pkg/secret"
)

// Texts returns the node's kinds, keys and scalars in order, as input to a
// fingerprint that hashes plain text and secrets separately. The receiver may be
// nil. Fingerprints are stored on servers, so this encoding must not change.
func (n *Node) Texts() []secret.Text { return n.appendTexts(nil) }

func (n *Node) appendTexts(texts []secret.Text) []secret.Text {
	if n == nil {
		return texts
	}
	texts = append(texts, secret.Plain(string("0snb[{"[n.Kind])))
	if n.IsScalar() {
		return append(texts, n.Text)
	}
	for _, item := range n.Items {
		texts = item.appendTexts(texts)
	}
	for _, field := range n.Fields {
		texts = field.Value.appendTexts(append(texts, secret.Plain(field.Key)))
	}
	return append(texts, secret.Plain("end"))
}
