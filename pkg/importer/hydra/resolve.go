package hydra

import (
	"slices"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// missingValue is OmegaConf's placeholder for a mandatory value that another config or an override must set.
const missingValue = "???"

// nodeLocation is one occurrence of a node in the composed tree. A node that YAML aliases
// share has several locations, and a relative interpolation resolves differently at each location.
type nodeLocation struct {
	node           *yamlnode.Node
	parent         *nodeLocation
	children       map[string]*nodeLocation
	resolved       *yamlnode.Node
	isResolving    bool
	isInterpolated bool // node is part of an interpolation's result, which is not interpolated again
}

func (p *nodeLocation) getChild(key string) *nodeLocation {
	if p.children == nil {
		p.children = map[string]*nodeLocation{}
		for i, item := range p.node.Items {
			p.children[strconv.Itoa(i)] = &nodeLocation{node: item, parent: p, isInterpolated: p.isInterpolated}
		}
		for _, field := range p.node.Fields {
			p.children[field.Key] = &nodeLocation{node: field.Value, parent: p, isInterpolated: p.isInterpolated}
		}
	}
	return p.children[key]
}

func (l *Loader) reportError(location *nodeLocation, format string, args ...any) *yamlnode.Node {
	l.Errors.Add(location.node.Pos, format, args...)
	return &yamlnode.Node{Kind: yamlnode.String, Pos: location.node.Pos}
}

func (l *Loader) resolveLocation(location *nodeLocation) *yamlnode.Node {
	node := location.node
	text := node.Text.Reveal()
	switch {
	case location.resolved != nil:
		return location.resolved
	case text == missingValue && !location.isInterpolated:
		return l.reportError(location, "mandatory value ??? is not set; set it with an override")
	case location.isInterpolated || node.Kind != yamlnode.List && node.Kind != yamlnode.Map && !strings.Contains(text, "${"):
		return node
	case location.isResolving:
		return l.reportError(location, "interpolation cycle: value depends on itself")
	}
	location.isResolving = true
	if node.IsScalar() {
		location.resolved = l.interpolateText(location, text)
		return location.resolved
	}
	result := *node
	result.Items = slices.Clone(node.Items)
	result.Fields = slices.Clone(node.Fields)
	for i := range result.Items {
		result.Items[i] = l.resolveLocation(location.getChild(strconv.Itoa(i)))
	}
	for i, field := range result.Fields {
		result.Fields[i].Value = l.resolveLocation(location.getChild(field.Key))
	}
	location.resolved = &result
	return location.resolved
}

// interpolateText resolves the interpolations in text relative to location. If text
// is exactly one interpolation, the result has the type of its value.
func (l *Loader) interpolateText(location *nodeLocation, text string) *yamlnode.Node {
	var parts []secret.Text
	for isFirstPart := true; ; isFirstPart = false {
		before, after, found := strings.Cut(text, "${")
		if !found {
			return &yamlnode.Node{Kind: yamlnode.String, Pos: location.node.Pos, Text: secret.Concat(append(parts, secret.Plain(text))...)}
		}
		// Backslashes escape each other only immediately before ${.
		literal := strings.TrimRight(before, `\`)
		backslashes := len(before) - len(literal)
		literal += strings.Repeat(`\`, backslashes/2)
		if backslashes%2 == 1 {
			parts = append(parts, secret.Plain(literal+"${"))
			text = after
			continue
		}
		expression, rest, isClosed := cutAtTopLevel(after, '}')
		if !isClosed {
			return l.reportError(location, "unterminated ${; for literal text, write \\${")
		}
		value := l.evaluateExpression(location, strings.TrimSpace(expression))
		switch {
		case isFirstPart && before == "" && rest == "":
			return value
		case value.Kind == yamlnode.List || value.Kind == yamlnode.Map:
			return l.reportError(location, "%s cannot be interpolated into a string", value.Kind)
		}
		parts = append(parts, secret.Plain(literal), formatPythonString(value))
		text = rest
	}
}

func formatPythonString(node *yamlnode.Node) secret.Text {
	switch {
	case node.Kind == yamlnode.Null:
		return secret.Plain("None")
	case node.Kind == yamlnode.Bool && strings.EqualFold(node.Text.Reveal(), "true"):
		return secret.Plain("True")
	case node.Kind == yamlnode.Bool:
		return secret.Plain("False")
	}
	return node.Text
}

// cutAtTopLevel cuts text at the first separator outside quotes and brackets.
func cutAtTopLevel(text string, separator byte) (before, after string, found bool) {
	var quote byte
	depth := 0
	for i := 0; i < len(text); i++ {
		switch char := text[i]; {
		case char == '\\':
			i++
		case char == quote:
			quote = 0
		case quote != 0:
		case char == separator && depth == 0:
			return text[:i], text[i+1:], true
		case char == '"' || char == '\'':
			quote = char
		case char == '{' || char == '[':
			depth++
		case char == '}' || char == ']':
			depth--
		}
	}
	return text, "", false
}
