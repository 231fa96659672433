package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

func newSectionWithCreates(name string, createCount int) Section {
	result := &reconcile.Report{DryRun: true, Environment: name, Servers: []string{"https://" + name + ".example.com"}}
	for i := range createCount {
		id := resource.KindPool.ID(fmt.Sprintf("%s_%05d", name, i))
		result.Changes = append(result.Changes, reconcile.Change{ID: id, State: reconcile.StateOutOfSync, Action: reconcile.ActionCreate})
	}
	return Section{Report: result}
}

func formatCombinedMarkdown(t *testing.T, sections ...Section) string {
	t.Helper()
	var comment strings.Builder
	if err := WriteCombinedMarkdown(&comment, Combined{Sections: sections}); err != nil {
		t.Fatal(err)
	}
	return comment.String()
}

func TestCombinedMarkdownSharesSizeLimit(t *testing.T) {
	for _, longPlanCount := range []int{1, 3, 99} {
		var sections []Section
		for i := range longPlanCount {
			section := newSectionWithCreates(fmt.Sprint("long", i), 5000/longPlanCount+100)
			section.Report.Warnings = []string{"a warning"}
			sections = append(sections, section)
		}
		comment := formatCombinedMarkdown(t, append(sections, newSectionWithCreates("short", 2))...)
		if len(comment) > maxCommentBytes || len(comment) < maxCommentBytes*9/10 {
			t.Errorf("%d long plans: the comment has %d bytes, expected slightly fewer than %d", longPlanCount, len(comment), maxCommentBytes)
		}
		for _, expected := range []string{"+ pool/short_00001", "+ pool/long0_00000", "more entries do not fit"} {
			if !strings.Contains(comment, expected) {
				t.Errorf("%d long plans: the comment does not contain %q", longPlanCount, expected)
			}
		}
	}
}

func TestCombinedMarkdownKeepsNamesInCodeSpans(t *testing.T) {
	const name = "a`@everyone\n# heading"
	skipped := newSectionWithCreates("prod", 0)
	skipped.SkipReason = name + " failed"
	comment := formatCombinedMarkdown(t, newSectionWithCreates(name, 0), skipped)
	if strings.Contains(comment, "`@everyone") || strings.Contains(comment, "\n# heading") || !strings.Contains(comment, "- `prod`: **Skipped.**") {
		t.Errorf("unexpected comment:\n%s", comment)
	}
}
