package secret

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// secretPatterns match secrets in free text. If a pattern has a capture group, the group is the secret.
	secretPatterns = []prefilteredPattern{
		newPrefilteredPattern("@", `://[^/\s:@]*:(\d*[^\s\d/"'][^\s"']*|/[^\s"']*|\d+)@`), // does not match host:80/a@b
		newPrefilteredPattern("@", `\bhttps?://([[:xdigit:]]{32,})@`),                     // a Sentry DSN has its key in place of a user name
		newPrefilteredPattern("webhooks/", `\bwebhooks/\d+/([\w-]{16,})`),                 // the endpoint of a Discord connection has no host
		newPrefilteredPattern("bearer authorization", `(?i)\b(?:bearer|authorization: *(?:basic|token)) +([\w.~+/=-]{8,})`),
		newPrefilteredPattern("hook", `(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|webhook\.office\.com/\w+)/([\w/@.-]+)`),
		newPrefilteredPattern("xox gh github glpat sk- sk_ aiza eyj", `\b(?:xox[a-z]-|gh[pousr]_|github_pat_|glpat-|sk-|sk_live_|AIza|eyJ)[\w.-]{16,}`),
		newPrefilteredPattern("-----", `(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$)`),
		newPrefilteredPattern("@", `(?:^|[\s"'=]|:thin:)\w+/([^\s/@]+)@(?://)?[\w.-]+:\d+[/:]\w`), // Oracle's user/password@host:port/service
		newPrefilteredPattern("</", `(?i)<[\w:.-]*(?:password|passwd|secret|token|api[_-]?key)>([^<]+)</`),
		newPrefilteredPattern("mysql", `\bmysql\w* (?:[^|;&\n]*? )?-p([^\s'"]+)`),
		newPrefilteredPattern("curl", `\bcurl [^|;&\n]*?(?:-u|--user) *["']?[^\s:]+:([^\s'"]+)`),
	}
	// settingNamePattern matches the part before the value in NAME=value, "name": "value" and --name value.
	settingNamePattern = newPrefilteredPattern("pass secret token key pw pin pat auth cred salt sas sig hook cookie dsn bearer",
		`([\w.-]+)(?:=|\\?["']: *\\?|: +)|--([\w-]+) +`)
	settingValuePattern = regexp.MustCompile(`^(?:"([^"]+)"|'([^']+)'|([^\s"';&|]+))`)
	// indirectionPattern matches a reference to a secret: a shell variable, a command substitution or a Jinja expression.
	indirectionPattern = regexp.MustCompile("^(\\$[{(]|\\$[A-Z_][A-Z0-9_]*$|\\{\\{|`)")
)

// prefilteredPattern is a regular expression that runs only on text that contains
// one of its keywords, because a substring search is much faster.
type prefilteredPattern struct {
	keywords []string
	pattern  *regexp.Regexp
}

func newPrefilteredPattern(keywords, pattern string) prefilteredPattern {
	return prefilteredPattern{keywords: strings.Fields(keywords), pattern: regexp.MustCompile(pattern)}
}

func (p prefilteredPattern) findMatches(text, lowercaseText string) [][]int {
	if !slices.ContainsFunc(p.keywords, func(keyword string) bool { return strings.Contains(lowercaseText, keyword) }) {
		return nil
	}
	return p.pattern.FindAllStringSubmatchIndex(text, -1)
}

// Span is the byte range [Start, End) of a secret in a string.
type Span struct{ Start, End int }

// FindSpans returns the byte ranges of the secrets in free text, sorted and without overlap.
func FindSpans(text string) []Span { return findSpans(text, HasSecretSuffix) }

// findSpans uses isSecretSetting to decide, from NAME, whether the value in NAME=value is a secret.
func findSpans(text string, isSecretSetting func(name string) bool) []Span {
	var spans []Span
	lowercaseText := strings.ToLower(text)
	for _, pattern := range secretPatterns {
		for _, match := range pattern.findMatches(text, lowercaseText) {
			spans = append(spans, Span{Start: match[len(match)-2], End: match[len(match)-1]})
		}
	}
	end := 0
	for _, match := range settingNamePattern.findMatches(text, lowercaseText) {
		// The groups of unmatched alternatives have index -1, so max selects the matched group.
		name := text[max(match[2], match[4]):max(match[3], match[5])]
		start := match[1]
		if start <= end || !isSecretSetting(name) {
			continue
		}
		if value := settingValuePattern.FindStringSubmatchIndex(text[start:]); value != nil {
			end = start + max(value[3], value[5], value[7])
			spans = append(spans, Span{Start: start + max(value[2], value[4], value[6]), End: end})
		}
	}
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Or(a.Start-b.Start, b.End-a.End) })
	var merged []Span
	for _, span := range spans {
		lastIndex := len(merged) - 1
		switch {
		case lastIndex >= 0 && span.Start < merged[lastIndex].End:
			merged[lastIndex].End = max(merged[lastIndex].End, span.End)
		case !indirectionPattern.MatchString(text[span.Start:span.End]):
			merged = append(merged, span)
		}
	}
	return merged
}

// RedactCredentials replaces the credentials in text that match a credential pattern. It ignores NAME: value,
// which in one of damper's messages is an object's name and a cause.
func RedactCredentials(text string) string {
	return redactSpans(text, findSpans(text, func(string) bool { return false }))
}

// RedactLogLine is RedactCredentials for the output of another program. It also replaces the value in PASSWORD=value.
func RedactLogLine(line string) string { return redactSpans(line, FindSpans(line)) }

func redactSpans(text string, spans []Span) string {
	for _, span := range slices.Backward(spans) {
		text = text[:span.Start] + Redacted + text[span.End:]
	}
	return text
}

// ContainsCredential reports whether FindSpans finds a secret in text, or in its URL-decoded form.
func ContainsCredential(text string) bool { return hasSpan(text, HasSecretSuffix) }

func hasSpan(text string, isSecretSetting func(name string) bool) bool {
	unescaped, _ := url.QueryUnescape(text) // a connection URI contains its extra URL-encoded
	return len(findSpans(text, isSecretSetting)) > 0 || unescaped != text && len(findSpans(unescaped, isSecretSetting)) > 0
}
