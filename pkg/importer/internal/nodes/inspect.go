package nodes

import (
	"slices"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// GetText returns the text of a scalar, redacted if it is secret. It returns "" for any other node, and for nil.
func GetText(node *yamlnode.Node) string {
	if node == nil || !node.IsScalar() {
		return ""
	}
	return node.Text.String()
}

// ParseInt parses a scalar as a decimal integer.
func ParseInt(node *yamlnode.Node) (int, error) { return strconv.Atoi(GetText(node)) }

// IsEmpty reports whether node is nil, null, or an empty string, list or map.
func IsEmpty(node *yamlnode.Node) bool {
	return node == nil || node.Kind == yamlnode.Null || node.Text.IsZero() && len(node.Items)+len(node.Fields) == 0
}

// IsBlank reports whether every value in node is empty, as in the placeholder rows of a template file.
func IsBlank(node *yamlnode.Node) bool {
	return IsEmpty(node) || !node.IsScalar() &&
		!slices.ContainsFunc(node.Items, func(item *yamlnode.Node) bool { return !IsBlank(item) }) &&
		!slices.ContainsFunc(node.Fields, func(field yamlnode.Field) bool { return !IsBlank(field.Value) })
}

// IsTrue reports whether node is true in YAML 1.1, the version that the source tools parse.
func IsTrue(node *yamlnode.Node) bool {
	return slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(GetText(node)))
}

// IsFalse reports whether node is false in YAML 1.1.
func IsFalse(node *yamlnode.Node) bool {
	return slices.Contains([]string{"false", "no", "off"}, strings.ToLower(GetText(node)))
}
