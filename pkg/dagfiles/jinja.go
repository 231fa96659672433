package dagfiles

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	jinjaTagPattern = regexp.MustCompile(`\{[{%#]`)
	// Airflow loads a value with one of these extensions as a template file. They are the template_ext of the Bash and SSH operators.
	scriptExtensionPattern = regexp.MustCompile(`\.(sh|bash|csh|zsh|dash|ksh)$`)
	// nonJinjaTagPattern captures the start of Bash's ${#name} or of a Go template action.
	// It also matches Jinja tags, without capturing, to skip the content of those tags.
	nonJinjaTagPattern = regexp.MustCompile(`(?s)\{%-?\s*raw\b.*?(?:endraw|$)|` +
		`(\$\{#|\{\{-?\s*(?:(?:\w+ +)?\.|(?:end|else)\s*-?\}\}))|\{\{.*?(?:\}\}|$)|\{%.*?(?:%\}|$)`)
)

// escapeJinja escapes text for an argument that Airflow renders with Jinja. The rendered
// value is text with its template expressions evaluated if isTemplate is true, and otherwise text unchanged.
func escapeJinja(text string, isTemplate bool) string {
	switch {
	case isTemplate:
		text = escapeNonJinjaTags(text)
	case strings.Contains(text, "\r") || strings.Contains(text, "endraw"):
		// Jinja normalizes line endings even in a raw block, and a raw block cannot contain endraw.
		return "{{ " + strconv.Quote(text) + " }}"
	case jinjaTagPattern.MatchString(text) || strings.HasSuffix(text, "\n"):
		return wrapInRawBlock(text)
	}
	if scriptExtensionPattern.MatchString(text) {
		return text + "{# not a template file #}"
	}
	return text
}

func wrapInRawBlock(text string) string { return "{% raw %}" + text + "{% endraw %}" }

// escapeNonJinjaTags wraps Bash and Go template syntax in raw blocks. Jinja would
// otherwise parse ${# as the start of a comment, and drop all text up to the next #}.
func escapeNonJinjaTags(template string) string {
	var builder strings.Builder
	end := 0
	for _, span := range nonJinjaTagPattern.FindAllStringSubmatchIndex(template, -1) {
		if span[2] >= 0 {
			builder.WriteString(template[end:span[2]] + wrapInRawBlock(template[span[2]:span[3]]))
			end = span[3]
		}
	}
	return builder.String() + template[end:]
}
