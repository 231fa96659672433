package secret

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestFormatAndMarshalRedactSecrets(t *testing.T) {
	text := Concat(Plain("Bearer "), FromReference("${env:T}", "hunter2"))
	container := struct {
		Exported   Text
		unexported Text
	}{text, text}
	containerJSON, _ := json.Marshal(container)
	formattedText := fmt.Sprintf("%v %+v %#v %s %q %x", container, container, container, text, text, text) + string(containerJSON)
	if strings.Contains(formattedText, "hunter2") || text.Reveal() != "Bearer hunter2" {
		t.Errorf("formatted as %s, Reveal = %q; expected the secret only from Reveal", formattedText, text.Reveal())
	}
	if template, ok := text.Template(); template != "Bearer ${env:T}" || !ok {
		t.Errorf("Template = %q, %v; expected the unexpanded reference", template, ok)
	}
}

func TestEmptyReferenceIsUnresolved(t *testing.T) {
	text := Concat(Plain("a"), FromReference("${env:T}", ""))
	if !text.IsUnresolved() || text.IsZero() || fmt.Sprint(text.UnresolvedReferences()) != "[${env:T}]" {
		t.Errorf("UnresolvedReferences = %v, expected [${env:T}]", text.UnresolvedReferences())
	}
}

func TestRedactReplacesEncodedSecrets(t *testing.T) {
	actual := Redact(`a"b c, a\"b c, a%22b+c`, New(`a"b c`))
	if expected := "(secret), (secret), (secret)"; actual != expected {
		t.Errorf("Redact = %q, expected %q", actual, expected)
	}
}
