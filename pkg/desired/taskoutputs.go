package desired

import (
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// The keys of a map that stands for the result of another task.
const (
	OutputKey     = "$output" // {$output: task} is the task's return value
	OutputXComKey = "key"     // {$output: task, key: name} is the task's XCom of that name
)

// keysWithOutputs are the keys of a DAG or a task under which `$output` may appear.
var keysWithOutputs = []string{"tasks", "group", "args", "operator_args", "env", "with", "expand"}

// GetOutputName returns the task name in an `$output` map.
func GetOutputName(output *yamlnode.Node) string {
	return strings.TrimSpace(output.Get(OutputKey).Text.String())
}

// ListOutputs returns the `$output` maps in node, which may be nil.
func ListOutputs(node *yamlnode.Node) []*yamlnode.Node {
	if node == nil {
		return nil
	}
	if node.Get(OutputKey) != nil {
		return []*yamlnode.Node{node}
	}
	var outputs []*yamlnode.Node
	for _, item := range node.Items {
		outputs = append(outputs, ListOutputs(item)...)
	}
	for _, field := range node.Fields {
		outputs = append(outputs, ListOutputs(field.Value)...)
	}
	return outputs
}

// listOutputs returns the `$output` maps of the task, in a deterministic order.
func (t *Task) listOutputs() []*yamlnode.Node {
	outputs := slices.Concat(ListOutputs(t.Args.Node), ListOutputs(t.OperatorArgs.Node), ListOutputs(t.Expand.Node))
	for _, values := range []map[string]TextValue{t.Env, t.With} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			outputs = append(outputs, ListOutputs(values[name].Output)...)
		}
	}
	return outputs
}

func validateOutputSyntax(decoder *yamlnode.Decoder, output *yamlnode.Node) {
	for _, field := range output.Fields {
		if field.Key != OutputKey && field.Key != OutputXComKey || !field.Value.IsScalar() {
			decoder.Errorf(field.Pos, "expected {%[1]s: TASK} or {%[1]s: TASK, %[2]s: NAME}", OutputKey, OutputXComKey)
			return
		}
		validatePythonValue(decoder, field.Value)
	}
}

// visitOutputTasks visits the tasks whose results task uses, and returns the ID of each one's step by its name in `$output`.
func (g *taskGraph) visitOutputTasks(task *Task) map[string]string {
	stepIDsByName := map[string]string{}
	isMapped := map[*yamlnode.Node]bool{}
	for _, field := range task.ListMappedFields() {
		isMapped[field.Value] = true
	}
	for _, output := range task.listOutputs() {
		producer := g.resolveTaskName(task, GetOutputName(output), output.Pos)
		if producer == nil || len(g.visitNode(graphNode{task: producer}, output.Pos)) == 0 {
			continue
		}
		if reason := producer.explainUnusableOutput(output, isMapped[output]); reason != "" {
			g.decoder.Errorf(output.Pos, "task `%s` cannot use the `%s` of `%s`: %s", task.name, OutputKey, producer.name, reason)
			continue
		}
		stepIDsByName[GetOutputName(output)] = producer.name
	}
	return stepIDsByName
}

// explainUnusableOutput returns why output cannot refer to t, or "". isMapped is true if output is a list in `expand`.
func (t *Task) explainUnusableOutput(output *yamlnode.Node, isMapped bool) string {
	pushesXCom := t.XComPush
	if pushesXCom == nil {
		pushesXCom = t.defaults.XComPush
	}
	switch {
	case t.Group != nil:
		return "it is a group; name one of its tasks"
	case t.hasFanOut():
		return "`fan_out` makes it several tasks"
	case t.Empty:
		return "an `empty` task has no result"
	case pushesXCom != nil && !*pushesXCom && !output.Has(OutputXComKey):
		return "it has `do_xcom_push: false`"
	case isMapped && output.Has(OutputXComKey):
		return "Airflow maps only over a return value, not over a `key`"
	case isMapped && t.RunsCommand() && t.Expand.Node == nil && !t.OperatorArgs.Node.Has("output_processor"):
		return "`expand` needs a list, and the result of a command is text; " +
			"print a JSON list from a `bash` or `run` task with `operator_args: {output_processor: {$import: json.loads}}`"
	}
	return ""
}

// ListMappedFields returns the entries of `expand`.
func (t *Task) ListMappedFields() []yamlnode.Field {
	if t.Expand.Node == nil {
		return nil
	}
	return t.Expand.Node.Fields
}

// validateExpand checks that `expand` maps names that the task does not otherwise set to lists.
func (t *Task) validateExpand(decoder *yamlnode.Decoder) {
	node := t.Expand.Node
	switch {
	case node == nil:
		return
	case !t.Expand.isPlainMap() || len(node.Fields) == 0:
		decoder.Errorf(node.Pos, "`expand` must map names to lists, such as {day: [a, b]} or {day: {%s: TASK}}", OutputKey)
		return
	case t.Lifecycle != nil:
		decoder.Errorf(node.Pos, "task `%s` has both `expand` and `lifecycle`; set only one", t.name)
	case t.Args.Node != nil && t.Args.Node.Kind == yamlnode.List:
		decoder.Errorf(t.Args.Node.Pos, "with `expand`, `args` must be a map")
	}
	for _, field := range node.Fields {
		_, isParam := t.With[field.Key]
		_, isVariable := t.Env[field.Key]
		switch {
		case field.Value.Kind != yamlnode.List && !isPythonObject(field.Value):
			decoder.Errorf(field.Value.Pos, "expand.%s: expected a list or {%s: TASK}, found %s", field.Key, OutputKey, field.Value.Kind)
		case isParam || isVariable && t.Type() != RunTask || t.Args.Node.Get(field.Key) != nil:
			decoder.Errorf(field.Pos, "task `%s` sets `%s` both in `expand` and as a single value", t.name, field.Key)
		case (t.Type() == BashTask || t.Type() == SSHTask) && !envNamePattern.MatchString(field.Key):
			decoder.Errorf(field.Pos, "a shell cannot set the variable `%s`; use letters, digits and _", field.Key)
		case t.RunsCommand():
			t.validateMappedTexts(decoder, field)
		}
	}
	if !t.RunsCommand() {
		validateOperatorArgs(decoder, t.Expand)
	}
}

// validateMappedTexts checks the items of field, an entry of `expand` whose items a command receives as text.
func (t *Task) validateMappedTexts(decoder *yamlnode.Decoder, field yamlnode.Field) {
	for index, item := range field.Value.Items {
		if item.Kind == yamlnode.Null {
			decoder.Errorf(item.Pos, `expand.%s[%d] has no value; remove the item, or write "" for an empty one`, field.Key, index)
		} else if item.IsScalar() && t.Type() == RunTask {
			validateParamText(decoder, field.Key, item.Text.String(), item.Pos)
		}
	}
}
