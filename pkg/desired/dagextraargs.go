package desired

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// DefaultArgs are the default arguments of the tasks of a DAG or a group. Any other
// key, such as conn_id, is an argument for each operator that accepts it.
type DefaultArgs struct {
	TaskArgs `yaml:",inline"`
	// OperatorArgs are operator arguments whose names resemble one of damper's keys.
	OperatorArgs Value `yaml:"operator_args" python:"-"`
}

var (
	defaultArgsKeys = yamlnode.ListKeys[DefaultArgs]()
	dagArgsKeys     = yamlnode.ListKeys[DAGArgs]()
	// taskOnlyKeys are the keys of a task that Airflow would ignore or misread in `default_args`.
	taskOnlyKeys = strings.Fields("bash python ssh run empty operator group after template args env with expand lifecycle host fan_out connection task_id dag")
)

// DecodeNode decodes and validates `default_args`. It moves the keys that are operator arguments to OperatorArgs.
func (a *DefaultArgs) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	for _, field := range node.Fields {
		if slices.Contains(taskOnlyKeys, field.Key) {
			decoder.Errorf(field.Pos, "`%s` is not valid in `default_args`; set it on the tasks, or in `task_templates`", field.Key)
			return
		}
	}
	if !decodeAirflowArgs(decoder, node.Without(isOperatorArgName), a) {
		return
	}
	if outputs := ListOutputs(node); len(outputs) > 0 {
		decoder.Errorf(outputs[0].Pos, "`%s` is not valid in `default_args`", OutputKey)
	}
	validateOperatorArgs(decoder, a.OperatorArgs)
	operatorArgs := node.Without(func(key string) bool { return !isOperatorArgName(key) })
	if len(operatorArgs.Fields) == 0 {
		return
	}
	explicitArgs := a.OperatorArgs
	a.OperatorArgs.DecodeNode(decoder, operatorArgs)
	validateOperatorArgs(decoder, a.OperatorArgs)
	if explicitArgs.Node != nil {
		a.OperatorArgs = explicitArgs.mergeDefaults(a.OperatorArgs)
	}
}

// isOperatorArgName reports whether key, in `default_args`, is neither one of damper's keys nor a likely
// misspelling of one. Airflow ignores a default that no operator accepts, so it would not report the mistake.
func isOperatorArgName(key string) bool {
	return !slices.Contains(defaultArgsKeys, keyByAirflowName[key]) && textutil.FindClosestMatch(key, defaultArgsKeys) == ""
}

// validateExtraDAGArgs checks that node, the value of `dag_args`, sets no argument that another key sets.
func validateExtraDAGArgs(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if !(Value{Node: node}).isPlainMap() {
		decoder.Errorf(node.Pos, "`dag_args` must be a map of arguments")
		return
	}
	validateKeywordArgs(decoder, node)
	for _, field := range node.Fields {
		switch ownKey := findDAGKey(field.Key); {
		case field.Key == "dag_id":
			decoder.Errorf(field.Pos, "damper sets `dag_id`")
		case ownKey != "":
			decoder.Errorf(field.Pos, "`%s` is not valid in `dag_args`; set `%s` on the DAG itself", field.Key, ownKey)
		}
	}
}

// findDAGKey returns the key of a DAG that sets the argument name of DAG(), or "".
func findDAGKey(name string) string {
	for _, key := range []string{name, keyByAirflowName[name]} {
		if slices.Contains(dagArgsKeys, key) {
			return key
		}
	}
	return ""
}

// RendersNativeObjects reports whether Airflow may convert the result of a template, such as "1.10", to a Python value.
func (a *DAGArgs) RendersNativeObjects() bool {
	setting := a.ExtraArgs.Node.Get("render_template_as_native_obj")
	return setting != nil && (setting.Kind != yamlnode.Bool || strings.EqualFold(setting.Text.String(), "true"))
}
