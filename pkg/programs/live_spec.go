package programs

import (
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/supervisor"
)

var (
	// argumentPattern matches one result of textutil.QuoteShellArgument, or else the whole remainder.
	argumentPattern = regexp.MustCompile(`(?s)(?:'[^']*'|\\'|[^ '\\])+|[^ ].*`)
	exportPattern   = regexp.MustCompile(`(?m)^  export .*\n`)
	execPattern     = regexp.MustCompile(`(?m)^  exec .*$`)
)

// buildLiveSpec is buildFingerprintInput for the configuration file config on hostName. Declared secrets replace their live values.
func buildLiveSpec(program *desired.Program, hostName, config string) []secret.Text {
	var command []secret.Text
	env := map[string]secret.Text{}
	for _, setting := range supervisor.ParseSettings(config) {
		name, isEnv := strings.CutPrefix(setting.Name, "env.")
		switch {
		case isEnv && program.Env[name].IsSecret():
			env[name] = program.Env[name]
		case isEnv:
			env[name] = unquoteArgument(setting.Value.Reveal())
		case setting.Name == "command" && slices.ContainsFunc(program.Command, secret.Text.IsSecret):
			command = program.Command
		case setting.Name == "command":
			for _, argument := range argumentPattern.FindAllString(setting.Value.Reveal(), -1) {
				command = append(command, unquoteArgument(argument))
			}
		}
	}
	options := execPattern.ReplaceAllString(exportPattern.ReplaceAllString(config, ""), "  exec ")
	return joinFingerprintInput(hostName, options, command, env)
}

// unquoteArgument is the inverse of textutil.QuoteShellArgument.
func unquoteArgument(argument string) secret.Text {
	if len(argument) >= 2 && argument[0] == '\'' && argument[len(argument)-1] == '\'' {
		argument = strings.ReplaceAll(argument[1:len(argument)-1], `'\''`, "'")
	}
	return secret.Plain(argument)
}
