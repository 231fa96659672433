package laminar

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

var (
	shellWordPattern     = regexp.MustCompile(`(?s)(?:[^\s"'\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+`)
	quotedPartPattern    = regexp.MustCompile(`(?s)\\.|'[^']*'|"(?:[^"\\]|\\.)*"`)
	doubleQuoteUnescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
)

// splitShellWords splits command into unquoted words. A word that overlaps a secret is marked as secret.
func splitShellWords(command string) []secret.Text {
	var words []secret.Text
	secretSpans := secret.FindSpans(command)
	for _, match := range shellWordPattern.FindAllStringIndex(command, -1) {
		start, end := match[0], match[1]
		word := secret.Plain(quotedPartPattern.ReplaceAllStringFunc(command[start:end], unquoteShellPart))
		for len(secretSpans) > 0 && secretSpans[0].End <= start {
			secretSpans = secretSpans[1:]
		}
		if len(secretSpans) > 0 && secretSpans[0].Start < end {
			word = word.AsSecret()
		}
		words = append(words, word)
	}
	return words
}

func unquoteShellPart(part string) string {
	switch part[0] {
	case '\\':
		return part[1:]
	case '\'':
		return part[1 : len(part)-1]
	}
	return doubleQuoteUnescaper.Replace(part[1 : len(part)-1])
}

// quoteShellWord is equivalent to Python's shlex.quote.
func quoteShellWord(text secret.Text) secret.Text {
	if text.IsSecret() {
		return secret.Concat(secret.Plain("'"), text, secret.Plain("'"))
	}
	if strings.Trim(strings.ToLower(text.Reveal()), "abcdefghijklmnopqrstuvwxyz0123456789_@%+=:,./-") == "" {
		return text
	}
	return secret.Plain("'" + strings.ReplaceAll(text.Reveal(), "'", `'"'"'`) + "'")
}

// convertBashCommands formats a list of commands or a BashCommands model as one
// command, as airflow-pydantic does. It returns nil or a scalar unchanged.
func (im *importer) convertBashCommands(node *yamlnode.Node) *yamlnode.Node {
	if node == nil || node.IsScalar() {
		return node
	}
	if node.Kind == yamlnode.List {
		node = node.Wrap("commands")
	}
	record := im.newModel(node)
	defer record.WarnUnreadFields()
	var script []secret.Text
	if cwd := record.ReadNonEmpty("cwd"); cwd != nil {
		script = append(script, secret.Plain("cd "), quoteShellWord(cwd.Text), secret.Plain("\n"))
	}
	script = append(script, secret.Plain("set -ex"))
	for _, line := range nodes.ListChildren(record.ReadValue("commands")) {
		script = append(script, secret.Plain("\n"), line.Text)
	}
	if nodes.IsTrue(record.ReadValue("escape")) {
		script = []secret.Text{quoteShellWord(secret.Concat(script...))}
	}
	var exports []secret.Text
	for _, field := range slices.Backward(im.converter.ListFields(record.ReadValue("env"))) {
		exports = append(exports, secret.Plain("export "+field.Key+`="`), field.Value.Text, secret.Plain("\"\n"))
	}
	record.IgnoreKeys("quote")
	quote := nodes.GetText(cmp.Or(node.Get("quote"), nodes.NewString(node.Pos, "'")))
	flags := "-lc"
	if nodes.IsFalse(record.ReadValue("login")) {
		flags = "-c"
	}
	prefix := []secret.Text{secret.Plain("bash " + flags + " " + quote)}
	return nodes.ReplaceText(node, secret.Concat(append(slices.Concat(prefix, exports, script), secret.Plain(quote))...))
}
