package yamlnode

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func parseToJSON(t *testing.T, yaml string) string {
	t.Helper()
	documents, errs := Parse("f.yaml", []byte(yaml))
	if len(errs) > 0 || len(documents) != 1 {
		t.Fatalf("Parse returned %d documents, expected 1; errors: %v", len(documents), errs)
	}
	return documents[0].JSON().Reveal()
}

func TestParsePreservesScalarLiterals(t *testing.T) {
	actual := parseToJSON(t, `[1.10, 010, no, 2024-01-01, 1e3, "5", TRUE, ~, 0x1F, "<é>"]`)
	if expected := `[1.10,"010","no","2024-01-01",1e3,"5",true,null,"0x1F","<é>"]`; actual != expected {
		t.Errorf("JSON = %s, expected %s", actual, expected)
	}
}

func TestParseMergesKeys(t *testing.T) {
	actual := parseToJSON(t, "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}")
	if expected := `"c":{"x":3,"y":1,"z":2}}`; !strings.HasSuffix(actual, expected) {
		t.Errorf("JSON = %s, expected the suffix %s", actual, expected)
	}
}

func TestParseAcceptsBOMAndCRLFAndUTF16(t *testing.T) {
	const canonical = "a: |\n  é\n  x\nb: 1\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(canonical)
	for _, variant := range []string{"\uFEFF" + canonical, strings.ReplaceAll(canonical, "\n", "\r\n"), utf16} {
		actual := parseToJSON(t, variant)
		if expected := parseToJSON(t, canonical); actual != expected {
			t.Errorf("Parse(%q) = %s, expected %s", variant, actual, expected)
		}
	}
}

func TestParseErrors(t *testing.T) {
	exponentialAliases := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		exponentialAliases += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for yaml, expected := range map[string]string{
		"a: 1\nb: 2\na: 3":     "f.yaml:3:1: `a` is declared twice; the first is at f.yaml:1:1",
		"a:\u00a0\n  b: 1":     "no-break space",
		"a:\n\tb: 1":           "indent with spaces",
		"a: {b: ${env:X}}":     "quote a string that contains ${...}",
		"password: *hunter2":   "quote a string that starts with *",
		"password: !hunter2 x": "quote a string that starts with !",
		"a: {{ ds }}":          "quote a value that starts with {{",
		"password: &hunter2":   "quote a string that starts with &",
		"[" + strings.Repeat("1,", MaxNodes) + "]":          "exceeds the limit of 1,000,000 nodes",
		strings.Repeat("-\n", MaxNodes+1):                   "exceeds the limit of 1,000,000 nodes",
		strings.Repeat("---\u0085", MaxNodes+1):             "exceeds the limit of 1,000,000 nodes",
		"a: &a [*a]":                                        "an anchor that contains it",
		exponentialAliases:                                  "aliases expand to more than 64 MiB",
		strings.Repeat("[", 200) + strings.Repeat("]", 200): "nested more than 100 levels deep",
	} {
		_, errs := Parse("f.yaml", []byte(yaml))
		if actual := errs.Error(); !strings.Contains(actual, expected) || strings.Contains(actual, "hunter2") {
			t.Errorf("Parse(%.40q): errors are %q, expected %q and no secret", yaml, actual, expected)
		}
	}
}
