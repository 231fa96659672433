package convert

import (
	"encoding/json"
	"fmt"
	"iter"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// File is an input file. Text is UTF-8 without a byte order mark.
type File struct{ Path, Text string }

// DecodeFile decodes data. It records an error and returns false if the result is not UTF-8 text.
func (c *Converter) DecodeFile(path string, data []byte) (File, bool) {
	text := textutil.DecodeBOM(data)
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		c.Errors.Add(yamlnode.Pos{File: path}, "file is not UTF-8 text; save it as UTF-8")
		return File{}, false
	}
	return File{Path: path, Text: text}, true
}

var lineEndingNormalizer = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Lines yields the non-blank lines, without their line endings.
func (file File) Lines() iter.Seq2[yamlnode.Pos, string] {
	return func(yield func(yamlnode.Pos, string) bool) {
		pos := yamlnode.Pos{File: file.Path}
		for line := range strings.SplitSeq(lineEndingNormalizer.Replace(file.Text), "\n") {
			pos.Line++
			if strings.TrimSpace(line) != "" && !yield(pos, line) {
				return
			}
		}
	}
}

// maxLineCount limits the formats that have one object on each line, as yamlnode.MaxNodes limits the other formats.
const maxLineCount = 100_000

// CheckLineCount records an error and returns false if file has too many lines that are not blank.
func (c *Converter) CheckLineCount(file File) bool {
	lineCount := 0
	for pos := range file.Lines() {
		lineCount++
		if lineCount > maxLineCount {
			c.Errors.Add(pos, "the file exceeds the limit of %d lines; split it", maxLineCount)
			return false
		}
	}
	return true
}

// jsonOnlySyntaxPattern matches JSON that is not valid YAML: surrogate pairs, which Python writes for
// every emoji, and some unescaped characters. It matches an escaped backslash only to skip it.
var jsonOnlySyntaxPattern = regexp.MustCompile(`\\\\|(?i:\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\/|[\x7f-\x9f\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]`)

func convertJSONToYAML(text string) []byte {
	yaml := make([]byte, 0, len(text))
	for line := range strings.Lines(strings.ReplaceAll(text, "\t", " ")) {
		if strings.ContainsFunc(line, func(r rune) bool { return r == '\\' || r > '~' }) {
			line = jsonOnlySyntaxPattern.ReplaceAllStringFunc(line, formatYAMLEscape)
		}
		yaml = append(yaml, line...)
	}
	return yaml
}

func formatYAMLEscape(match string) string {
	var char string
	if match == `\\` || json.Unmarshal([]byte(`"`+match+`"`), &char) != nil {
		return match
	}
	codePoint, _ := utf8.DecodeRuneInString(char)
	return fmt.Sprintf(`\U%08x`, codePoint)
}

// IsJSON reports whether the file is JSON as Python writes it, which may contain NaN and Infinity.
func (file File) IsJSON() bool {
	return json.Valid([]byte(strings.ReplaceAll(strings.ReplaceAll(file.Text, "Infinity", "0"), "NaN", "0")))
}

// ParseDocument returns the only YAML or JSON document in file, or a null node if there is none.
func (c *Converter) ParseDocument(file File) *yamlnode.Node {
	data := []byte(file.Text)
	if file.IsJSON() {
		data = convertJSONToYAML(file.Text)
	}
	documents, errs := yamlnode.Parse(file.Path, data)
	c.Errors = append(c.Errors, errs...)
	root := &yamlnode.Node{Pos: yamlnode.Pos{File: file.Path}}
	for _, document := range documents {
		switch {
		case document.Kind == yamlnode.Null:
		case root.Kind == yamlnode.Null:
			root = document
		default:
			c.Errors.Add(document.Pos, "found a second YAML document; this format allows one per file")
		}
	}
	return root
}
