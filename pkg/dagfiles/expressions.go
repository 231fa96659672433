package dagfiles

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// formatString returns a Python string literal. Go's escape sequences are all valid in
// Python, and leave no line break or non-printable character in the literal.
func formatString(text string) string {
	lines := strings.SplitAfter(strings.TrimSuffix(text, "\n"), "\n")
	if len(lines) == 1 {
		return strconv.Quote(text)
	}
	var builder strings.Builder
	for line := range strings.Lines(text) {
		builder.WriteString("\n    " + strconv.Quote(line))
	}
	return "(" + builder.String() + "\n)"
}

const maxInlineWidth = 72

// formatBracketed joins items between prefix and suffix, on one line if they fit in maxInlineWidth.
func formatBracketed(prefix, suffix string, items ...string) string {
	if line := strings.Join(items, ", "); len(line) <= maxInlineWidth && !strings.Contains(line, "\n") {
		return prefix + line + suffix
	}
	return prefix + "\n    " + strings.ReplaceAll(strings.Join(items, ",\n"), "\n", "\n    ") + ",\n" + suffix
}

func formatList[T any](items []T, formatItem func(T) string) string {
	formattedItems := make([]string, len(items))
	for i, item := range items {
		formattedItems[i] = formatItem(item)
	}
	return formatBracketed("[", "]", formattedItems...)
}

func formatBool(value bool) string {
	if value {
		return "True"
	}
	return "False"
}

func (m *pythonModule) formatDuration(duration time.Duration) string {
	var parts []string
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second, time.Microsecond} {
		if duration >= unit {
			parts = append(parts, fmt.Sprintf("%s=%d", [...]string{"days", "hours", "minutes", "seconds", "microseconds"}[i], duration/unit))
			duration %= unit
		}
	}
	return formatBracketed(m.addImport("datetime.timedelta")+"(", ")", parts...)
}

func (m *pythonModule) formatDate(date time.Time) string {
	parts := date.Format("2006, 1, 2")
	if hour, minute, second := date.Clock(); hour+minute+second > 0 {
		parts += fmt.Sprintf(", %d, %d, %d", hour, minute, second)
	}
	return fmt.Sprintf("%s(%s, tz=%q)", m.addImport("pendulum.datetime"), strings.TrimLeft(parts, "0"), date.Location())
}

// formatNode returns node as a Python expression. It formats string scalars with formatText.
func (m *pythonModule) formatNode(node *yamlnode.Node, formatText func(string) string) string {
	switch {
	case node.Kind == yamlnode.Null:
		return "None"
	case node.Kind == yamlnode.Bool:
		return formatBool(strings.EqualFold(node.Text.String(), "true"))
	case node.Kind == yamlnode.Number:
		return node.Text.String()
	case node.Kind == yamlnode.String:
		return formatText(node.Text.String())
	case node.Kind == yamlnode.List:
		return formatList(node.Items, func(item *yamlnode.Node) string { return m.formatNode(item, formatText) })
	case node.Has(desired.OutputKey):
		return m.formatOutput(node)
	case node.Has(desired.ImportKey):
		return m.addImport(parseImportPath(node.Get(desired.ImportKey)))
	case node.Has(desired.CallKey):
		var positionalArgs []string
		if node.Has(desired.ArgsKey) {
			for _, item := range node.Get(desired.ArgsKey).Items {
				positionalArgs = append(positionalArgs, m.formatNode(item, formatString))
			}
		}
		var args keywordArgs
		m.addMappingArgs(&args, node.Without(func(key string) bool { return key == desired.CallKey || key == desired.ArgsKey }))
		return args.formatCall(m.addImport(parseImportPath(node.Get(desired.CallKey))), positionalArgs...)
	}
	var entries keywordArgs
	for _, field := range node.Fields {
		entries = append(entries, keywordArg{field.Key, m.formatNode(field.Value, formatText)})
	}
	return entries.formatDict()
}

// formatOutput returns the XComArg that an `$output` map stands for.
func (m *pythonModule) formatOutput(node *yamlnode.Node) string {
	expression := m.outputVariables[desired.GetOutputName(node)] + ".output"
	if node.Has(desired.OutputXComKey) {
		expression += "[" + strconv.Quote(node.Get(desired.OutputXComKey).Text.String()) + "]"
	}
	return expression
}

// formatCallables returns node as a Python expression in which each string is an imported object.
func (m *pythonModule) formatCallables(node *yamlnode.Node) string {
	return m.formatNode(node, func(path string) string { return m.addImport(desired.ImportPath(strings.TrimSpace(path))) })
}

// formatAssets returns assets as a Python expression in which each URI is an asset.
func (m *pythonModule) formatAssets(assets desired.Assets) string {
	return m.formatNode(assets.Node, func(uri string) string { return m.addImport(assetClass) + "(uri=" + formatString(uri) + ")" })
}

func parseImportPath(node *yamlnode.Node) desired.ImportPath {
	return desired.ImportPath(strings.TrimSpace(node.Text.String()))
}
