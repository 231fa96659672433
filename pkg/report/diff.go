package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	udiff "github.com/aymanbagabas/go-udiff"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

// Limits on the output for one value in a plan. JSON output is not truncated.
const (
	maxValueBytes = 200
	maxDiffLines  = 60
)

// diffHeaderLineCount covers the two file names of a unified diff and the header of its first hunk.
const diffHeaderLineCount = 3

// detailLine is an indented line of an object's entry.
type detailLine struct {
	sign string // "+", "-", "~", "!" or ""
	text string
}

// formatDetails returns the lines that follow the first line of an entry.
func formatDetails(change reconcile.Change) []detailLine {
	var lines []detailLine
	for _, consequence := range ListConsequences(change) {
		lines = append(lines, detailLine{"!", EscapeControlChars(consequence)})
	}
	for _, diff := range change.Diffs {
		if writesValues(change) {
			lines = append(lines, formatFieldDiff(diff)...)
		} else {
			lines = append(lines, formatRemainingDiff(diff))
		}
	}
	lines = append(lines, formatCapacity(change.Capacity)...)
	if change.State != reconcile.StateHeld { // the notes describe the write that the hold prevents
		for _, note := range change.Notes {
			lines = append(lines, detailLine{text: EscapeControlChars(note)})
		}
	}
	if change.Health.Reason != "" && change.Health.Reason != change.Reason && !change.Applied {
		lines = append(lines, detailLine{text: EscapeControlChars(change.Health.Reason)})
	}
	for _, detail := range change.Health.Detail {
		lines = append(lines, detailLine{text: "| " + EscapeControlChars(detail)})
	}
	for _, warning := range change.Warnings {
		lines = append(lines, detailLine{"!", "warning: " + EscapeControlChars(warning)})
	}
	return lines
}

// formatDeclaringFile returns the line that names the object's file, if the change has one.
func formatDeclaringFile(change reconcile.Change) []detailLine {
	switch {
	case change.File == "":
		return nil
	case change.Undeclared:
		return []detailLine{{text: "was declared in " + EscapeControlChars(change.File)}}
	}
	return []detailLine{{text: "declared in " + EscapeControlChars(change.File)}}
}

func formatFieldDiff(diff reconcile.FieldDiff) []detailLine {
	field := EscapeControlChars(diff.Field)
	oldValue := *cmp.Or(diff.Old, new(""))
	newValue := *cmp.Or(diff.New, new(""))
	switch {
	case isMultiline(oldValue) || isMultiline(newValue):
		return append([]detailLine{{formatFieldSign(diff), field + ":"}}, formatMultilineDiff(oldValue, newValue)...)
	case diff.Old == nil, diff.New == nil:
		return []detailLine{{formatFieldSign(diff), field + ": " + formatValue(oldValue+newValue, 0)}}
	case oldValue == secret.Redacted && newValue == secret.Redacted:
		return []detailLine{{"~", field + ": " + secret.Redacted}}
	}
	offset := findFirstDifference(oldValue, newValue)
	return []detailLine{{"~", field + ": " + formatValue(oldValue, offset) + " -> " + formatValue(newValue, offset)}}
}

// formatRemainingDiff describes a difference that no write removes. It has no sign and no arrow, which denote a write.
func formatRemainingDiff(diff reconcile.FieldDiff) detailLine {
	field := EscapeControlChars(diff.Field)
	liveValue := *cmp.Or(diff.Old, new(""))
	declaredValue := *cmp.Or(diff.New, new(""))
	if isMultiline(liveValue) || isMultiline(declaredValue) {
		return detailLine{text: field + ": differs from the declaration"}
	}
	offset := findFirstDifference(liveValue, declaredValue)
	var valueDescriptions []string
	if diff.Old != nil {
		valueDescriptions = append(valueDescriptions, "live "+formatValue(liveValue, offset))
	}
	if diff.New != nil {
		valueDescriptions = append(valueDescriptions, "declared "+formatValue(declaredValue, offset))
	}
	return detailLine{text: field + ": " + strings.Join(valueDescriptions, ", ")}
}

func isMultiline(value string) bool { return strings.Contains(strings.TrimSpace(value), "\n") }

func formatFieldSign(diff reconcile.FieldDiff) string {
	switch {
	case diff.Old == nil:
		return "+"
	case diff.New == nil:
		return "-"
	}
	return "~"
}

// findFirstDifference returns the length in bytes of the common prefix of a and b.
func findFirstDifference(a, b string) int {
	offset := 0
	for offset < min(len(a), len(b)) && a[offset] == b[offset] {
		offset++
	}
	return offset
}

// formatValue truncates a long value to the bytes around diffOffset, and quotes an ambiguous value.
func formatValue(value string, diffOffset int) string {
	if len(value) > maxValueBytes {
		start := max(0, diffOffset-maxValueBytes/4)
		end := min(len(value), start+maxValueBytes)
		excerpt := strings.ToValidUTF8(value[start:end], "")
		if start > 0 {
			excerpt = "..." + excerpt
		}
		if end < len(value) {
			excerpt += "..."
		}
		return fmt.Sprintf("%s (%d characters)", EscapeControlChars(excerpt), utf8.RuneCountInString(value))
	}
	if value == "" || value != strings.TrimSpace(value) || value != EscapeControlChars(value) {
		return strconv.Quote(value)
	}
	return value
}

func formatMultilineDiff(oldValue, newValue string) []detailLine {
	var lines []detailLine
	diffLines := strings.Split(strings.TrimSuffix(udiff.Unified("", "", oldValue, newValue), "\n"), "\n")
	for i, diffLine := range diffLines {
		switch {
		case i < diffHeaderLineCount:
		case len(lines) == maxDiffLines:
			return append(lines, detailLine{text: fmt.Sprintf("  ... and %d more lines", len(diffLines)-i)})
		case strings.HasPrefix(diffLine, "@@"):
			lines = append(lines, detailLine{text: "  ..."})
		default:
			content := diffLine[1:]
			formattedLine := EscapeControlChars(strings.ReplaceAll(content, "\t", "    "))
			if len(content) > maxValueBytes {
				formattedLine = formatValue(content, findFirstDifference(content, findPairedLine(diffLines, i)))
			}
			lines = append(lines, detailLine{strings.Trim(diffLine[:1], " \\"), "  " + formattedLine})
		}
	}
	return lines
}

// findPairedLine returns the content of the line of a unified diff that replaces,
// or is replaced by, the line at index. It returns "" if no line is paired.
func findPairedLine(diffLines []string, index int) string {
	isChangedLine := func(i int) bool {
		return i >= diffHeaderLineCount && i < len(diffLines) && strings.ContainsAny(diffLines[i][:1], `-+\`)
	}
	blockStart := index
	for isChangedLine(blockStart - 1) {
		blockStart--
	}
	indexesBySign := map[byte][]int{}
	for i := blockStart; isChangedLine(i); i++ {
		sign := diffLines[i][0]
		indexesBySign[sign] = append(indexesBySign[sign], i)
	}
	sameSide, oppositeSide := indexesBySign['-'], indexesBySign['+']
	if diffLines[index][0] == '+' {
		sameSide, oppositeSide = oppositeSide, sameSide
	}
	if position := slices.Index(sameSide, index); position >= 0 && position < len(oppositeSide) {
		return diffLines[oppositeSide[position]][1:]
	}
	return ""
}
