package airflowtest

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// defaultMaskDepth is the default max_depth of Airflow's masker.
const defaultMaskDepth = 5

var (
	nonWordPattern   = regexp.MustCompile(`\W+`)
	camelCasePattern = regexp.MustCompile(`[A-Z]+[a-z]+`)
)

func (s *Server) isSensitiveName(name string) bool {
	forms := []string{name}
	if s.Profile.SplitsCamelCase {
		forms = append(forms, strings.TrimPrefix(camelCasePattern.ReplaceAllStringFunc(name, func(word string) string {
			lastCapital := strings.LastIndexFunc(word, unicode.IsUpper)
			return strings.TrimSuffix("_"+word[:lastCapital], "_") + "_" + word[lastCapital:]
		}), "_"))
	}
	for _, form := range forms {
		form = strings.ToLower(strings.TrimSpace(form))
		if s.Profile.NormalizesSeparators {
			form = nonWordPattern.ReplaceAllString(form, "_")
		}
		if slices.Contains(s.Profile.SensitiveNames, form) ||
			slices.ContainsFunc(s.Profile.SensitiveWords, func(word string) bool { return strings.Contains(form, word) }) {
			return true
		}
	}
	return false
}

// masker emulates one call of Airflow's redact. Its zero value masks nothing.
type masker struct {
	isSensitiveName     func(string) bool
	maxDepth            int
	masksMapsAtAnyDepth bool
	secrets             []string // masked at any position in a string
}

func (s *Server) newMasker(maxDepth int) masker {
	return masker{isSensitiveName: s.isSensitiveName, maxDepth: maxDepth, masksMapsAtAnyDepth: s.Profile.MasksMapsAtAnyDepth, secrets: s.passwords}
}

// reserializeJSON emulates Python's json.dumps(json.loads(text)) for valid JSON.
func reserializeJSON(text string) string { return masker{}.redactJSON(text, "") }

// redactJSON emulates Python's json.dumps(redact(json.loads(text), name)) for valid JSON.
func (m masker) redactJSON(text, name string) string {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return m.redactValue(decoder, name, 0, masking{isSearched: m.isSensitiveName != nil})
}

// masking is the state that a value inherits from its container.
type masking struct {
	isSearched bool // the masker still examines names and strings
	isMasked   bool // the value is under a sensitive name
}

func (m masker) redactValue(decoder *json.Decoder, name string, depth int, state masking) string {
	token, _ := decoder.Token() // the text is valid
	isTooDeep := depth > m.maxDepth
	if state.isSearched && (!isTooDeep || m.masksMapsAtAnyDepth) && m.isSensitiveName(name) {
		state.isMasked = true
	}
	if isTooDeep && (!m.masksMapsAtAnyDepth || token != json.Delim('{')) {
		state.isSearched = false
	}
	var encodedText string
	switch value := token.(type) {
	case json.Delim:
		var items []string
		for decoder.More() {
			var key, label string
			if value == '{' {
				keyToken, _ := decoder.Token()
				key = fmt.Sprint(keyToken)
				label = formatPythonString(key) + ": "
			}
			items = append(items, label+m.redactValue(decoder, key, depth+1, state))
		}
		end, _ := decoder.Token()
		encodedText = fmt.Sprint(value) + strings.Join(items, ", ") + fmt.Sprint(end)
	case string:
		if state.isSearched {
			value = m.replaceSecrets(value)
		}
		encodedText = formatPythonString(value)
	case json.Number:
		encodedText = formatPythonNumber(value)
	default:
		encodedText = string(marshal(value))
	}
	if _, isString := token.(string); state.isMasked && (isString || isTooDeep) {
		return formatPythonString(airflow.Mask)
	}
	return encodedText
}

func (m masker) replaceSecrets(text string) string {
	for _, secret := range m.secrets {
		text = strings.ReplaceAll(text, secret, airflow.Mask)
	}
	return text
}

// hasOversizedInteger reports whether Python refuses to parse text, which is valid JSON, because of an integer's length.
func hasOversizedInteger(text string) bool {
	const maxDigits = 4300
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for len(text) > maxDigits {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		if number, isNumber := token.(json.Number); isNumber && len(strings.TrimPrefix(number.String(), "-")) > maxDigits && !strings.ContainsAny(number.String(), ".eE") {
			return true
		}
	}
	return false
}

func formatPythonString(s string) string {
	var encodedText strings.Builder
	for _, unit := range utf16.Encode([]rune(s)) {
		i := strings.IndexRune("\"\\\b\f\n\r\t", rune(unit))
		switch {
		case i >= 0:
			encodedText.WriteString(`\` + `"\bfnrt`[i:i+1])
		case unit < ' ' || unit > '~':
			fmt.Fprintf(&encodedText, `\u%04x`, unit)
		default:
			encodedText.WriteRune(rune(unit))
		}
	}
	return `"` + encodedText.String() + `"`
}

func formatPythonNumber(n json.Number) string {
	f, _ := n.Float64() // out of range is infinite in Python too
	magnitude := math.Abs(f)
	switch {
	case n == "-0":
		return "0"
	case !strings.ContainsAny(n.String(), ".eE"):
		return n.String()
	case math.IsInf(f, 0):
		return strings.TrimPrefix(fmt.Sprint(f), "+") + "inity"
	case magnitude >= 1e16, magnitude != 0 && magnitude < 1e-4:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}
