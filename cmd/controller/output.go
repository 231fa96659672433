package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/report"
)

// outputFormat is the value of -o.
type outputFormat string

const (
	formatText     = "text"
	formatJSON     = "json"
	formatMarkdown = "markdown"
)

// addFlag adds -o with every format.
func (f *outputFormat) addFlag(cmd *cobra.Command) {
	f.addFlagWithFormats(cmd, formatText, formatJSON, formatMarkdown)
}

func (f *outputFormat) addFlagWithFormats(cmd *cobra.Command, formats ...string) {
	*f = formatText
	cmd.Flags().VarP(outputFlag{format: f, allowedFormats: formats}, "output", "o", "the output format: "+strings.Join(formats, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)) // fails only for an undefined flag
}

// outputFlag parses -o.
type outputFlag struct {
	format         *outputFormat
	allowedFormats []string
}

func (f outputFlag) Set(value string) error {
	name := strings.ToLower(value)
	if !slices.Contains(f.allowedFormats, name) {
		return errors.New("expected one of: " + strings.Join(f.allowedFormats, ", "))
	}
	*f.format = outputFormat(name)
	return nil
}

func (f outputFlag) String() string { return string(*f.format) }

func (outputFlag) Type() string { return "FORMAT" }

// textWriterFunc writes a report in the text format of one command.
type textWriterFunc func(w io.Writer, result *reconcile.Report, useColor bool) error

// printReport writes result to stdout, and its errors and warnings to stderr.
func (f *outputFormat) printReport(result *reconcile.Report, writeText textWriterFunc) error {
	printDiagnostics("", report.ListErrors(result), report.ListWarnings(result))
	switch *f {
	case formatJSON:
		return report.WriteJSON(os.Stdout, result)
	case formatMarkdown:
		return report.WriteMarkdown(os.Stdout, result)
	}
	return writeText(os.Stdout, result, supportsColor(os.Stdout))
}

// printDiagnostics writes each message to stderr, after prefix.
func printDiagnostics(prefix string, errorMessages, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "warning:", report.EscapeControlChars(prefix+warning))
	}
	for _, message := range errorMessages {
		fmt.Fprintln(os.Stderr, "error:", report.EscapeControlChars(prefix+message))
	}
}
