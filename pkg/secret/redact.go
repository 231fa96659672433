package secret

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// minRedactedLength is the length of the shortest secret that is redacted. Replacing every
// "1" or "db" would make a message unreadable and would disclose the secret, so
// shorter secrets are protected only by the callers that never print them.
const minRedactedLength = 4

// Redactor replaces secrets in external text, such as a server's error message. It
// is a second safeguard: callers first avoid printing values that a server echoes.
type Redactor struct {
	encodings []string
	replacer  *strings.Replacer
}

// NewRedactor returns a Redactor for the secrets in texts. It scans a message once, for any number of secrets.
func NewRedactor(texts ...Text) Redactor {
	encodings := listSecretEncodings(texts)
	pairs := make([]string, 0, 2*len(encodings))
	for _, encoding := range encodings {
		pairs = append(pairs, encoding, Redacted)
	}
	return Redactor{encodings: encodings, replacer: strings.NewReplacer(pairs...)}
}

// Redact replaces each secret in message with Redacted.
func (r Redactor) Redact(message string) string {
	if len(r.encodings) == 0 || message == "" {
		return message
	}
	return r.replacer.Replace(message)
}

// ContainsSecret reports whether text contains a secret that does not also occur in publicText.
func (r Redactor) ContainsSecret(text, publicText string) bool {
	return r.Redact(text) != text && slices.ContainsFunc(r.encodings, func(encoding string) bool {
		return strings.Contains(text, encoding) && !strings.Contains(publicText, encoding)
	})
}

// Redact replaces the secrets of texts in message. For one message and few secrets it is faster than a Redactor.
func Redact(message string, texts ...Text) string {
	for _, encoding := range listSecretEncodings(texts) {
		message = strings.ReplaceAll(message, encoding, Redacted)
	}
	return message
}

// listSecretEncodings returns each secret in its raw, JSON and URL encoding. The longest encoding is first, so
// that a secret that contains another is replaced completely.
func listSecretEncodings(texts []Text) []string {
	var encodings []string
	for _, text := range texts {
		for _, secret := range text.Secrets() {
			if len(secret) >= minRedactedLength {
				quotedSecret, _ := json.Marshal(secret) // marshalling a string cannot fail
				encodings = append(encodings, secret, string(quotedSecret[1:len(quotedSecret)-1]), url.QueryEscape(secret))
			}
		}
	}
	slices.SortFunc(encodings, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	return slices.Compact(encodings)
}
