package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// GitHub limits a comment to 65,536 characters. These limits reserve the remainder for the summary and the markup.
const (
	maxDetailBytes     = 52_000
	maxDiagnosticBytes = 8_000
	maxEntryBytes      = 4_000
)

// WriteMarkdown writes a pull request comment: the summary, then the details in a collapsed section.
//
// All text from files and servers is inside code fences or code spans, where links, mentions
// and tags are not interpreted. No line of such text can start with a fence delimiter.
func WriteMarkdown(w io.Writer, report *reconcile.Report) error {
	heading := fmt.Sprintf("%s\n\n**%s**\n", formatMarkdownHeading(report), FormatSummary(report))
	_, err := io.WriteString(w, heading+newMarkdownBody(report).format(maxDiagnosticBytes, maxDetailBytes))
	return err
}

// markdownBody holds the parts of a report's Markdown that may be truncated.
type markdownBody struct {
	diagnostics []string
	entries     []string
}

func newMarkdownBody(report *reconcile.Report) markdownBody {
	body := markdownBody{diagnostics: formatDiagnostics(ListErrors(report), ListWarnings(report))}
	for _, change := range listEntriesByPriority(report.Changes) {
		body.entries = append(body.entries, formatMarkdownEntry(change))
	}
	for _, group := range append(groupObjects(report), groupHolds(report)...) {
		body.entries = append(body.entries, "\n# "+group.heading+":\n")
		body.entries = slices.AppendSeq(body.entries, strings.Lines(wrapItems(group.items)))
	}
	return body
}

func formatDiagnostics(errorMessages, warnings []string) []string {
	var diagnostics []string
	for _, message := range errorMessages {
		diagnostics = append(diagnostics, "- error: "+EscapeControlChars(message)+"\n")
	}
	for _, warning := range warnings {
		diagnostics = append(diagnostics, "! warning: "+EscapeControlChars(warning)+"\n")
	}
	return diagnostics
}

func (b markdownBody) format(diagnosticByteLimit, detailByteLimit int) string {
	var text string
	if len(b.diagnostics) > 0 {
		text = "\n" + formatCodeBlock(b.diagnostics, diagnosticByteLimit)
	}
	if len(b.entries) > 0 {
		text += "\n<details>\n<summary>Details</summary>\n\n" + formatCodeBlock(b.entries, detailByteLimit) + "\n</details>\n"
	}
	return text
}

// groupHolds lists the holds of a report without objects, which has no entries that list the holds.
func groupHolds(report *reconcile.Report) []objectGroup {
	if len(report.Changes) > 0 || len(report.Holds) == 0 {
		return nil
	}
	group := objectGroup{heading: "Holds"}
	for _, hold := range report.Holds {
		group.items = append(group.items, EscapeControlChars(hold.ID.String()+" ("+hold.Describe()+")"))
	}
	return []objectGroup{group}
}

// listEntriesByPriority returns the changes that have an entry. Destructive writes, failures and
// deletes are first, so that the truncation of a long plan does not remove them.
func listEntriesByPriority(changes []reconcile.Change) []reconcile.Change {
	const signOrder = "!-~+?="
	getPriority := func(change reconcile.Change) int {
		if change.Destructive {
			return -1
		}
		return strings.Index(signOrder, formatSign(change))
	}
	entries := slices.DeleteFunc(slices.Clone(changes), func(change reconcile.Change) bool { return !hasOwnEntry(change) })
	slices.SortStableFunc(entries, func(a, b reconcile.Change) int {
		return cmp.Compare(getPriority(a), getPriority(b))
	})
	return entries
}

// formatMarkdownEntry starts each line with its sign, which selects the line's color in a diff code block.
func formatMarkdownEntry(change reconcile.Change) string {
	var entry strings.Builder
	fmt.Fprintf(&entry, "%s %s%s\n", formatSign(change), EscapeControlChars(change.ID.String()), formatAnnotations(change))
	for _, line := range append(formatDeclaringFile(change), formatDetails(redactUnverifiedValues(change))...) {
		fmt.Fprintf(&entry, "%s     %s\n", cmp.Or(line.sign, " "), line.text)
	}
	return entry.String()
}

// redactUnverifiedValues removes every live value that was not applied from the configuration, because a comment
// is permanent and widely readable.
func redactUnverifiedValues(change reconcile.Change) reconcile.Change {
	change.Diffs = slices.Clone(change.Diffs)
	for i, diff := range change.Diffs {
		if diff.OldIsUnverified {
			change.Diffs[i].Old = new(reconcile.OmittedValue)
		}
	}
	return change
}

// formatCodeBlock returns a diff code block with as many entries as fit in maxBytes.
func formatCodeBlock(entries []string, maxBytes int) string {
	var content strings.Builder
	for i, entry := range entries {
		if len(entry) > maxEntryBytes {
			entry = strings.ToValidUTF8(entry[:maxEntryBytes], "") + " ...\n"
		}
		if content.Len()+len(entry) > maxBytes {
			fmt.Fprintf(&content, "\n# %d more entries do not fit in a comment; `damper diff` shows them all.\n", len(entries)-i)
			break
		}
		content.WriteString(entry)
	}
	return "```diff\n" + content.String() + "```\n"
}
