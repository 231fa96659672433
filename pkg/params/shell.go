package params

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	shellNames = []string{"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"}
	// shellOptionPattern matches an option such as -ec, +x or --login.
	shellOptionPattern = regexp.MustCompile(`^(?:[-+][A-Za-z]+|--[a-z]*)$`)
	// foreignSyntaxPattern matches what Nomad replaces before the shell reads a script.
	foreignSyntaxPattern = regexp.MustCompile(`\$\{[\w-]+\.[^{}]*\}|\{\{.*?\}\}`)
	// variableSuffixPattern matches text after which a word would extend the name of a shell variable.
	variableSuffixPattern = regexp.MustCompile(`\$\w*$`)
	// backslashSuffixPattern matches text whose last backslash would escape the next character.
	backslashSuffixPattern = regexp.MustCompile(`(?:^|[^\\])(?:\\\\)*\\$`)
)

// FindScriptIndex returns the index of SCRIPT if args contain `sh -c SCRIPT`, with any common shell and options. Otherwise it returns -1.
func FindScriptIndex(args []string) int {
	for shellIndex, arg := range args {
		if !slices.Contains(shellNames, path.Base(arg)) {
			continue
		}
		hasCommandOption := false
		index := shellIndex + 1
		for ; index < len(args) && shellOptionPattern.MatchString(args[index]); index++ {
			option := args[index]
			if strings.HasPrefix(option, "--") {
				continue
			}
			hasCommandOption = hasCommandOption || strings.Contains(option, "c")
			index += strings.Count(strings.ToLower(option), "o") // -o and -O take an argument, such as pipefail
		}
		if hasCommandOption && index < len(args) {
			return index
		}
	}
	return -1
}

// IsScriptFile reports whether the file with filePath and content is a shell script.
func IsScriptFile(filePath, content string) bool {
	firstLine, _, _ := strings.Cut(strings.TrimSpace(content), "\n")
	interpreter, hasShebang := strings.CutPrefix(firstLine, "#!")
	if !hasShebang {
		return slices.Contains(shellNames, strings.TrimPrefix(path.Ext(filePath), "."))
	}
	return slices.ContainsFunc(strings.Fields(interpreter), func(word string) bool { return slices.Contains(shellNames, path.Base(word)) })
}

// shellContext is the syntax that encloses a position in a script.
type shellContext int

const (
	contextUnquoted shellContext = iota
	contextDoubleQuoted
	contextSingleQuoted
	contextDollarQuoted // $'...'
	contextHeredoc
	contextQuotedHeredoc
	contextArithmetic
)

// expansionFormats expand a variable as part of one word. They have no braces, because Nomad would replace ${NAME}.
var expansionFormats = map[shellContext]string{
	contextUnquoted:     `"$%s"`,
	contextDoubleQuoted: `$%s""`,
	contextSingleQuoted: `'"$%s"'`,
	contextDollarQuoted: `'"$%s"$'`,
	contextHeredoc:      `$%s$(:)`, // the empty substitution ends the name
	contextArithmetic:   `($%s)`,
}

// FormatScript joins the segments of a shell script. An inert value is written between quotes. Any other value is
// replaced by an expansion of its environment variable, and a shell does not parse the result of an expansion.
func FormatScript(segments []Segment) (string, error) {
	file, parseErr := parseScript(segments)
	var script strings.Builder
	offset := 0
	for index, segment := range segments {
		text := segment.Text
		if segment.IsValue() {
			if parseErr != nil {
				return "", fmt.Errorf("quote parameter `%s` for the shell: parse the script: %w; read $%s instead", segment.Name, parseErr, segment.Variable)
			}
			context, isInExpansion := findShellContext(file, offset)
			precedingText := script.String()
			restOfLine, _, _ := strings.Cut(Join(segments[index:]), "\n")
			line := precedingText[strings.LastIndex(precedingText, "\n")+1:] + restOfLine
			canInline := segment.CanInline() && !isInExpansion && !variableSuffixPattern.MatchString(precedingText) && !isHeredocDelimiter(file, offset, line)
			if context != contextSingleQuoted && context != contextQuotedHeredoc && backslashSuffixPattern.MatchString(precedingText) {
				script.WriteByte('\\')
			}
			var err error
			if text, err = formatShellValue(segment, context, canInline); err != nil {
				return "", err
			}
		}
		script.WriteString(text)
		offset += len(maskValue(segment))
	}
	return script.String(), nil
}

// formatShellValue returns the script text for value in context. If canInline is false, the result does not contain value.Text.
func formatShellValue(value Segment, context shellContext, canInline bool) (string, error) {
	switch {
	case context == contextArithmetic && !integerPattern.MatchString(value.Text):
		return "", fmt.Errorf("parameter `%s` is used in shell arithmetic, but %q is not an integer", value.Name, value.Text)
	case context == contextQuotedHeredoc && !canInline:
		return "", fmt.Errorf("parameter `%s` cannot be quoted in a here-document with a quoted delimiter; remove the delimiter's quotes, or read $%s", value.Name, value.Variable)
	// A minus sign could complete the operator --, and a digit could complete an escape such as \x4.
	case !canInline, context == contextArithmetic && value.Text[0] == '-', context == contextDollarQuoted:
		return fmt.Sprintf(expansionFormats[context], value.Variable), nil
	case context == contextUnquoted:
		// An unquoted word could be a keyword, an assignment or a file descriptor, or be part of a brace, tilde or bracket expression.
		return `"` + value.Text + `"`, nil
	}
	return value.Text, nil
}

// maskValue returns the text that the parser reads in place of segment.
func maskValue(segment Segment) string {
	if segment.IsValue() {
		return "_"
	}
	return segment.Text
}

func parseScript(segments []Segment) (*syntax.File, error) {
	var script strings.Builder
	for _, segment := range segments {
		script.WriteString(maskValue(segment))
	}
	maskedScript := foreignSyntaxPattern.ReplaceAllStringFunc(script.String(), func(match string) string { return strings.Repeat("_", len(match)) })
	return syntax.NewParser().Parse(strings.NewReader(maskedScript), "")
}

// findShellContext returns the innermost context at offset, and whether offset is inside a ${...}, where : - / and = are operators.
func findShellContext(file *syntax.File, offset int) (context shellContext, isInExpansion bool) {
	for node := range syntax.Preorder(file) {
		if !containsOffset(node, offset) {
			continue
		}
		switch node := node.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst:
			context = contextUnquoted
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.CStyleLoop, *syntax.LetClause:
			context = contextArithmetic
		case *syntax.ParamExp:
			isInExpansion = true
			if node.Slice != nil {
				context = contextArithmetic
			}
		case *syntax.DblQuoted:
			if context != contextArithmetic {
				context = contextDoubleQuoted
			}
		case *syntax.SglQuoted:
			context = contextSingleQuoted
			if node.Dollar {
				context = contextDollarQuoted
			}
		case *syntax.Redirect:
			if node.Hdoc != nil && containsOffset(node.Hdoc, offset) {
				context = getHeredocContext(node.Word)
			}
		}
	}
	return context, isInExpansion
}

func containsOffset(node syntax.Node, offset int) bool {
	return int(node.Pos().Offset()) <= offset && offset < int(node.End().Offset())
}

// isHeredocDelimiter reports whether line is the delimiter of a here-document that contains offset.
func isHeredocDelimiter(file *syntax.File, offset int, line string) bool {
	for node := range syntax.Preorder(file) {
		if redirect, isRedirect := node.(*syntax.Redirect); isRedirect && redirect.Hdoc != nil && containsOffset(redirect.Hdoc, offset) {
			var delimiter strings.Builder
			_ = syntax.NewPrinter().Print(&delimiter, redirect.Word) // a strings.Builder returns no error
			if strings.Trim(delimiter.String(), `'"\`) == strings.TrimLeft(line, "\t") {
				return true
			}
		}
	}
	return false
}

func getHeredocContext(delimiter *syntax.Word) shellContext {
	if literal := delimiter.Lit(); literal == "" || strings.Contains(literal, `\`) {
		return contextQuotedHeredoc
	}
	return contextHeredoc
}
