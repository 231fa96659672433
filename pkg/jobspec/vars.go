package jobspec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// checkVars compares vars with the declared variables. Nomad ignores an
// undeclared variable, so a typo would deploy the default value.
func (f *hclFile) checkVars(vars *yamlnode.Node) {
	names := slices.Sorted(maps.Keys(f.variables))
	if vars != nil {
		if vars.Kind != yamlnode.Map {
			f.nodeDecoder.Errorf(vars.Pos, "expected a map, found %s", vars.Kind)
		}
		for _, field := range vars.Fields {
			if _, declared := f.variables[field.Key]; !declared {
				f.nodeDecoder.Errorf(field.Pos, "%s declares no variable `%s`%s", f.path, field.Key, textutil.FormatSuggestion(field.Key, names))
			}
		}
	}
	for _, name := range names {
		if declared := f.variables[name]; declared.defaultExpr == nil && !vars.Has(name) {
			f.errorf(declared.sourceRange, "variable `%s` has no default; set it in the job's `vars`", name)
		}
	}
}

// formatVars formats the spec's variables as an HCL variable file.
func (s *Spec) formatVars(formatText func(secret.Text) string) string {
	return formatVarFile(s.Vars, func(node *yamlnode.Node) string { return formatExpression(node, formatText) })
}

// formatVarFile returns one assignment for each variable, sorted by name.
func formatVarFile(vars *yamlnode.Node, formatValue func(*yamlnode.Node) string) string {
	if vars == nil {
		return ""
	}
	var lines []string
	for _, field := range vars.Fields {
		if field.Value.Kind != yamlnode.Null && hclsyntax.ValidIdentifier(field.Key) {
			lines = append(lines, field.Key+" = "+formatValue(field.Value)+"\n")
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func formatExpression(node *yamlnode.Node, formatText func(secret.Text) string) string {
	var parts []string
	switch node.Kind {
	case yamlnode.Null:
		return "null"
	case yamlnode.List:
		for _, item := range node.Items {
			parts = append(parts, formatExpression(item, formatText))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case yamlnode.Map:
		for _, field := range node.Fields {
			parts = append(parts, quoteHCLString(field.Key)+" = "+formatExpression(field.Value, formatText))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ", ") + "}"
	default:
		if formatted, ok := formatLiteral(node.Kind, formatText(node.Text)); ok {
			return formatted
		}
		return quoteHCLString(formatText(node.Text))
	}
}

// quoteHCLString returns text as an HCL string literal with interpolation escaped.
func quoteHCLString(text string) string {
	var builder strings.Builder
	builder.WriteByte('"')
	for i, r := range text {
		switch {
		case r == '"' || r == '\\':
			builder.WriteString(`\` + string(r))
		case r == '\n':
			builder.WriteString(`\n`)
			// HCL's escape, a doubled $ or %, is parsed incorrectly after another $ or %.
		case r < ' ', (r == '$' || r == '%') && strings.IndexAny(text[i+1:min(i+2, len(text))], "{$%") == 0:
			fmt.Fprintf(&builder, `\u%04x`, r)
		default:
			builder.WriteRune(r)
		}
	}
	builder.WriteByte('"')
	return builder.String()
}
