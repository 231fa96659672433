package importer

import (
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

var (
	// envLinePattern captures the text before the =, the variable name in that text, and the value.
	envLinePattern = regexp.MustCompile(`^(\s*(?:export\s+)?([^\s={["':]+)\s*)=(.*)$`)
	// dotenvSyntaxPattern matches a value that a shell or a dotenv library reads differently from Airflow.
	dotenvSyntaxPattern = regexp.MustCompile(`^["'\s]|\s$|\s#`)
)

// pythonLineBreaks are the characters other than \n and \r at which Python's str.splitlines splits.
const pythonLineBreaks = "\v\f\x1c\x1d\x1e\u0085\u2028\u2029"

func isCommentLine(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "#") }

// isEnvFile reports whether the first line that is not a comment has the form NAME=value.
func isEnvFile(file convert.File) bool {
	for _, line := range file.Lines() {
		if !isCommentLine(line) {
			return envLinePattern.MatchString(line)
		}
	}
	return false
}

// parseAirflowExport parses YAML, JSON or Airflow's .env format, which becomes a map of strings.
func parseAirflowExport(converter *convert.Converter, file convert.File) *yamlnode.Node {
	if isEnvFile(file) {
		return parseEnvFile(converter, file)
	}
	root := converter.ParseDocument(file)
	warnRetypedScalars(converter, root)
	return root
}

// parseEnvFile reads each value as Airflow does: the text after the first =, verbatim.
func parseEnvFile(converter *convert.Converter, file convert.File) *yamlnode.Node {
	root := nodes.NewMap(yamlnode.Pos{File: file.Path})
	if !converter.CheckLineCount(file) {
		return root
	}
	for pos, line := range file.Lines() {
		match := envLinePattern.FindStringSubmatch(line)
		switch {
		case isCommentLine(line):
		case match == nil:
			converter.Errors.Add(pos, "expected NAME=value")
		default:
			name, value := match[2], match[3]
			if match[1] != name {
				converter.Warnings.Add(pos, "the name is `%s`; Airflow's own import would keep `export` and any spaces as part of it", name)
			}
			warnAmbiguousEnvValue(converter, pos, name, value)
			root.Fields = append(root.Fields, yamlnode.Field{Key: name, Pos: pos, Value: nodes.NewString(pos, value)})
		}
	}
	return root
}

func warnAmbiguousEnvValue(converter *convert.Converter, pos yamlnode.Pos, name, value string) {
	switch {
	case value == "":
		converter.Warnings.Add(pos, "`%s` is empty; Airflow's own import would reject the whole file", name)
	case strings.ContainsAny(value, pythonLineBreaks):
		converter.Warnings.Add(pos, "`%s` contains a control character or a Unicode line break, at which Airflow's own import would end the value", name)
	case dotenvSyntaxPattern.MatchString(value):
		converter.Warnings.Add(pos, "`%s` keeps its quotes, outer spaces and # comment, as in Airflow's own import; "+
			"a shell or a dotenv library would remove them", name)
	}
}
