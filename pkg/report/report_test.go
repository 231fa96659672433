package report

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

func newFieldDiff(field, oldValue, newValue string) reconcile.FieldDiff {
	return reconcile.FieldDiff{Field: field, Old: &oldValue, New: &newValue}
}

func newSampleReport() *reconcile.Report {
	return &reconcile.Report{DryRun: true, Changes: []reconcile.Change{
		{ID: resource.KindPool.ID("etl"), State: reconcile.StateOutOfSync, Action: reconcile.ActionCreate, Diffs: []reconcile.FieldDiff{{Field: "slots", New: new("8")}}},
		{ID: resource.KindPool.ID("old"), State: reconcile.StateOutOfSync, Action: reconcile.ActionDelete, Cause: reconcile.CauseConfig, Exists: true, Undeclared: true},
		{ID: resource.KindPool.ID("same"), State: reconcile.StateInSync, Exists: true},
		{
			ID: resource.KindVariable.ID("query"), State: reconcile.StateOutOfSync, Action: reconcile.ActionUpdate, Cause: reconcile.CauseConfig, Exists: true,
			Diffs: []reconcile.FieldDiff{newFieldDiff("value", "select a\nfrom t\n", "select b\nfrom t\n")},
		},
		{
			ID: resource.KindVariable.ID("region"), State: reconcile.StateOutOfSync, Action: reconcile.ActionUpdate, Cause: reconcile.CauseDrift, Exists: true,
			Edit:  &reconcile.Edit{By: "admin", At: time.Date(2027, 1, 2, 3, 4, 0, 0, time.UTC)},
			Diffs: []reconcile.FieldDiff{newFieldDiff("value", "eu ", "eu"), newFieldDiff("key", secret.Redacted, secret.Redacted)},
		},
		{ID: resource.KindVariable.ID("token"), State: reconcile.StateInSync, Action: reconcile.ActionResend, Exists: true},
		{
			ID: resource.KindJob.ID("api"), State: reconcile.StateFailed, Reason: "task web exited 7", Exists: true,
			Health: reconcile.Health{Reason: "task web exited 7", Detail: []string{"\x1b[2Jboom"}, Counts: []reconcile.Usage{{Name: "web", Current: 1, Total: 3}}},
		},
		{ID: resource.KindDAG.ID("nightly"), State: reconcile.StateInSync, Exists: true, NewlyMatched: true},
	}}
}

func TestWriteTextFormatsPlan(t *testing.T) {
	var actual strings.Builder
	if err := WriteText(&actual, newSampleReport(), false); err != nil {
		t.Fatal(err)
	}
	expected := `+ pool/etl
    + slots: 8
- pool/old  (no longer declared)
~ variable/query  (changed in the configuration)
    ~ value:
    -   select a
    +   select b
        from t
~ variable/region  (drift, by admin at 2027-01-02 03:04 UTC)
    ~ value: "eu " -> eu
    ~ key: (secret)
! job/api  failed: task web exited 7
      | \x1b[2Jboom

DAGs that the rules newly match, already as declared:
  dag/nightly

An apply sends these again, because the server does not show their exact values:
  variable/token

Plan: 1 to create, 2 to change, 1 to delete. 1 failed, 3 in sync.
`
	if diff := cmp.Diff(expected, actual.String()); diff != "" {
		t.Errorf("plan (-expected +actual):\n%s", diff)
	}
}

func TestWriteTextAppliesColors(t *testing.T) {
	var output strings.Builder
	if err := WriteText(&output, newSampleReport(), true); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(output.String(), "\x1b[32m+ pool/etl") {
		t.Errorf("output has no green create entry: %q", output.String())
	}
}

func TestLongValueIsTruncatedAroundFirstDifference(t *testing.T) {
	padding := strings.Repeat("é", 5000)
	text := formatFieldDiff(newFieldDiff("value", padding+"old"+padding, padding+"new"+padding))[0].text
	if !strings.Contains(text, "éoldé") || !strings.Contains(text, "énewé") || len(text) > 600 {
		t.Errorf("diff = %q, expected both differing parts in at most 600 bytes", text)
	}
}

func TestLongLineIsTruncatedAroundFirstDifference(t *testing.T) {
	padding := strings.Repeat("x", 500)
	text := fmt.Sprint(formatFieldDiff(newFieldDiff("value", "a\nb\n"+padding+"old", "a\nc\n"+padding+"new")))
	if !strings.Contains(text, "xold") || !strings.Contains(text, "xnew") || len(text) > 600 {
		t.Errorf("diff = %q, expected both differing parts in at most 600 bytes", text)
	}
}

func TestWriteStatusFormatsRowsAndSummary(t *testing.T) {
	var output strings.Builder
	if err := WriteStatus(&output, newSampleReport(), false); err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{"pool/etl         differs     missing\n", "job/api          failed      web 1/3; task web exited 7\n", "1 failed, 4 differs, 3 in sync."} {
		if !strings.Contains(output.String(), expected) {
			t.Errorf("output does not contain %q:\n%s", expected, output.String())
		}
	}
}

func TestWriteJSONRoundTripsPlan(t *testing.T) {
	var output strings.Builder
	if err := WriteJSON(&output, newSampleReport()); err != nil {
		t.Fatal(err)
	}
	var actual Document
	if err := json.Unmarshal([]byte(output.String()), &actual); err != nil {
		t.Fatalf("decode %s: %v", output.String(), err)
	}
	if FormatSummary(&actual.Report) != FormatSummary(newSampleReport()) || actual.Format != 1 || actual.Summary.Update != 2 || *actual.Changes[4].Diffs[0].Old != "eu " {
		t.Errorf("decoded document differs from the report:\n%s", output.String())
	}
}

func TestWriteMarkdownKeepsUntrustedTextInCodeBlocks(t *testing.T) {
	const untrustedText = "```\n</details>\n@everyone <img src=x>\r```"
	report := &reconcile.Report{DryRun: true, Warnings: []string{untrustedText}, Changes: []reconcile.Change{
		{
			ID: resource.KindVariable.ID(untrustedText), State: reconcile.StateFailed, Reason: untrustedText,
			Diffs: []reconcile.FieldDiff{newFieldDiff("```", "```\na", untrustedText)}, Notes: []string{untrustedText},
		},
		{ID: resource.KindDAG.ID(untrustedText), State: reconcile.StateInSync, NewlyMatched: true},
	}}
	var output strings.Builder
	if err := WriteMarkdown(&output, report); err != nil {
		t.Fatal(err)
	}
	inCodeBlock := false
	for line := range strings.Lines(strings.ReplaceAll(output.String(), "\r", "\n")) {
		indent := len(line) - len(strings.TrimLeft(line, " "))
		if indent < 4 && strings.HasPrefix(line[indent:], "```") {
			inCodeBlock = !inCodeBlock
		} else if !inCodeBlock && strings.Contains(line, "@everyone") {
			t.Fatalf("line %q is outside a code block in:\n%s", line, output.String())
		}
	}
	if inCodeBlock {
		t.Error("the last code block is not closed")
	}
}

func TestWriteMarkdownTruncatesToCommentLimitAndKeepsDeletes(t *testing.T) {
	report := newSampleReport()
	for i := range 1500 {
		note := strings.Repeat("é", i%300)
		change := reconcile.Change{ID: resource.KindPool.ID(fmt.Sprint(i)), State: reconcile.StateOutOfSync, Action: reconcile.ActionCreate, Notes: []string{note}}
		report.Changes = append([]reconcile.Change{change}, report.Changes...)
		report.Warnings = append(report.Warnings, note)
	}
	var output strings.Builder
	if err := WriteMarkdown(&output, report); err != nil {
		t.Fatal(err)
	}
	comment := output.String()
	if len(comment) > 65_536 || !strings.Contains(comment, "- pool/old") || !strings.Contains(comment, "do not fit") || !strings.HasSuffix(comment, "</details>\n") {
		t.Errorf("comment has %d bytes and ends in %q; expected a truncated comment that contains the delete", len(comment), comment[len(comment)-200:])
	}
}

func TestMarkdownHeadingKeepsUntrustedTextInCodeSpans(t *testing.T) {
	report := &reconcile.Report{Owner: "data/prod", Environment: "prod", Servers: []string{"https://a`@everyone\n"}, Commit: strings.Repeat("ab", 20), Dirty: true}
	expected := "### damper: owner `data`, environment `prod`, server `\"https://a\\x60@everyone\\n\"`, commit `abababababab-dirty`"
	if actual := formatMarkdownHeading(report); actual != expected {
		t.Errorf("heading = %s, expected %s", actual, expected)
	}
}

func TestSummaryReportsNoChangesOnlyIfAllObjectsAreInSync(t *testing.T) {
	withState := func(state reconcile.State, cause reconcile.Cause) reconcile.Report {
		return reconcile.Report{DryRun: true, Changes: []reconcile.Change{{State: state, Cause: cause}}}
	}
	for expected, report := range map[string]reconcile.Report{
		"No changes.":                           {},
		"No changes. 1 kept.":                   withState(reconcile.StateKept, reconcile.CauseDrift),
		"1 pending.":                            withState(reconcile.StatePending, ""),
		"1 held.":                               withState(reconcile.StateHeld, reconcile.CauseConfig),
		"1 failed.":                             withState(reconcile.StateFailed, ""),
		"There were errors.":                    {Errors: []reconcile.PassError{{}}},
		"Incomplete: could not read pools.":     {Errors: []reconcile.PassError{{Kind: resource.KindPool}}},
		"A freeze has DAGs to pause or resume.": {Holds: []reconcile.Hold{{Pending: true, Pause: true}}},
	} {
		if actual := FormatSummary(&report); actual != expected {
			t.Errorf("summary = %q, expected %q", actual, expected)
		}
	}
}
