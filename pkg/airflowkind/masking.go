package airflowkind

import (
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// maskPattern includes asterisks next to a mask, which cannot be distinguished from the asterisks of the mask.
var maskPattern = regexp.MustCompile(regexp.QuoteMeta(airflow.Mask) + "+")

// isMaskedText reports whether returnedValue equals storedValue with some parts masked.
// Airflow masks every secret that it has loaded, at any position in a text.
func isMaskedText(returnedValue, storedValue string) bool {
	parts := maskPattern.Split(returnedValue, -1)
	remainder, ok := strings.CutPrefix(storedValue, parts[0])
	if len(parts) == 1 || !ok {
		return false
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, remainder, ok = strings.Cut(remainder, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(remainder, parts[len(parts)-1])
}

// isMaskedNode is isMaskedText for a JSON node. A mask may also replace a number, a list or a map.
func isMaskedNode(returnedValue, storedValue *yamlnode.Node) bool {
	text := returnedValue.Text.Reveal()
	return text == airflow.Mask || storedValue.Kind == yamlnode.String && isMaskedText(text, storedValue.Text.Reveal())
}
