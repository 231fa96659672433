package airflow

import (
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
)

const (
	// maxIntegerDigits is the default of Python's sys.get_int_max_str_digits.
	maxIntegerDigits = 4300
	// maxJSONDepth reserves half of Python's default recursion limit for the server's own calls.
	maxJSONDepth = 500
)

var (
	jsonTokenPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|[\[\]{}]`)
	jsonStartPattern = regexp.MustCompile(`^[ \t\r\n]*(?:[\[{]|-?\d)`)
)

// checkPythonJSON rejects text for which Python's json.loads raises an exception that Airflow does not
// catch. The text need not be valid JSON, because that exception precedes any later syntax error.
func checkPythonJSON(field string, text secret.Text) error {
	remainder := text.Reveal()
	if len(remainder) <= maxJSONDepth || !jsonStartPattern.MatchString(remainder) {
		return nil
	}
	for depth := 0; ; {
		bounds := jsonTokenPattern.FindStringIndex(remainder)
		if bounds == nil {
			return nil
		}
		token := remainder[bounds[0]:bounds[1]]
		remainder = remainder[bounds[1]:]
		switch {
		case token == "[", token == "{":
			depth++
		case token == "]", token == "}":
			depth--
		case len(token) > maxIntegerDigits && !strings.ContainsAny(token, `".eE`):
			return newUnsupportedError("%s contains an integer of more than %d digits, which Airflow cannot parse and which would fail its listing for all users; "+
				"store it as a JSON string", field, maxIntegerDigits)
		}
		if depth > maxJSONDepth {
			return newUnsupportedError("%s is nested more than %d levels deep, which Airflow may fail to parse", field, maxJSONDepth)
		}
		if depth <= 0 {
			return nil // the end of the top-level value
		}
	}
}
