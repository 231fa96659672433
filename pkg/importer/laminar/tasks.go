package laminar

import (
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// exitCommands contains the Bash equivalent of each task kind that only passes, fails or skips.
var exitCommands = map[string]string{"Pass": "exit 0", "Fail": "exit 1", "Skip": "exit 99"}

// getTaskKind returns the class name without its suffix: "Bash" for BashTask, BashOperator and BashTaskArgs.
// It returns "" for generic task arguments, and the import path if the task sets a custom `operator`.
func getTaskKind(task *yamlnode.Node) string {
	kind := strings.TrimSuffix(getClassName(task), "Args")
	if operator := nodes.GetText(task.Get("operator")); strings.HasPrefix(operator, "airflow_") {
		kind = operator[strings.LastIndex(operator, ".")+1:]
	} else if operator != "" {
		return operator
	}
	return strings.TrimSuffix(strings.TrimSuffix(kind, "Operator"), "Task")
}

func isWorkload(kind string) bool {
	return kind == "Nomad" || kind == "Supervisor" || kind == "SupervisorSSH"
}

var scriptPathPattern = regexp.MustCompile(`^[\w.-][\w./-]*\.(sh|bash)$`)

// isScriptPath reports whether Airflow would treat scalar as the path of a template file in the DAG's directory.
func isScriptPath(_ string, scalar *yamlnode.Node) bool {
	return scriptPathPattern.MatchString(nodes.GetText(scalar))
}

// convertOperatorTask converts a task or task template that runs no workload. The
// variables for secrets in its command are named after secretPrefix.
func (im *importer) convertOperatorTask(secretPrefix, kind string, record *convert.Record) *yamlnode.Node {
	task := nodes.NewMap(record.Node.Pos)
	extraArgs := nodes.NewMap(record.Node.Pos)
	extraArgsKey := "operator_args"
	usesJinja := convert.UsesJinja(nodes.OmitKeys(record.Node, "template"))
	setCommand := func(key string, command *yamlnode.Node) {
		if isScriptPath("", command) {
			usesJinja = true
			nodes.SetField(task, key, nodes.NewString(command.Pos, "{% include '"+nodes.GetText(command)+"' %}"))
		} else if !nodes.IsEmpty(command) {
			nodes.SetField(task, key, im.converter.ExtractTaskSecrets(secretPrefix+"_command", command))
		}
	}
	record.IgnoreKeys("operator")
	switch kind {
	case "":
	case "Bash":
		setCommand("bash", im.convertBashCommands(record.ReadValue("bash_command")))
		im.setTaskEnv(task, record.ReadNonEmpty("env"))
		copyFields(record, task, "cwd", "skip_on_exit_code")
		appendsEnv := nodes.IsTrue(record.ReadValue("append_env"))
		if task.Has("env") && !appendsEnv {
			im.converter.Warnings.Add(record.Node.Get("env").Pos, "`env` now extends the worker's environment instead of replacing it")
		}
	case "SSH":
		setCommand("ssh", im.convertBashCommands(record.ReadValue("command")))
		im.setTaskEnv(task, record.ReadNonEmpty("environment"))
		copyFields(record, task, "skip_on_exit_code")
		im.setSSHTarget(record, task, extraArgs)
	case "Python":
		nodes.SetField(task, "python", record.ReadNonEmpty("python_callable"))
		if kwargs := record.ReadNonEmpty("op_kwargs"); kwargs != nil {
			nodes.SetField(task, "args", im.converter.ExtractTaskSecrets("args", im.convertHydraObjects(kwargs)))
		}
	case "Empty":
		nodes.SetField(task, "empty", nodes.NewBool(record.Node.Pos, true))
	case "Pass", "Fail", "Skip":
		nodes.SetField(task, "bash", nodes.NewString(record.Node.Pos, exitCommands[kind]))
	default:
		nodes.SetField(task, "operator", im.resolveOperatorPath(kind, record))
		im.setOperatorSSHConnection(record, extraArgs)
		extraArgsKey = "args"
		usesJinja = usesJinja || nodes.HasMatchingScalar("", record.Node, isScriptPath)
	}
	im.convertTaskArgs(record, task)
	if kind != "" {
		im.convertExtraArgs(record, extraArgs)
	}
	nodes.SetFieldIfNotEmpty(task, extraArgsKey, extraArgs)
	if usesJinja {
		nodes.SetField(task, "jinja", nodes.NewBool(record.Node.Pos, true))
	}
	return task
}

// convertExtraArgs adds the unread fields of record to target as operator arguments.
func (im *importer) convertExtraArgs(record *convert.Record, target *yamlnode.Node) {
	for _, field := range record.ListUnreadFields() {
		record.IgnoreKeys(field.Key)
		// A null is kept as an argument: `cmd_timeout: null` disables the timeout.
		if field.Value.Kind != yamlnode.Null {
			field.Value = im.converter.ExtractTaskSecrets(field.Key, im.convertPythonArgument(field.Key, field.Value))
		}
		target.Fields = append(target.Fields, field)
	}
}

func (im *importer) setTaskEnv(task, env *yamlnode.Node) {
	if env != nil {
		nodes.SetField(task, "env", im.converter.ExtractTaskSecrets("env", env))
	}
}

// convertTaskArgs adds the arguments that every task accepts to target.
func (im *importer) convertTaskArgs(record *convert.Record, target *yamlnode.Node) {
	copyFields(record, target, "owner", "task_display_name", "queue")
	nodes.SetField(target, "pool", im.convertTaskPool(record.ReadNonEmpty("pool")))
	copyFields(record, target, "pool_slots", "priority_weight", "weight_rule", "retries", "retry_exponential_backoff")
	for _, key := range []string{"retry_delay", "max_retry_delay", "execution_timeout"} {
		nodes.SetField(target, key, im.convertDuration(record.ReadValue(key)))
	}
	for _, key := range []string{"start_date", "end_date"} {
		nodes.SetField(target, key, im.convertDate(record.ReadValue(key)))
	}
	copyFields(record, target, "trigger_rule", "depends_on_past", "wait_for_downstream", "max_active_tis_per_dag", "max_active_tis_per_dagrun",
		"email", "email_on_failure", "email_on_retry", "do_xcom_push", "multiple_outputs", "run_as_user", "doc_md")
	for _, key := range []string{"on_failure", "on_success", "on_retry", "on_execute", "on_skipped"} {
		nodes.SetField(target, key, record.ReadValue(key+"_callback"))
	}
}

// convertTaskPool returns the name of a task's pool, and declares the pool if node sets `slots`.
func (im *importer) convertTaskPool(node *yamlnode.Node) *yamlnode.Node {
	if node == nil {
		return nil
	}
	record := im.newPoolModel(node)
	name := record.ReadRequired("pool")
	if im.poolNames[nodes.GetText(name)] {
		return name
	}
	if slots := record.ReadValue("slots"); slots != nil {
		im.poolNames[nodes.GetText(name)] = true
		im.converter.DeclarePool(name, convert.ReadPool(record, slots, "description"))
	}
	record.WarnUnreadFields()
	return name
}
