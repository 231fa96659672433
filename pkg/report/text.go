package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"

	"github.com/fatih/color"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

const styleBold = "bold"

// styleAttributes maps a style, which is a sign or styleBold, to its terminal attribute.
var styleAttributes = map[string]color.Attribute{
	"+":       color.FgGreen,
	"-":       color.FgRed,
	"~":       color.FgYellow,
	"!":       color.FgHiRed,
	"?":       color.FgCyan,
	"=":       color.Faint,
	styleBold: color.Bold,
}

// textWriter is a buffered writer with optional terminal colors.
type textWriter struct {
	*bufio.Writer
	useColor bool
}

func newTextWriter(w io.Writer, useColor bool) textWriter {
	return textWriter{Writer: bufio.NewWriter(w), useColor: useColor}
}

func (w textWriter) applyStyle(style, text string) string {
	attribute, ok := styleAttributes[style]
	if !ok || !w.useColor {
		return text
	}
	formatter := color.New(attribute)
	formatter.EnableColor()
	return formatter.Sprint(text)
}

// WriteText writes a plan, or the result of an apply. The caller prints report.Errors and report.Warnings.
func WriteText(w io.Writer, report *reconcile.Report, useColor bool) error {
	output := newTextWriter(w, useColor)
	separator := ""
	for _, change := range report.Changes {
		if hasOwnEntry(change) {
			output.writeEntry(change, report.HasPolicy)
			separator = "\n"
		}
	}
	for _, group := range groupObjects(report) {
		fmt.Fprintf(output, "%s%s:\n%s", separator, group.heading, wrapItems(group.items))
		separator = "\n"
	}
	fmt.Fprintf(output, "%s%s%s\n", separator, formatCommitLine(report), output.applyStyle(styleBold, FormatSummary(report)))
	return output.Flush()
}

func (w textWriter) writeEntry(change reconcile.Change, withFile bool) {
	sign := formatSign(change)
	fmt.Fprintf(w, "%s%s\n", w.applyStyle(sign, sign+" "+EscapeControlChars(change.ID.String())), formatAnnotations(change))
	lines := formatDetails(change)
	if withFile {
		lines = append(formatDeclaringFile(change), lines...)
	}
	for _, line := range lines {
		fmt.Fprintf(w, "    %s\n", w.applyStyle(line.sign, cmp.Or(line.sign, " ")+" "+line.text))
	}
}
