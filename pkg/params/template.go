package params

import (
	"fmt"
	"strings"
)

// Template describes a `template` block of a Nomad task.
type Template struct {
	LeftDelimiter, RightDelimiter string
	IsEnvFile                     bool // Nomad parses the rendered file as KEY=VALUE lines
	IsScript                      bool // the rendered file is a shell script
}

// Format joins the segments of the template's text. A value that is not inert is replaced by a call of
// the function `env`, whose result the template engine does not parse.
func (t Template) Format(segments []Segment) (string, error) {
	formatter := templateFormatter{template: t}
	for _, segment := range segments {
		if segment.IsValue() {
			formatter.writeValue(segment)
		} else {
			formatter.writeLiteral(segment.Text)
		}
	}
	formatter.flushText()
	if t.IsScript {
		return FormatScript(formatter.segments)
	}
	return Join(formatter.segments), nil
}

// templateFormatter tracks the syntax that encloses the end of its text.
type templateFormatter struct {
	template Template
	segments []Segment // precede text
	text     []byte

	isInAction bool
	// actionQuote is the opening quote of the current string literal of an action, or 0.
	actionQuote       byte
	actionQuoteOffset int
	isInPrintCall     bool // the current string literal has been split into the arguments of `print`
	// envQuote is the opening quote of the current string of an env file, or 0.
	envQuote byte
}

func (f *templateFormatter) flushText() {
	f.segments = append(f.segments, Segment{Text: string(f.text)})
	f.text = nil
}

func (f *templateFormatter) writeLiteral(text string) {
	for text != "" {
		length := f.scanToken(text)
		f.text = append(f.text, text[:length]...)
		text = text[length:]
		if f.isInPrintCall && f.actionQuote == 0 {
			f.text = append(f.text, ')')
			f.isInPrintCall = false
		}
	}
}

// scanToken updates the state for the token that text begins with, and returns the token's length.
func (f *templateFormatter) scanToken(text string) int {
	char := text[0]
	switch {
	case char == '\\' && (f.actionQuote == '"' || !f.isInAction && f.envQuote == '"' && f.template.IsEnvFile):
		return min(2, len(text))
	case f.actionQuote != 0:
		if char == f.actionQuote {
			f.actionQuote = 0
		}
	case f.isInAction && strings.HasPrefix(text, "/*"):
		comment, _, _ := strings.Cut(text, "*/")
		return len(comment)
	case f.isInAction && (char == '"' || char == '`'):
		f.actionQuote = char
		f.actionQuoteOffset = len(f.text)
	case f.isInAction && strings.HasPrefix(text, f.template.RightDelimiter):
		f.isInAction = false
		return len(f.template.RightDelimiter)
	case f.isInAction:
	case strings.HasPrefix(text, f.template.LeftDelimiter):
		f.isInAction = true
		return len(f.template.LeftDelimiter)
	case char == '\n' || char == f.envQuote:
		f.envQuote = 0
	case f.envQuote == 0 && (char == '"' || char == '\''):
		f.envQuote = char
	}
	return 1
}

func (f *templateFormatter) writeValue(value Segment) {
	call := fmt.Sprintf("env %q", value.Variable)
	isBareOperand := f.isInAction && f.actionQuote == 0
	switch {
	case !f.isInAction && f.template.IsScript:
		f.flushText()
		f.segments = append(f.segments, value)
	case value.CanInline() && (!isBareOperand || integerPattern.MatchString(value.Text)):
		f.text = append(f.text, value.Text...)
	case isBareOperand:
		f.text = fmt.Appendf(f.text, "(%s)", call)
	case f.isInAction:
		if !f.isInPrintCall {
			f.text = fmt.Appendf(nil, "%s(print %s", f.text[:f.actionQuoteOffset], f.text[f.actionQuoteOffset:])
			f.isInPrintCall = true
		}
		f.text = fmt.Appendf(f.text, "%[1]c (%[2]s) %[1]c", f.actionQuote, call)
	case f.template.IsEnvFile:
		// An env file concatenates adjacent strings, and decodes JSON's escapes between double quotes.
		quote := strings.Trim(string(f.envQuote), "\x00")
		f.text = append(f.text, quote...)
		f.writeAction(call + " | toJSON")
		f.text = append(f.text, quote...)
	default:
		f.writeAction(call)
	}
}

func (f *templateFormatter) writeAction(pipeline string) {
	trimMarker := ""
	if strings.HasSuffix(string(f.text), f.template.LeftDelimiter[:1]) {
		// The preceding character would become part of the delimiter. The trim marker removes the separating space again.
		f.text = append(f.text, ' ')
		trimMarker = "-"
	}
	f.text = fmt.Appendf(f.text, "%s%s %s %s", f.template.LeftDelimiter, trimMarker, pipeline, f.template.RightDelimiter)
}
