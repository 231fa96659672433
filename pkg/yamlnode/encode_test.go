package yamlnode

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/damper-ctl/damper/pkg/secret"
)

func TestEncodeLayout(t *testing.T) {
	const file = `# Remove this line
# once the values are yours.
drift: keep

pools:
  etl: 8
  night:
    during:
      - from: "0 19 * * *"
        slots: 48

variables:
  version: 1.10
  text: "1.10"
  country: "no"
  day: "2024-01-01"
  wait: 12h
  feeds: [orders, "a,b", 3, null]
  empty: {}
  grid:
    - [1, 2]
    - []
  json: '{"a": "it''s"}'
  größe: 大 🚀
  query: |
    select 1

      from t
  padded: "a \nb"
`
	documents, errs := Parse("f", []byte(file))
	if errs != nil {
		t.Fatal(errs)
	}
	documents[0].Fields[0].Comment = "Remove this line\nonce the values are yours."
	if diff := cmp.Diff(file, string(Encode(documents[0]))); diff != "" {
		t.Error(diff)
	}
}

func TestEncodeRedactsSecretsAndEscapesReferences(t *testing.T) {
	for expected, node := range map[string]*Node{
		"k: (secret)\n":           {Kind: String, Text: secret.New("line one\nline two")},
		"k: ${env:PIN}\n":         {Kind: Number, Text: secret.FromReference("${env:PIN}", "1234")},
		"k: [\"${env:UNSET}\"]\n": {Kind: List, Items: []*Node{{Kind: String, Text: secret.FromReference("${env:UNSET}", "")}}},
		"k: $${env:X} ${HOME}\n":  {Kind: String, Text: secret.Plain("${env:X} ${HOME}")},
	} {
		if actual := string(Encode(node.Wrap("k"))); actual != expected {
			t.Errorf("Encode = %q, expected %q", actual, expected)
		}
	}
}

func FuzzEncode(f *testing.F) {
	for _, input := range []string{
		"", " ", "a ", "a:", "a: b", "a #b", "- a", "<<", "~", "NULL", "falſe", "010", "1e3", "*a", "!a", "---", "a\n---\nb",
		"a\n", "a\n\n", "a\nb\n\n", "\na\nb", " a\nb", "\ta\nb", "a\n\tb\n", "a\r\nb", "a\n# b", "a\u2028b", "a\u0085b", "\ufeffa",
		"\x00\x1b\x7f", `'"\`, "{{ ds }}", "a,b", "a?", strings.Repeat("long ", 300),
	} {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		if template, _ := secret.Plain(input).Template(); template != input || !utf8.ValidString(input) {
			t.Skip("Parse does not unescape references, and YAML requires UTF-8")
		}
		text := &Node{Kind: String, Text: secret.Plain(input)}
		list := &Node{Kind: List, Items: []*Node{text, text}}
		commentedMap := &Node{Kind: Map, Fields: []Field{{Key: input, Value: text, Comment: input}, {Key: input + "2", Value: list, Comment: input}}}
		nestedList := &Node{Kind: List, Items: []*Node{text, commentedMap, list, list.Wrap(input)}}
		for _, expected := range []*Node{text, list, commentedMap, nestedList, nestedList.Wrap(input)} {
			encodedYAML := Encode(expected)
			actual, errs := Parse("f", encodedYAML)
			if errs != nil || len(actual) != 1 || actual[0].JSON() != expected.JSON() {
				t.Fatalf("%s did not round-trip (errors: %v); encoded as:\n%s", expected.JSON(), errs, encodedYAML)
			}
		}
	})
}
