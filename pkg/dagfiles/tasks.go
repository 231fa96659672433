package dagfiles

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// taskCall is the expression that creates a task.
type taskCall struct {
	function string
	// isOperator is true if function is an operator class, and false if it is a helper that returns an operator.
	isOperator bool
	args       keywordArgs
	// mappedArgs are the arguments of expand().
	mappedArgs keywordArgs
	// literalArgNames are the arguments to remove from the operator's template_fields.
	literalArgNames []string
}

// selectHelper returns the helper that creates the task of step, or nil if one of Airflow's operators does.
func (r *dagRenderer) selectHelper(step *desired.Step) *pythonHelper {
	isMapped := step.Expand.Node != nil
	switch {
	case step.Lifecycle != nil:
		return lifecycleHelper
	case step.Type() == desired.PythonTask && isMapped:
		return mappedPythonTaskHelper
	case step.Type() == desired.PythonTask:
		return pythonTaskHelper
	case !step.RunsCommand() || !isMapped && !hasOutputVariables(step) && !r.dag.RendersNativeObjects():
		return nil
	case step.Type() == desired.SSHTask:
		return sshCommandHelper
	}
	return bashCommandHelper
}

// formatStep returns the statements that create the task of step.
func (r *dagRenderer) formatStep(step *desired.Step) string {
	m := r.module
	m.outputVariables = map[string]string{}
	for name, id := range step.OutputStepIDs {
		m.outputVariables[name] = r.variablesByID[id]
	}
	call := r.buildTaskCall(step)
	m.addStructArgs(&call.args, reflect.ValueOf(step.TaskArgs), r.dag.Timezone)
	m.addMappingArgs(&call.args, step.OperatorArgs.Node)
	variable := m.allocateName(step.ID)
	r.variablesByID[step.ID] = variable

	var statements string
	switch {
	case len(call.mappedArgs) > 0:
		statements = formatAssignment(variable, m.addImport(anyType), call.args.formatCall(call.function+".partial")+call.mappedArgs.formatCall(".expand"))
	case call.isOperator:
		statements = formatAssignment(variable, call.function, call.args.formatCall(call.function))
	default:
		statements = formatAssignment(variable, m.addImport(anyType), call.args.formatCall(call.function))
	}
	statements += formatTemplateFields(variable, step, call.literalArgNames)
	if step.Lifecycle != nil {
		statements += r.formatRetriggerTasks(step)
	}
	return statements
}

// buildIdentityArgs returns the arguments that add a task with id to the DAG, and to the group with groupID if that is not empty.
func (r *dagRenderer) buildIdentityArgs(id, groupID string) keywordArgs {
	args := keywordArgs{{"task_id", formatLocalID(id, groupID)}, {"dag", "dag"}}
	if groupID != "" {
		args.setArg("task_group", r.variablesByID[groupID])
	}
	return args
}

// buildTaskCall returns the call that creates the task of step, with the arguments that depend on its type.
func (r *dagRenderer) buildTaskCall(step *desired.Step) *taskCall {
	call := &taskCall{isOperator: true, args: r.buildIdentityArgs(step.ID, step.GroupID)}
	switch step.Type() {
	case desired.BashTask, desired.RunTask, desired.SSHTask:
		r.setCommandCall(call, step)
	case desired.PythonTask:
		r.setPythonCall(call, step)
	case desired.OperatorTask:
		call.function = r.module.addImport(step.Operator)
		call.args = append(call.args, r.buildOperatorArgs(call, step, step.Args.Node)...)
		call.mappedArgs = r.buildOperatorArgs(call, step, step.Expand.Node)
	default:
		call.function = r.module.addImport(emptyOperator)
	}
	return call
}

// newTextFormatter returns a function that formats a string of step for an argument that Airflow renders with Jinja.
func newTextFormatter(step *desired.Step) func(string) string {
	return func(text string) string { return formatString(escapeJinja(text, step.IsTemplate(text))) }
}

func (r *dagRenderer) setPythonCall(call *taskCall, step *desired.Step) {
	m := r.module
	call.function = r.selectHelper(step).getEntryPoint()
	call.isOperator = step.Lifecycle != nil
	call.args.setArg("python_callable", m.addImport(step.Python))
	formatText := newTextFormatter(step)
	if argsNode := step.Args.Node; argsNode != nil && argsNode.Kind == yamlnode.List {
		call.args.setArg("op_args", m.formatNode(argsNode, formatText))
	} else if argsNode != nil {
		call.args.setArg("op_kwargs", m.formatNode(argsNode, formatText))
	}
	if step.Expand.Node != nil {
		call.args.setArg("expand", m.formatNode(step.Expand.Node, formatText))
	}
	if step.Lifecycle != nil {
		m.addLifecycleArgs(&call.args, step.Lifecycle)
	}
}

// buildOperatorArgs returns the entries of node, which may be nil, as arguments of an `operator` task, and adds to
// call.literalArgNames. The operator's template_fields are unknown here, so only an argument that
// contains a template or an `$output`, and must therefore be one of them, can be escaped.
func (r *dagRenderer) buildOperatorArgs(call *taskCall, step *desired.Step, node *yamlnode.Node) keywordArgs {
	if node == nil {
		return nil
	}
	var args keywordArgs
	for _, field := range node.Fields {
		containsText := func(predicate func(string) bool) bool {
			return slices.ContainsFunc(field.Value.Texts(), func(text secret.Text) bool { return predicate(text.String()) })
		}
		arg := keywordArg{field.Key, r.module.formatArgument(field)}
		switch {
		case desired.IsImportPathArgument(field) || step.Jinja != nil && *step.Jinja:
		case containsText(step.IsTemplate) || len(desired.ListOutputs(field.Value)) > 0:
			arg.value = r.module.formatNode(field.Value, newTextFormatter(step))
		case step.Jinja == nil && (containsText(jinjaTagPattern.MatchString) || containsText(scriptExtensionPattern.MatchString)):
			call.literalArgNames = append(call.literalArgNames, field.Key)
		}
		args = append(args, arg)
	}
	return args
}

// formatTemplateFields returns the statements that adjust the template_fields of the operator in variable.
func formatTemplateFields(variable string, step *desired.Step, literalArgNames []string) string {
	var statements strings.Builder
	if len(literalArgNames) > 0 {
		fmt.Fprintf(&statements, "%[1]s.template_fields = [name for name in %[1]s.template_fields if name not in %s]\n", variable, formatList(literalArgNames, formatString))
	} else if step.Type() == desired.OperatorTask && step.Jinja != nil && !*step.Jinja {
		fmt.Fprintf(&statements, "%s.template_fields = ()  # its arguments are not templates\n", variable)
	}
	// Airflow resolves the result of another task only in a template field.
	if names := listOutputArgNames(step); len(names) > 0 {
		fmt.Fprintf(&statements, "%[1]s.template_fields = [name for name in %[1]s.template_fields if name not in %[2]s] + %[2]s\n", variable, formatList(names, formatString))
	}
	return statements.String()
}

// listOutputArgNames returns the names of the operator's arguments that contain an `$output`, except those that expand() resolves.
func listOutputArgNames(step *desired.Step) []string {
	var fields []yamlnode.Field
	if step.OperatorArgs.Node != nil {
		fields = slices.Clone(step.OperatorArgs.Node.Fields)
	}
	if step.Type() == desired.OperatorTask {
		if step.Args.Node != nil {
			fields = append(fields, step.Args.Node.Fields...)
		}
		for _, field := range step.ListMappedFields() {
			if field.Value.Kind == yamlnode.List {
				fields = append(fields, field)
			}
		}
	}
	var names []string
	for _, field := range fields {
		if len(desired.ListOutputs(field.Value)) > 0 {
			names = append(names, field.Key)
		}
	}
	return names
}
