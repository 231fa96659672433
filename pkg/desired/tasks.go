package desired

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Task is a task of a DAG, or a task template. It sets one of bash, python, ssh, run, empty, operator and group.
type Task struct {
	// Bash is a command to run on the worker.
	Bash string `yaml:"bash"`
	// Python is the import path of a function to call on the worker.
	Python ImportPath `yaml:"python"`
	// SSH is a command to run on `host`, or over `connection`.
	SSH string `yaml:"ssh"`
	// Run is an on_demand job or program to run to completion, such as job/report.
	Run resource.ID `yaml:"run"`
	// Empty declares a no-op task, for joining or forking other tasks.
	Empty bool `yaml:"empty"`
	// Operator is the import path of any operator or sensor class.
	Operator ImportPath `yaml:"operator"`
	// Group holds the tasks of a task group, by name. Groups may be nested.
	Group map[string]*Task `yaml:"group"`

	// After lists the direct upstream tasks and groups.
	After []string `yaml:"after"`
	// Template names the entry of `task_templates` that provides defaults for this task.
	Template string `yaml:"template"`

	// Args are the arguments of the `operator` (a map) or of the `python` function (a map or a list).
	Args Value `yaml:"args"`
	// OperatorArgs are additional arguments for the underlying operator of any task type except `operator`.
	OperatorArgs Value `yaml:"operator_args"`
	// With holds the parameters of the workload of a `run` task.
	With ParamValues `yaml:"with"`
	// Expand maps names to lists, and creates one task instance for each combination of their items. The names are
	// parameters for `run`, arguments for `python` and `operator`, and environment variables for `bash` and `ssh`.
	Expand Value `yaml:"expand"`
	// Lifecycle makes the result of a `python` task decide whether to poll again, to stop, or to trigger the next DAG run.
	Lifecycle *TaskLifecycle `yaml:"lifecycle"`
	// DefaultArgs are the default arguments of the tasks of a `group`.
	DefaultArgs *DefaultArgs `yaml:"default_args"`
	// Env is added to the command's environment.
	Env Env `yaml:"env"`
	// Cwd is the command's working directory on the worker. The default is a new, empty directory.
	Cwd string `yaml:"cwd"`
	// SkipOnExitCode lists the exit codes that skip the task.
	SkipOnExitCode []int `yaml:"skip_on_exit_code"`
	// Host is the name of a host, or a query that selects one.
	Host *HostQuery `yaml:"host"`
	// FanOut creates one task for each matching host.
	FanOut *bool `yaml:"fan_out"`
	// Connection is the Airflow connection to log in with. The default is the host's connection.
	Connection string `yaml:"connection"`

	TaskArgs `yaml:",inline"`

	name         string         // in a loaded DAG, it starts with the IDs of the task's groups
	node         *yamlnode.Node // nil if decoding failed
	parent       *Task          // the innermost group, or nil
	defaults     *DefaultArgs   // the `default_args` of the task's groups and DAG
	macroPattern *regexp.Regexp // see DAGArgs.compileMacroPattern
}

// TaskType is the key that determines a task's operator.
type TaskType string

// The task types.
const (
	BashTask     TaskType = "bash"
	PythonTask   TaskType = "python"
	SSHTask      TaskType = "ssh"
	RunTask      TaskType = "run"
	EmptyTask    TaskType = "empty"
	OperatorTask TaskType = "operator"
)

// Type returns the task's type. The task must belong to a loaded DAG.
func (t *Task) Type() TaskType { return t.listDeclaredTypes()[0] }

// RunsCommand reports whether the task runs a shell command, which receives its values as text.
func (t *Task) RunsCommand() bool {
	return slices.Contains([]TaskType{BashTask, SSHTask, RunTask}, t.Type())
}

// listDeclaredTypes returns the sorted types whose key is set. A valid task has exactly one.
func (t *Task) listDeclaredTypes() []TaskType {
	isSetByType := map[TaskType]bool{
		BashTask:     strings.TrimSpace(t.Bash) != "",
		PythonTask:   t.Python != "",
		SSHTask:      strings.TrimSpace(t.SSH) != "",
		RunTask:      t.Run != resource.ID{},
		EmptyTask:    t.Empty,
		OperatorTask: t.Operator != "",
	}
	maps.DeleteFunc(isSetByType, func(_ TaskType, isSet bool) bool { return !isSet })
	return slices.Sorted(maps.Keys(isSetByType))
}

// allowedTypesByKey lists the task types that accept each type-specific key.
var allowedTypesByKey = map[string][]TaskType{
	"args":              {PythonTask, OperatorTask},
	"operator_args":     {BashTask, PythonTask, SSHTask, RunTask, EmptyTask},
	"env":               {BashTask, SSHTask, RunTask},
	"with":              {RunTask},
	"expand":            {BashTask, PythonTask, SSHTask, RunTask, OperatorTask},
	"lifecycle":         {PythonTask},
	"default_args":      {},
	"cwd":               {BashTask, RunTask},
	"skip_on_exit_code": {BashTask, SSHTask, RunTask},
	"host":              {SSHTask},
	"fan_out":           {SSHTask},
	"connection":        {SSHTask},
}

// DecodeNode decodes a task.
func (t *Task) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if node.Kind != yamlnode.Map {
		decoder.Errorf(node.Pos, "expected a map such as {bash: COMMAND}")
	} else if decodeAirflowArgs(decoder, node, t) && (t.Group == nil || validateGroup(decoder, node)) {
		t.node = node
	}
}

// SetKey records and validates the task's ID.
func (t *Task) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	t.name = field.Key
	validateAirflowName(decoder, field, maxIDLength)
	if !isValidAirflowID(field.Key) {
		decoder.Errorf(field.Pos, "a task ID may contain only letters, digits, _, . and -")
	}
}

// finalizeTask applies the template of task, and reports whether the result is valid.
func (s *State) finalizeTask(decoder *yamlnode.Decoder, task *Task) bool {
	if task.node == nil {
		return false
	}
	priorErrorCount := len(decoder.Errors)
	if task.Template != "" {
		template := findTemplate(decoder, task.node.Get("template"), "task_templates", s.TaskTemplates)
		if template == nil || template.node == nil {
			return false
		}
		if template.Template != "" {
			decoder.Errorf(findValuePos(template.node, "template"), "a template cannot have a template; use a YAML anchor")
		}
		if template.Group != nil {
			decoder.Errorf(findValuePos(template.node, "group"), "a template cannot be a group; use a YAML anchor")
			return false
		}
		inheritDefaults(task, *template)
		task.dropInapplicableValues()
	}
	taskTypes := task.listDeclaredTypes()
	switch len(taskTypes) {
	case 0:
		decoder.Errorf(task.node.Pos, "task `%s` needs one of `bash`, `python`, `ssh`, `run`, `operator`, `group` and `empty: true`", task.name)
	case 1:
		s.validateTask(decoder, task, taskTypes[0])
	default:
		decoder.Errorf(task.node.Pos, "task `%s` has both `%s` and `%s`; set only one", task.name, taskTypes[0], taskTypes[1])
	}
	return len(decoder.Errors) == priorErrorCount
}

func (s *State) validateTask(decoder *yamlnode.Decoder, task *Task, taskType TaskType) {
	for _, field := range task.node.Fields {
		if allowedTypes := allowedTypesByKey[field.Key]; allowedTypes != nil && !slices.Contains(allowedTypes, taskType) {
			decoder.Errorf(field.Pos, "`%s` is not valid for `%s` tasks", field.Key, taskType)
		}
	}
	validateOperatorArgs(decoder, task.OperatorArgs)
	task.validateExpand(decoder)
	for name := range task.Env {
		if taskType == SSHTask && !envNamePattern.MatchString(name) {
			decoder.Errorf(findValuePos(task.node, "env"), "a shell cannot set the variable `%s`; use letters, digits and _", name)
		}
	}
	switch {
	case taskType == OperatorTask:
		validateOperatorArgs(decoder, task.Args)
	case taskType == PythonTask && task.Args.Node != nil && task.Args.Node.Kind != yamlnode.List && !task.Args.isPlainMap():
		decoder.Errorf(task.Args.Node.Pos, "expected a map or a list of arguments")
	case taskType == SSHTask && task.Host == nil && task.Connection == "":
		decoder.Errorf(task.node.Pos, "task `%s` needs a `host` or a `connection`", task.name)
	case taskType == SSHTask && task.Host == nil && task.hasFanOut():
		decoder.Errorf(findValuePos(task.node, "fan_out"), "`fan_out` needs a `host` query")
	case taskType == RunTask:
		s.validateRunTask(decoder, task)
	}
}

// dropInapplicableValues clears the inherited values that the task's type does not accept,
// so that tasks of several types can share a template.
func (t *Task) dropInapplicableValues() {
	acceptsKey := func(key string) bool {
		return slices.ContainsFunc(t.listDeclaredTypes(), func(taskType TaskType) bool { return slices.Contains(allowedTypesByKey[key], taskType) })
	}
	for field, value := range reflect.ValueOf(t).Elem().Fields() {
		if key := field.Tag.Get("yaml"); allowedTypesByKey[key] != nil && key != "operator_args" && !acceptsKey(key) {
			value.SetZero()
		}
	}
}

func (t *Task) hasFanOut() bool { return t.FanOut != nil && *t.FanOut }

func validateOperatorArgs(decoder *yamlnode.Decoder, args Value) {
	if args.Node == nil {
		return
	}
	if !args.isPlainMap() {
		decoder.Errorf(args.Node.Pos, "expected a map of arguments")
		return
	}
	validateKeywordArgs(decoder, args.Node)
	for _, field := range args.Node.Fields {
		if field.Key == "task_id" || field.Key == "dag" {
			decoder.Errorf(field.Pos, "damper sets `%s`", field.Key)
		}
	}
}
