package dagfiles

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// setCommandCall completes the call of a `bash`, `run` or `ssh` task.
func (r *dagRenderer) setCommandCall(call *taskCall, step *desired.Step) {
	formatText := newTextFormatter(step)
	env, outputs := splitVariables(step)
	operator := desired.ImportPath(bashOperator)
	switch step.Type() {
	case desired.SSHTask:
		operator = sshOperator
		addSSHArgs(&call.args, step, env)
	case desired.RunTask:
		call.args.setArg("bash_command", formatString(r.formatRunCommand(step)))
		// Otherwise Airflow would treat the workload's exit code 99 as a skip.
		call.args.setArg("skip_on_exit_code", "[]")
		addBashArgs(&call.args, step, env)
	default:
		call.args.setArg("bash_command", formatText(strings.TrimRight(step.Bash, "\n")))
		addBashArgs(&call.args, step, env)
	}
	call.function = r.module.addImport(operator)
	if helper := r.selectHelper(step); helper != nil {
		call.function = helper.getEntryPoint()
	}
	if len(outputs) > 0 {
		call.args.setArg("variables", r.module.formatNode(&yamlnode.Node{Kind: yamlnode.Map, Fields: outputs}, formatText))
	}
	if step.Expand.Node != nil {
		r.mapCommandCall(call, step)
	}
}

// splitVariables returns the environment variables of the command of step, including those that
// hold parameters. It separates the text values from the `$output` maps.
func splitVariables(step *desired.Step) (env map[string]string, outputs []yamlnode.Field) {
	values := desired.Env{}
	maps.Copy(values, step.Env)
	for name, value := range step.With {
		values[getVariableName(step, name)] = value
	}
	env = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if value := values[name]; value.Output != nil {
			outputs = append(outputs, yamlnode.Field{Key: name, Value: value.Output})
		} else {
			env[name] = value.Text
		}
	}
	return env, outputs
}

func hasOutputVariables(step *desired.Step) bool {
	_, outputs := splitVariables(step)
	return len(outputs) > 0
}

// getVariableName returns the environment variable that holds the value of name, a key of `with` or `expand`.
func getVariableName(step *desired.Step, name string) string {
	if step.Type() != desired.RunTask {
		return name
	}
	// A Nomad meta key may contain any character. The encoding keeps a.b and a_b distinct.
	return "DAMPER_PARAM_" + nonIdentifierPattern.ReplaceAllStringFunc(name, func(char string) string { return fmt.Sprintf("_%X_", char) })
}

// mappedOperatorFormat is a subclass with an argument for each name in `expand`, because expand() accepts only the named
// arguments of an operator.
const mappedOperatorFormat = `class %s(%s):
    def %s -> None:
        super().__init__(**kwargs)
        self.variables.update(%s)
`

// mapCommandCall makes call create a mapped task, whose command receives one item of each list in an environment variable.
func (r *dagRenderer) mapCommandCall(call *taskCall, step *desired.Step) {
	m := r.module
	parameters := []string{"self", "*"}
	var variables keywordArgs
	for _, field := range step.ListMappedFields() {
		variableName := getVariableName(step, field.Key)
		argName := "each_" + strings.TrimPrefix(variableName, "DAMPER_PARAM_")
		parameters = append(parameters, argName+": Any")
		variables = append(variables, keywordArg{variableName, argName})
		call.mappedArgs = append(call.mappedArgs, keywordArg{argName, m.formatNode(convertItemsToText(field.Value), newTextFormatter(step))})
	}
	className := m.allocateName("Mapped_" + step.ID)
	signature := strings.TrimSpace(indentBlock(formatBracketed("__init__(", ")", append(parameters, "**kwargs: Any")...)))
	entries := strings.TrimSpace(indentBlock(indentBlock(variables.formatDict())))
	m.definitions = append(m.definitions, fmt.Sprintf(mappedOperatorFormat, className, call.function, signature, entries))
	call.function = className
}

// convertItemsToText returns node with its scalar items as strings, so that a command receives 1.10 as written.
func convertItemsToText(node *yamlnode.Node) *yamlnode.Node {
	if node.Kind != yamlnode.List {
		return node
	}
	return node.Rewrite(func(_ string, item *yamlnode.Node) *yamlnode.Node {
		if item.IsScalar() {
			return &yamlnode.Node{Kind: yamlnode.String, Pos: item.Pos, Text: item.Text}
		}
		return item
	})
}

// formatSinceFlag passes the time from which `damper run` detects a missed `until` deadline. That is the scheduled time of a
// regular run, so that a late run does not start, and the start time of a manual, backfill, catch-up or cleared run.
func formatSinceFlag(dag *desired.DAG) string {
	// The scheduled time of @once is the DAG's start date, and that of @continuous is the end of the previous run.
	if *dag.Catchup || dag.Schedule.None || dag.Schedule.Cron == "@once" || dag.Schedule.Cron == "@continuous" {
		return " --since {{ dag_run.start_date.isoformat() }}"
	}
	return " --since {{ (dag_run.data_interval_end if dag_run.run_type == 'scheduled' and dag_run.data_interval_end" +
		" and not dag_run.clear_number | default(0) else dag_run.start_date).isoformat() }}"
}

// formatRunCommand includes --owner, which selects the published definition, because workers have no configuration files.
// The value of a parameter is in an environment variable, so that the shell never parses it.
func (r *dagRenderer) formatRunCommand(step *desired.Step) string {
	command := "damper run "
	if owner := r.state.FullOwner(); owner != "" {
		command += "--owner " + textutil.QuoteShellArgument(owner) + " "
	}
	command += textutil.QuoteShellArgument(step.Run.String())
	for _, name := range step.ListParamNames() {
		command += fmt.Sprintf(` --param %s="$%s"`, textutil.QuoteShellArgument(name), getVariableName(step, name))
	}
	command = escapeJinja(command, false)
	if step.Expand.Node != nil {
		command += " --map-index {{ ti.map_index }}"
	}
	if r.state.FindLifecycle(step.Run).Until != nil {
		command += formatSinceFlag(r.dag)
	}
	return command
}

func addBashArgs(args *keywordArgs, step *desired.Step, env map[string]string) {
	if len(env) > 0 {
		args.setArg("env", formatEnvironment(step, env))
		args.setArg("append_env", "True")
	}
	if step.Cwd != "" {
		args.setArg("cwd", newTextFormatter(step)(step.Cwd))
	}
	addSkipExitCodes(args, step.SkipOnExitCode)
}

func addSSHArgs(args *keywordArgs, step *desired.Step, env map[string]string) {
	args.setArg("ssh_conn_id", formatString(step.Connection))
	if step.Address != "" {
		args.setArg("remote_host", newTextFormatter(step)(step.Address))
	}
	exports, sessionEnv := splitSSHEnvironment(&step.Task, env)
	command := strings.TrimRight(step.SSH, "\n")
	args.setArg("command", formatString(exports+escapeJinja(command, step.IsTemplate(command))))
	if len(sessionEnv) > 0 {
		args.setArg("environment", formatEnvironment(step, sessionEnv))
	}
	// The provider's default timeout fails any command that prints nothing for 10 s.
	args.setArg("cmd_timeout", "None")
	addSkipExitCodes(args, step.SkipOnExitCode)
}

// secretLookupPattern matches a template that reads one of Airflow's variables or connections.
var secretLookupPattern = regexp.MustCompile(`\b(?:var|conn)[.[]`)

// splitSSHEnvironment returns shell lines that export env, because sshd ignores variables
// that AcceptEnv does not list. The command is visible in the host's process list, so a possible secret
// is returned in sessionEnv instead, and its shell line fails the task if sshd did not accept it.
func splitSSHEnvironment(task *desired.Task, env map[string]string) (exportLines string, sessionEnv map[string]string) {
	var builder strings.Builder
	sessionEnv = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		value := env[name]
		switch {
		case !task.IsTemplate(value):
			builder.WriteString(escapeJinja("export "+name+"="+textutil.QuoteShellArgument(value), false) + "\n")
		case secretLookupPattern.MatchString(value):
			sessionEnv[name] = value
			fmt.Fprintf(&builder, ": \"${%s?sshd dropped it; add it to AcceptEnv}\"\n", name)
		default:
			fmt.Fprintf(&builder, `export %s='{%% filter replace("'", "'\\''") %%}%s{%% endfilter %%}'`+"\n", name, escapeNonJinjaTags(value))
		}
	}
	return builder.String(), sessionEnv
}

func addSkipExitCodes(args *keywordArgs, exitCodes []int) {
	if exitCodes != nil {
		args.setArg("skip_on_exit_code", formatList(exitCodes, strconv.Itoa))
	}
}

func formatEnvironment(step *desired.Step, env map[string]string) string {
	formatText := newTextFormatter(step)
	var entries keywordArgs
	for _, name := range slices.Sorted(maps.Keys(env)) {
		entries = append(entries, keywordArg{name, formatText(env[name])})
	}
	return entries.formatDict()
}
