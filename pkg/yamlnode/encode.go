package yamlnode

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/secret"
)

const (
	// maxFlowListWidth is the maximum width of a list of scalars that is written in flow style.
	maxFlowListWidth = 72
	// maxImplicitKeyLength is below YAML's limit of 1024 characters for a key without a `?` indicator.
	maxImplicitKeyLength = 1000
)

// Encode returns node as block-style YAML, with map keys in their original order.
// Loading the result gives byte-identical values if they are valid UTF-8: plain
// text that has the syntax of a reference is escaped. A secret is written as the
// reference that it was resolved from, or else as secret.Redacted.
func Encode(node *Node) []byte {
	var encoder encoder
	if isBlock(node) {
		encoder.writeBlock(node, "", "")
	} else {
		encoder.WriteString(formatFlow(node, false) + "\n")
	}
	return encoder.Bytes()
}

// encoder replaces the YAML library's emitter, which alters some block scalars
// and escapes emoji. Values must round-trip exactly.
type encoder struct{ bytes.Buffer }

// writeBlock writes a map or a list. The first line starts with linePrefix, which may contain a list's dash.
func (e *encoder) writeBlock(node *Node, linePrefix, indent string) {
	for _, item := range node.Items {
		if isBlock(item) {
			e.writeBlock(item, linePrefix+"- ", indent+"  ")
		} else {
			e.WriteString(linePrefix + "-")
			e.writeValue(item, indent+"  ")
		}
		linePrefix = indent
	}
	for i, field := range node.Fields {
		if indent == "" && i > 0 && (field.Comment != "" || isBlock(field.Value) || isBlock(node.Fields[i-1].Value)) {
			e.WriteByte('\n')
		}
		margin, _, _ := strings.Cut(linePrefix, "-")
		e.writeComment(field.Comment, margin)
		key := quoteIfNeeded(formatTemplate(secret.Plain(field.Key)), false)
		if len(key) > maxImplicitKeyLength {
			key = "? " + key + "\n" + indent
		}
		e.WriteString(linePrefix + key + ":")
		e.writeValue(field.Value, indent+"  ")
		linePrefix = indent
	}
}

// writeValue writes the node that follows a colon or a dash, including the final newline.
func (e *encoder) writeValue(node *Node, indent string) {
	text := formatTemplate(node.Text)
	switch {
	case isBlock(node):
		e.WriteByte('\n')
		e.writeBlock(node, indent, indent)
	case node.Kind == String && isLiteralBlockSafe(text):
		header := " |-\n"
		if strings.HasSuffix(text, "\n") {
			header = " |\n"
		}
		e.WriteString(header)
		for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
			e.WriteString(strings.TrimRight(indent+line, " ") + "\n")
		}
	default:
		e.WriteString(" " + formatFlow(node, false) + "\n")
	}
}

func (e *encoder) writeComment(text, indent string) {
	for line := range strings.Lines(text) {
		// A comment may contain a user's key, and YAML has line breaks other than \n.
		line = strings.Map(func(r rune) rune {
			if unicode.IsPrint(r) {
				return r
			}
			return ' '
		}, line)
		e.WriteString(strings.TrimRight(indent+"# "+line, " ") + "\n")
	}
}

func isBlock(node *Node) bool {
	if node.Kind != List {
		return len(node.Fields) > 0
	}
	width := 0
	return slices.ContainsFunc(node.Items, func(item *Node) bool {
		text := formatTemplate(item.Text)
		width += len(text) + len(", ")
		return item.Kind == List || item.Kind == Map || width > maxFlowListWidth || strings.Contains(text, "\n")
	})
}

// formatFlow formats node in flow style. If inFlowCollection is true, more strings need quotes.
func formatFlow(node *Node, inFlowCollection bool) string {
	switch {
	case node.Kind == Null:
		return "null"
	case node.Kind == Map:
		return "{}"
	case node.Kind == List:
		items := make([]string, len(node.Items))
		for i, item := range node.Items {
			items[i] = formatFlow(item, true)
		}
		return "[" + strings.Join(items, ", ") + "]"
	case node.Kind == String || node.Text.IsSecret():
		return quoteIfNeeded(formatTemplate(node.Text), inFlowCollection)
	}
	return node.Text.String()
}

// formatTemplate returns text with its references unresolved, or secret.Redacted for a literal secret.
func formatTemplate(t secret.Text) string {
	if template, ok := t.Template(); ok {
		return template
	}
	return secret.Redacted
}

var (
	// Editors and linters often parse YAML 1.1, in which these words and many scalars that
	// start with a digit are not strings. Quoting them gives the same type in every parser.
	reservedWords           = []string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
	plainScalarStartPattern = regexp.MustCompile(`^([\pL/$(]|_+\pL|\.\.?/|\d+[smhd])`)
)

func quoteIfNeeded(text string, inFlowCollection bool) string {
	isPlainSafe := plainScalarStartPattern.MatchString(text) && isPrintable(text, "") &&
		!strings.HasSuffix(text, " ") && !strings.HasSuffix(text, ":") &&
		!strings.Contains(text, ": ") && !strings.Contains(text, " #") &&
		(!inFlowCollection || !strings.ContainsAny(text, ",[]{}?:")) &&
		!slices.Contains(reservedWords, strings.ToLower(text)) && NewScalar(Pos{}, text).Kind == String
	switch {
	case isPlainSafe:
		return text
	case strings.ContainsAny(text, `"\`) && isPrintable(text, ""):
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return strconv.Quote(text) // every Go escape sequence has the same meaning in YAML
}

// isLiteralBlockSafe reports whether text can be written as a `|` block scalar without
// leading or trailing whitespace, which an editor would strip.
func isLiteralBlockSafe(text string) bool {
	body := strings.TrimSuffix(text, "\n")
	return strings.Contains(body, "\n") && body == strings.TrimSpace(body) &&
		isPrintable(body, "\n\t") && !strings.Contains(body, " \n") && !strings.Contains(body, "\t\n")
}

func isPrintable(text, extraChars string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsPrint(r) && !strings.ContainsRune(extraChars, r)
	})
}
