package reference

import (
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// maxSuggestions is the error count above which errors get no suggestion. It prevents a suggestion search time
// that is quadratic in the input size.
const maxSuggestions = 100

// SetValues makes the `values` section available to ${values.NAME}, after
// resolving the secret references in it. values may be nil.
func (r *Resolver) SetValues(values *yamlnode.Node) {
	if values == nil {
		return
	}
	if values.Kind != yamlnode.Map && values.Kind != yamlnode.Null {
		r.decoder.Errorf(values.Pos, "values: expected a map, found %s", values.Kind)
	}
	r.valuesByPath = nil // makes findValue reject references between values
	resolvedValues := r.ResolveNode(values)
	r.valuesByPath = IndexValues(resolvedValues)
}

// IsValueReferenced reports whether a resolved node referenced the top-level value name, or a value nested in it.
func (r *Resolver) IsValueReferenced(name string) bool { return r.referencedValues[name] }

// IndexValues returns the entries of values at every depth, keyed by dotted path. values may be nil.
func IndexValues(values *yamlnode.Node) map[string]*yamlnode.Node {
	valuesByPath := map[string]*yamlnode.Node{}
	if values != nil {
		addNestedValues(valuesByPath, "", values)
	}
	return valuesByPath
}

func addNestedValues(valuesByPath map[string]*yamlnode.Node, pathPrefix string, node *yamlnode.Node) {
	for _, field := range node.Fields {
		valuesByPath[pathPrefix+field.Key] = field.Value
		addNestedValues(valuesByPath, pathPrefix+field.Key+".", field.Value)
	}
}

// ParseValueName returns NAME and true if node is exactly ${values.NAME}.
func ParseValueName(node *yamlnode.Node) (string, bool) {
	remainder, hasPrefix := strings.CutPrefix(node.Text.String(), "${values.")
	name, hasSuffix := strings.CutSuffix(remainder, "}")
	return strings.TrimSpace(name), hasPrefix && hasSuffix && !strings.ContainsAny(name, "{}$")
}

func (r *Resolver) findScalarValue(pos yamlnode.Pos, name string) secret.Text {
	value := r.findValue(pos, name)
	if value == nil {
		return secret.Text{}
	}
	if !value.IsScalar() {
		r.decoder.Errorf(pos, "${values.%s} is %s, so it cannot be part of a string", name, value.Kind)
	}
	return value.Text
}

// findValue returns the value with the dotted path name, or nil after recording an error.
func (r *Resolver) findValue(pos yamlnode.Pos, name string) *yamlnode.Node {
	if r.valuesByPath == nil {
		r.decoder.Errorf(pos, "a value cannot refer to another; use a YAML anchor")
		return nil
	}
	topLevelName, _, _ := strings.Cut(name, ".")
	r.referencedValues[topLevelName] = true
	r.referencedValues[name] = true
	value := r.valuesByPath[name]
	switch {
	case value == nil:
		r.decoder.Errorf(pos, "`values` has no `%s`%s", name, r.suggestValueName(name))
	case value.Kind == yamlnode.Null:
		r.decoder.Errorf(pos, "values.%s is empty; set it in an environment or with --set", name)
	case r.expandedBytes <= yamlnode.MaxExpansion && r.checkExpansionLimit(pos, value.ExpandedSize()):
		return value
	}
	return nil
}

func (r *Resolver) suggestValueName(name string) string {
	if len(r.decoder.Errors) > maxSuggestions {
		return ""
	}
	return textutil.FormatSuggestion(name, slices.Sorted(maps.Keys(r.valuesByPath)))
}
