// Package reference resolves ${values.NAME}, ${env:NAME}, ${file:PATH}, ${vault:PATH#KEY}
// and ${sops:FILE#KEY} in YAML nodes. The loader applies it to the configuration, and `damper run` to a
// published workload.
package reference

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Resolver replaces references by their values. It never resolves references recursively.
type Resolver struct {
	decoder *yamlnode.Decoder
	reader  *fileset.Reader
	sources Sources

	valuesByPath     map[string]*yamlnode.Node // nil while SetValues resolves the values themselves
	referencedValues map[string]bool           // each referenced path, and its first component
	secrets          []secret.Text
	expandedBytes    int
	reportedErrors   map[string]bool // the errors of stores, which concern many references
}

// NewResolver returns a Resolver without values, which adds its errors and warnings to decoder.
func NewResolver(decoder *yamlnode.Decoder, reader *fileset.Reader, sources Sources) *Resolver {
	return &Resolver{
		decoder:          decoder,
		reader:           reader,
		sources:          sources,
		reportedErrors:   map[string]bool{},
		valuesByPath:     map[string]*yamlnode.Node{},
		referencedValues: map[string]bool{},
	}
}

// Secrets returns the result of each secret reference that has been resolved.
func (r *Resolver) Secrets() []secret.Text { return r.secrets }

// ResolveNode returns node with the references in all of its keys and strings resolved.
func (r *Resolver) ResolveNode(node *yamlnode.Node) *yamlnode.Node {
	if node.Kind == yamlnode.String {
		return r.resolveString(node)
	}
	node = node.Rewrite(func(_ string, child *yamlnode.Node) *yamlnode.Node { return r.ResolveNode(child) })
	if slices.ContainsFunc(node.Fields, func(field yamlnode.Field) bool { return strings.Contains(field.Key, "${") }) {
		return r.resolveKeys(node)
	}
	return node
}

func (r *Resolver) resolveKeys(node *yamlnode.Node) *yamlnode.Node {
	resolvedNode := &yamlnode.Node{Kind: yamlnode.Map, Pos: node.Pos}
	posByKey := map[string]yamlnode.Pos{}
	for _, field := range node.Fields {
		key := r.interpolateText(field.Pos, field.Key)
		if key.IsSecret() {
			r.decoder.Errorf(field.Pos, "a key is never redacted, so it cannot come from ${env:}, ${file:} or a secret store")
			continue
		}
		field.Key = key.Reveal()
		if firstPos, isDuplicate := posByKey[field.Key]; isDuplicate {
			r.decoder.Errorf(field.Pos, "`%s` is declared twice; the first is at %s", field.Key, firstPos)
		}
		posByKey[field.Key] = field.Pos
		resolvedNode.Fields = append(resolvedNode.Fields, field)
	}
	return resolvedNode
}

// resolveString resolves a string node. A node that is exactly one
// ${values.NAME} takes the type of the value, which may be a list or a map.
func (r *Resolver) resolveString(node *yamlnode.Node) *yamlnode.Node {
	if node.Text.IsSecret() || !strings.Contains(node.Text.Reveal(), "${") {
		return node
	}
	name, isValueReference := ParseValueName(node)
	if !isValueReference {
		interpolatedNode := *node
		interpolatedNode.Text = r.interpolateText(node.Pos, node.Text.Reveal())
		if !interpolatedNode.Text.IsSecret() && escapedReferencePattern.MatchString(node.Text.Reveal()) {
			interpolatedNode.Style = yamlnode.StyleLiteral
		}
		return &interpolatedNode
	}
	value := r.findValue(node.Pos, name)
	if value == nil {
		return node
	}
	resolvedNode := *value
	resolvedNode.Pos = node.Pos
	if node.Style == yamlnode.StyleLiteral {
		resolvedNode.Style = node.Style
	}
	return &resolvedNode
}

func (r *Resolver) interpolateText(pos yamlnode.Pos, text string) secret.Text {
	var parts []secret.Text
	for token := range scanTokens(pos, text) {
		switch prefix := token.reference.Prefix; {
		case token.isValid:
			parts = append(parts, r.resolveReference(token.reference))
		case prefix != "":
			r.decoder.Errorf(pos, "expected a name and } after ${%s; references do not nest, and $${%s is the literal text", prefix, prefix)
		default:
			if !token.isEscaped && misspelledPattern.MatchString(token.literal) {
				r.decoder.Warnf(pos, "malformed reference is left as text; the syntax is exactly ${values.NAME}, ${env:NAME}, ${file:PATH}, ${vault:PATH#KEY} or ${sops:FILE#KEY}")
			}
			parts = append(parts, secret.Plain(token.literal))
		}
	}
	return secret.Concat(parts...)
}

func (r *Resolver) resolveReference(reference Reference) secret.Text {
	var content string
	switch reference.Prefix {
	case Values:
		return r.findScalarValue(reference.Pos, reference.Name)
	case Env:
		if strings.ContainsAny(reference.Name, ":, ") {
			r.decoder.Errorf(reference.Pos, "${env:NAME} takes only a name, without a default")
		}
		content = r.sources.Getenv(reference.Name)
	case File:
		content = r.readSecretFile(reference.Pos, reference.Name)
	case Vault, SOPS:
		content = r.readStoreValue(reference)
	}
	if !r.checkExpansionLimit(reference.Pos, len(content)) {
		content = ""
	}
	text := secret.FromReference(reference.String(), content)
	r.secrets = append(r.secrets, text)
	return text
}

// readSecretFile returns the content of path without one trailing newline, or "" if it is unreadable.
func (r *Resolver) readSecretFile(pos yamlnode.Pos, path string) string {
	data, err := r.reader.ReadUnrestricted(yamlnode.ResolveRelative(pos, path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.decoder.Warnf(pos, "%v", err)
	}
	text := textutil.DecodeBOM(data)
	if line, ok := strings.CutSuffix(text, "\n"); ok {
		return strings.TrimSuffix(line, "\r")
	}
	return text
}

// checkExpansionLimit adds byteCount to the total, and reports whether the total
// is within yamlnode.MaxExpansion. Only the call that exceeds the limit records an error.
func (r *Resolver) checkExpansionLimit(pos yamlnode.Pos, byteCount int) bool {
	wasWithinLimit := r.expandedBytes <= yamlnode.MaxExpansion
	r.expandedBytes += byteCount
	isWithinLimit := r.expandedBytes <= yamlnode.MaxExpansion
	if wasWithinLimit && !isWithinLimit {
		r.decoder.Errorf(pos, "references expand to more than %d MiB", yamlnode.MaxExpansion>>20)
	}
	return isWithinLimit
}
