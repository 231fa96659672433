package report

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

const shortCommitLength = 12

// FormatCommit returns an abbreviated commit hash, followed by "-dirty" if the loaded files differ from that commit.
func FormatCommit(commit string, isDirty bool) string {
	commit = commit[:min(len(commit), shortCommitLength)]
	if isDirty && commit != "" {
		return commit + "-dirty"
	}
	return commit
}

// formatCommitLine returns "" for a configuration outside a repository.
func formatCommitLine(report *reconcile.Report) string {
	if report.Commit == "" {
		return ""
	}
	return "Commit: " + FormatCommit(report.Commit, report.Dirty) + "\n"
}

// formatMarkdownHeading distinguishes the comments of several owners or environments on one pull request.
func formatMarkdownHeading(report *reconcile.Report) string {
	var parts []string
	addPart := func(label, value string) {
		if value != "" {
			parts = append(parts, label+" "+formatCodeSpan(value))
		}
	}
	addPart("owner", strings.TrimSuffix(report.Owner, "/"+report.Environment))
	addPart("environment", report.Environment)
	for _, server := range report.Servers {
		addPart("server", server)
	}
	addPart("commit", FormatCommit(report.Commit, report.Dirty))
	return strings.TrimSuffix("### damper: "+strings.Join(parts, ", "), ": ")
}

// formatCodeSpan returns text as inline code, in which links, mentions and tags are not interpreted.
func formatCodeSpan(text string) string {
	return "`" + strings.ReplaceAll(formatValue(text, 0), "`", `\x60`) + "`"
}
