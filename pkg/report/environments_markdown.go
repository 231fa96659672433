package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

const (
	// maxCommentBytes is below GitHub's limit of 65,536 characters.
	maxCommentBytes = 64_000
	// sectionMarkupBytes exceeds the fences, tags and truncation notices of one markdownBody.
	sectionMarkupBytes = 300
)

// WriteCombinedMarkdown writes one pull request comment: a summary line for each environment, and then a
// section for each that has details. The sections share the size limit, so a long plan does not displace a short one.
func WriteCombinedMarkdown(w io.Writer, combined Combined) error {
	var comment strings.Builder
	comment.WriteString("### damper: environments\n\n")
	for _, section := range combined.Sections {
		summary := "Skipped."
		if section.SkipReason == "" { // the reason contains a name from the configuration, which must not be outside a code span
			summary = FormatSummary(section.Report)
		}
		fmt.Fprintf(&comment, "- %s: **%s**\n", formatCodeSpan(section.Report.Environment), summary)
	}
	comment.WriteString(markdownBody{diagnostics: formatDiagnostics(combined.Errors, combined.Warnings)}.format(maxEntryBytes, 0))
	for _, text := range formatMarkdownSections(combined.Sections, maxCommentBytes-comment.Len()) {
		comment.WriteString(text)
	}
	_, err := io.WriteString(w, comment.String())
	return err
}

// formatMarkdownSections returns the text of each section, in at most maxBytes in total.
// It formats the shortest first, and divides what they leave equally among the remaining sections.
func formatMarkdownSections(sections []Section, maxBytes int) []string {
	type pendingSection struct {
		index    int
		body     markdownBody
		fullSize int
	}
	var pendingSections []pendingSection
	for i, section := range sections {
		body := newMarkdownBody(section.Report)
		if fullSize := len(body.format(math.MaxInt, math.MaxInt)); fullSize > 0 {
			pendingSections = append(pendingSections, pendingSection{index: i, body: body, fullSize: fullSize})
		}
	}
	slices.SortStableFunc(pendingSections, func(a, b pendingSection) int { return cmp.Compare(a.fullSize, b.fullSize) })
	texts := make([]string, len(sections))
	for i, pending := range pendingSections {
		heading := "\n#" + formatMarkdownHeading(sections[pending.index].Report) + "\n"
		contentBytes := maxBytes/(len(pendingSections)-i) - len(heading) - sectionMarkupBytes
		if contentBytes < 0 {
			continue // the summary line remains
		}
		diagnosticBytes := min(contentBytes, maxDiagnosticBytes, len(strings.Join(pending.body.diagnostics, "")))
		texts[pending.index] = heading + pending.body.format(diagnosticBytes, contentBytes-diagnosticBytes)
		maxBytes -= len(texts[pending.index])
	}
	return texts
}
