package docs_test

import (
	"regexp"
	"strings"
	"testing"
)

var quotedMessagePattern = regexp.MustCompile("(?m)^\\| `([^`]+)` \\|")

// A reworded message would otherwise leave a row that no search finds.
func TestTroubleshootingMessagesOccurInSource(t *testing.T) {
	var source strings.Builder
	for path, text := range readFiles(t, "cmd/*/*.go", "pkg/*/*.go", "pkg/*/*/*.go") {
		if !strings.HasSuffix(path, "_test.go") && !strings.Contains(path, "test/") {
			source.WriteString(text)
		}
	}
	rows := quotedMessagePattern.FindAllStringSubmatch(readPages(t)["docs/guides/troubleshooting.md"], -1)
	if len(rows) == 0 {
		t.Fatal("the page quotes no message")
	}
	for _, row := range rows {
		formatPattern := regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(row[1]), regexp.QuoteMeta("..."), `%[a-z]`))
		if !formatPattern.MatchString(source.String()) {
			t.Errorf("no message in the source contains %q", row[1])
		}
	}
}
