// Package params replaces ${params.NAME} in the definition of an on-demand workload. Where
// a shell or a template engine reads the result, it ensures that each value is read as text.
package params

import (
	"regexp"
	"strings"
)

// referencePattern captures an escaping $, the name and the closing brace.
var referencePattern = regexp.MustCompile(`(\$?)\$\{params\.([^{}$]*)(\}?)`)

// FormatVariableName returns the name of the environment variable that holds the parameter name.
func FormatVariableName(name string) string { return "DAMPER_PARAM_" + name }

// Segment is a part of a string: the definition's own text, or the value of a parameter.
type Segment struct {
	Text string
	// Name is the parameter's name, or "" for the definition's own text.
	Name string
	// Variable is the environment variable that holds Text while the workload runs.
	Variable string
	// IsShared is true if runs with other values use the same string, which therefore cannot contain Text.
	IsShared bool
}

// IsValue reports whether s is the value of a parameter.
func (s Segment) IsValue() bool { return s.Name != "" }

var (
	inertPattern   = regexp.MustCompile(`^[\w.,:+@/=-]+$`)
	integerPattern = regexp.MustCompile(`^-?\d+$`)
)

// IsInert reports whether value is a single word that is not syntax for a template engine, or for a shell between quotes.
func IsInert(value string) bool { return inertPattern.MatchString(value) }

// CanInline reports whether s.Text can be written into a string without quoting.
func (s Segment) CanInline() bool { return !s.IsValue() || !s.IsShared && IsInert(s.Text) }

// ListReferences returns the name in each reference of text. The name of an unclosed reference is "".
func ListReferences(text string) (names []string) {
	for _, match := range referencePattern.FindAllStringSubmatch(text, -1) {
		switch {
		case match[1] != "":
		case match[3] == "":
			names = append(names, "")
		default:
			names = append(names, strings.TrimSpace(match[2]))
		}
	}
	return names
}

// Split divides text at its references to values. $${params.NAME} becomes the literal ${params.NAME}.
// A reference to a name that values lacks stays as it is: validation permits one only inside a secret.
func Split(text string, values map[string]string) []Segment {
	var segments []Segment
	offset := 0
	for _, match := range referencePattern.FindAllStringSubmatchIndex(text, -1) {
		name := strings.TrimSpace(text[match[4]:match[5]])
		value, hasValue := values[name]
		switch {
		case match[3] > match[2]:
			segments = append(segments, Segment{Text: text[offset:match[0]]})
			offset = match[3]
		case hasValue && match[7] > match[6]:
			segments = append(segments, Segment{Text: text[offset:match[0]]}, Segment{Text: value, Name: name, Variable: FormatVariableName(name)})
			offset = match[1]
		}
	}
	return append(segments, Segment{Text: text[offset:]})
}

// Join concatenates segments without quoting.
func Join(segments []Segment) string {
	var builder strings.Builder
	for _, segment := range segments {
		builder.WriteString(segment.Text)
	}
	return builder.String()
}
