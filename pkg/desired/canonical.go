package desired

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// CanonicalValue returns the document in a form that does not depend on formatting. A JSON list or map has sorted
// keys, no whitespace and normalised floats. Any other text is unchanged, because tasks read it as text.
// The template of the result includes literal secrets, so only a salted hash of it may be stored.
func (d Document) CanonicalValue() secret.Text {
	value := d.Text.Reveal()
	if d.IsStructured() {
		value = formatCanonicalJSON(d.Tree)
	}
	if len(d.Text.References()) == 0 {
		return secret.Derive(value, d.Text)
	}
	template, hasTemplate := d.Text.Template()
	if !hasTemplate && d.IsStructured() {
		template = formatCanonicalJSON(replaceWithTemplates(d.Tree))
	} else if tree, isJSON := yamlnode.ParseJSON(secret.Plain(template)); isJSON && (Document{Tree: tree}).IsStructured() {
		template = formatCanonicalJSON(tree)
	}
	return secret.Derive(value, d.Text).WithTemplate(template)
}

// Spec returns the input of a marker's fingerprints. It does not depend on formatting, has no literal
// secret in a template, and its non-secret part does not depend on whether the secrets are resolved.
func (d Document) Spec() []secret.Text {
	if _, hasTemplate := d.Text.Template(); hasTemplate {
		return []secret.Text{d.CanonicalValue()}
	}
	if d.FullySecret {
		return []secret.Text{secret.Derive(d.CanonicalValue().Reveal(), d.Text)}
	}
	return canonicalizeNode(d.Tree).Texts()
}

// LegacySpec returns the input of the fingerprints in a format 1 marker.
func (d Document) LegacySpec() []secret.Text {
	if _, hasTemplate := d.Text.Template(); hasTemplate || d.FullySecret {
		return []secret.Text{d.Text}
	}
	return d.Tree.Texts()
}

// IsStructured reports whether the document is a JSON list or map.
func (d Document) IsStructured() bool {
	return d.Tree != nil && (d.Tree.Kind == yamlnode.List || d.Tree.Kind == yamlnode.Map)
}

func formatCanonicalJSON(node *yamlnode.Node) string { return canonicalizeNode(node).JSON().Reveal() }

func canonicalizeNode(node *yamlnode.Node) *yamlnode.Node {
	canonicalNode := *node.Rewrite(func(_ string, child *yamlnode.Node) *yamlnode.Node { return canonicalizeNode(child) })
	text := node.Text.Reveal()
	switch {
	case node.Kind == yamlnode.Map:
		canonicalNode.Fields = slices.Clone(canonicalNode.Fields)
		slices.SortStableFunc(canonicalNode.Fields, func(a, b yamlnode.Field) int { return cmp.Compare(a.Key, b.Key) })
	case node.Kind == yamlnode.Bool:
		canonicalNode.Text = secret.Derive(strings.ToLower(text), node.Text)
	case node.Kind == yamlnode.Number && strings.ContainsAny(text, ".eE"):
		// The exponent form keeps 1.0 distinct from the integer 1.
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			canonicalNode.Text = secret.Derive(strconv.FormatFloat(number, 'e', -1, 64), node.Text)
		}
	}
	return &canonicalNode
}

// replaceWithTemplates replaces each scalar that has references by its template.
func replaceWithTemplates(node *yamlnode.Node) *yamlnode.Node {
	if len(node.Text.References()) == 0 {
		return node.Rewrite(func(_ string, child *yamlnode.Node) *yamlnode.Node { return replaceWithTemplates(child) })
	}
	template, _ := node.Text.Template()
	return &yamlnode.Node{Kind: yamlnode.String, Text: secret.Plain(template)}
}
