package jobspec

import (
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// formatLiteral returns a boolean or a number as a JSON and HCL literal. It returns false
// for a number that would not round-trip, such as 1.10, which is then sent as a
// string: Nomad converts strings wherever it expects a number.
func formatLiteral(kind yamlnode.Kind, text string) (string, bool) {
	if kind == yamlnode.Number {
		number, err := strconv.ParseFloat(text, 64)
		return text, err == nil && strconv.FormatFloat(number, 'f', -1, 64) == text
	}
	text = strings.ToLower(text)
	return text, kind == yamlnode.Bool && (text == "true" || text == "false")
}
