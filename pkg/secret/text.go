// Package secret provides Text, a string type that redacts itself when it is secret,
// a Redactor for external text, and the classifier that recognises credentials by name and by shape.
package secret

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Redacted is the placeholder that replaces a secret in all output.
const Redacted = "(secret)"

// Text is a string that is plain, secret or unresolved. Printing, logging or
// marshalling it never outputs a secret: only Reveal returns the secret. The zero Text
// is empty and plain.
type Text struct {
	plain string
	// A pointer, so that fmt prints an address when it reaches a Text through
	// an unexported field and cannot call its methods.
	data *secretData
}

type secretData struct {
	value         string
	sourceSecrets []string // the secrets that value was built from
	references    []string // the references that value was built from
	unresolved    []string // the references that resolved to no value
	template      string   // the text with its references unexpanded; "" if it contains a literal secret
}

// Plain returns a Text that is not secret.
func Plain(value string) Text { return Text{plain: value} }

// New returns a secret Text.
func New(value string) Text {
	return Text{data: &secretData{value: value, sourceSecrets: []string{value}}}
}

// FromReference returns the secret that a reference such as ${env:TOKEN} resolved to.
// An empty value counts as unresolved, because CI systems expand a missing secret to "".
func FromReference(reference, value string) Text {
	if value == "" {
		return Text{data: &secretData{references: []string{reference}, unresolved: []string{reference}, template: reference}}
	}
	return Text{data: &secretData{value: value, sourceSecrets: []string{value}, references: []string{reference}, template: reference}}
}

// Concat concatenates texts. The result is secret or unresolved if any element of texts is.
func Concat(texts ...Text) Text {
	if len(texts) == 1 {
		return texts[0]
	}
	var value strings.Builder
	for _, text := range texts {
		value.WriteString(text.Reveal())
	}
	joinedText := Derive(value.String(), texts...)
	if joinedText.data == nil {
		return joinedText
	}
	// Adjacent plain texts are escaped together, because their concatenation may form a reference.
	var template, plain strings.Builder
	for _, text := range texts {
		if !text.IsSecret() {
			plain.WriteString(text.plain)
			continue
		}
		// A reference that follows a $ would be parsed as an escaped reference.
		if text.data.template == "" || strings.HasSuffix(plain.String(), "$") {
			return joinedText
		}
		template.WriteString(referenceEscaper.Replace(plain.String()) + text.data.template)
		plain.Reset()
	}
	joinedText.data.template = template.String() + referenceEscaper.Replace(plain.String())
	return joinedText
}

// Derive returns value, which was computed from sources. The result is secret
// or unresolved if any of sources is.
func Derive(value string, sources ...Text) Text {
	if !slices.ContainsFunc(sources, Text.IsSecret) {
		return Plain(value)
	}
	data := &secretData{value: value}
	for _, text := range sources {
		data.sourceSecrets = append(data.sourceSecrets, text.Secrets()...)
		data.references = append(data.references, text.References()...)
		data.unresolved = append(data.unresolved, text.UnresolvedReferences()...)
	}
	return Text{data: data}
}

// AsSecret returns t as a secret, even if it is a literal.
func (t Text) AsSecret() Text {
	if t.IsSecret() {
		return t
	}
	return New(t.plain)
}

// Reveal returns the unredacted text, to be sent to the server that stores it.
// Check IsUnresolved first.
func (t Text) Reveal() string {
	if t.data != nil {
		return t.data.value
	}
	return t.plain
}

// IsSecret reports whether t must be redacted. Unresolved text is also secret.
func (t Text) IsSecret() bool { return t.data != nil }

// IsUnresolved reports whether a reference in t had no value.
func (t Text) IsUnresolved() bool { return len(t.UnresolvedReferences()) > 0 }

// IsZero reports whether t is empty and has no unresolved reference.
func (t Text) IsZero() bool { return t.Reveal() == "" && !t.IsUnresolved() }

// References lists the references that t was built from, such as ${env:TOKEN}.
func (t Text) References() []string {
	if t.data == nil {
		return nil
	}
	return t.data.references
}

// WithTemplate returns a copy of the secret t whose Template method returns template.
func (t Text) WithTemplate(template string) Text {
	data := *t.AsSecret().data
	data.template = template
	return Text{data: &data}
}

// UnresolvedReferences lists the references that had no value, such as ${env:TOKEN}.
func (t Text) UnresolvedReferences() []string {
	if t.data == nil {
		return nil
	}
	return t.data.unresolved
}

// Secrets lists the secret strings that t was built from.
func (t Text) Secrets() []string {
	if t.data == nil {
		return nil
	}
	return t.data.sourceSecrets
}

var referenceEscaper = strings.NewReplacer("${values.", "$${values.", "${env:", "$${env:", "${file:", "$${file:", "${vault:", "$${vault:", "${sops:", "$${sops:")

// Template returns t in configuration syntax, with its secret references
// unexpanded. It returns false if t contains a literal secret.
func (t Text) Template() (string, bool) {
	if t.data == nil {
		return referenceEscaper.Replace(t.plain), true
	}
	return t.data.template, t.data.template != ""
}

// String returns the text, or Redacted if it is secret.
func (t Text) String() string {
	if t.data != nil {
		return Redacted
	}
	return t.plain
}

// Format makes every fmt verb, including %#v, print the result of String.
func (t Text) Format(state fmt.State, verb rune) {
	if verb == 'q' {
		_, _ = fmt.Fprintf(state, "%q", t.String())
		return
	}
	_, _ = io.WriteString(state, t.String())
}

// MarshalJSON encodes the result of String.
func (t Text) MarshalJSON() ([]byte, error) { return json.Marshal(t.String()) }
