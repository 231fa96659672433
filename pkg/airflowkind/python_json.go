package airflowkind

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

var (
	stringOrConstantPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|Infinity|NaN`)
	constantReplacements    = map[string]string{"Infinity": "1e999", "NaN": `"NaN"`}
)

// parsePythonJSON parses text with the grammar of Python's json module, or returns nil. The grammar is a superset
// of JSON: a commit ID such as 1234e567 is a number, which Airflow returns as Infinity.
func parsePythonJSON(text string) *yamlnode.Node {
	if strings.Contains(text, "Infinity") || strings.Contains(text, "NaN") {
		text = stringOrConstantPattern.ReplaceAllStringFunc(text, func(token string) string { return cmp.Or(constantReplacements[token], token) })
	}
	node, _ := yamlnode.ParseJSON(secret.Plain(text))
	return node
}

// IsPythonFloat reports whether Python parses text as a floating-point number.
func IsPythonFloat(text string) bool {
	node := parsePythonJSON(text)
	return node != nil && isFloat(node)
}

func isFloat(node *yamlnode.Node) bool {
	return node.Kind == yamlnode.Number && strings.ContainsAny(node.Text.Reveal(), ".eE")
}

// isSameNumber reports whether Python serialises two differently formatted numbers identically. Python preserves
// every digit of an integer.
func isSameNumber(returned, stored *yamlnode.Node) bool {
	if !isFloat(returned) || !isFloat(stored) {
		return returned.Kind == yamlnode.Number && stored.Kind == yamlnode.Number && returned.Text.Reveal() == "0" && stored.Text.Reveal() == "-0"
	}
	// A number that is out of range is infinite, in Go as in Python.
	returnedValue, _ := strconv.ParseFloat(returned.Text.Reveal(), 64)
	storedValue, _ := strconv.ParseFloat(stored.Text.Reveal(), 64)
	return returnedValue == storedValue
}
