package desired

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/params"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// TextValue is a value that a command receives as text: a scalar, or the result of another task.
type TextValue struct {
	Text   string         `yaml:"-"`
	Output *yamlnode.Node `yaml:"-"` // the `$output` map, or nil
}

func (v TextValue) String() string { return v.Text }

// DecodeNode decodes a scalar or an `$output` map.
func (v *TextValue) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if node.Has(OutputKey) {
		v.Output = node
		return
	}
	decoder.Decode(node, &v.Text)
}

// Env holds a task's environment variables.
type Env map[string]TextValue

// DecodeNode decodes and validates the variables.
func (e *Env) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	*e = decodeTextValues(decoder, node)
	for _, field := range node.Fields {
		if field.Key == "" || strings.ContainsAny(field.Key, "=\x00") {
			decoder.Errorf(field.Pos, "an environment variable name cannot be empty or contain =")
		}
	}
}

// ParamValues holds the parameters that a `run` task passes to its workload.
type ParamValues map[string]TextValue

// DecodeNode decodes and validates the values.
func (p *ParamValues) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	*p = decodeTextValues(decoder, node)
	for _, field := range node.Fields {
		if field.Value.Kind == yamlnode.Null {
			decoder.Errorf(field.Pos, `the parameter `+"`%s`"+` has no value; omit it for its default, or write "" for an empty one`, field.Key)
		} else {
			validateParamText(decoder, field.Key, (*p)[field.Key].Text, field.Value.Pos)
		}
	}
}

// validateParamText checks text, which a `run` task passes as the value of the parameter name.
func validateParamText(decoder *yamlnode.Decoder, name, text string, pos yamlnode.Pos) {
	if err := checkParamValue(text); err != nil {
		decoder.Errorf(pos, "parameter `%s`: %v", name, err)
	} else if names := params.ListReferences(text); len(names) > 0 {
		decoder.Errorf(pos, "parameter `%s`: ${params.%[2]s} is replaced only in a job or a program; for a DAG's `params`, write {{ params.%[2]s }}", name, names[0])
	}
}

func decodeTextValues(decoder *yamlnode.Decoder, node *yamlnode.Node) map[string]TextValue {
	var values map[string]TextValue
	priorErrorCount := len(decoder.Errors)
	validatePythonValue(decoder, node)
	if len(decoder.Errors) == priorErrorCount {
		decoder.Decode(node, &values)
	}
	return values
}
