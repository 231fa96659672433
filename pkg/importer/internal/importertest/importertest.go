// Package importertest runs the table-driven tests and fuzz tests of the import formats.
package importertest

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/damper-ctl/damper/pkg/importer"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Case is an input file and the expected result of importing it.
type Case struct {
	Name             string
	Input            string
	Files            map[string]string // the files that Input refers to, by path
	Expected         string            // YAML, in any formatting
	ExpectedWarnings []string          // a substring of each warning, in order
	ExpectedError    string            // a substring of the error
}

// Convert converts input as a file named "in", which may refer to files. The only environment variable is SET.
func Convert(format, input string, files map[string]string) (importer.Result, yamlnode.Errors) {
	return importer.Convert(format, "in", []byte(input), importer.Options{
		Getenv: func(name string) string { return map[string]string{"SET": "from-env"}[name] },
		Read: func(path string) ([]byte, error) {
			if text, ok := files[path]; ok {
				return []byte(text), nil
			}
			return nil, fs.ErrNotExist
		},
	})
}

// RunCases runs each case in three encodings: unchanged, with a byte order mark and CRLF, and as UTF-16.
func RunCases(t *testing.T, format string, cases []Case) {
	t.Helper()
	for _, testCase := range cases {
		t.Run(testCase.Name, func(t *testing.T) {
			utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(testCase.Input)
			crlf := "\ufeff" + strings.ReplaceAll(testCase.Input, "\n", "\r\n")
			for _, input := range []string{testCase.Input, crlf, utf16} {
				assertResult(t, format, input, testCase)
			}
		})
	}
}

func assertResult(t *testing.T, format, input string, testCase Case) {
	t.Helper()
	result, errs := Convert(format, input, testCase.Files)
	if strings.Contains(errs.Error()+result.Warnings.Error(), "s3cr3t") {
		t.Errorf("a message contains a secret: %v %v", errs, result.Warnings)
	}
	if (testCase.ExpectedError != "") != (errs != nil) || !strings.Contains(errs.Error(), testCase.ExpectedError) {
		t.Fatalf("error = %q, expected %q", errs.Error(), testCase.ExpectedError)
	}
	if errs != nil {
		return
	}
	tree, _ := importer.ExternalizeSecrets(result.Tree)
	if diff := cmp.Diff(normalizeYAML(t, testCase.Expected), normalizeYAML(t, string(yamlnode.Encode(tree)))); diff != "" {
		t.Fatalf("-expected +actual:\n%s", diff)
	}
	if len(result.Warnings) != len(testCase.ExpectedWarnings) {
		t.Fatalf("expected %d warnings, found:\n%v", len(testCase.ExpectedWarnings), result.Warnings)
	}
	for i, warning := range result.Warnings {
		if !strings.Contains(warning.Error(), testCase.ExpectedWarnings[i]) {
			t.Fatalf("warning %q does not contain %q", warning, testCase.ExpectedWarnings[i])
		}
	}
}

func normalizeYAML(t *testing.T, yaml string) string {
	t.Helper()
	documents, errs := yamlnode.Parse("normalized", []byte(yaml))
	if errs != nil {
		t.Fatal(errs)
	}
	return string(yamlnode.Encode(documents[0]))
}
