package desired

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

var (
	pythonIdentifierPattern = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	pythonKeywords          = strings.Fields(`False None True __debug__ and as assert async await break class continue def del
		elif else except finally for from global if import in is lambda nonlocal not or pass raise return try while with yield`)
)

// IsPythonName reports whether name is valid as a Python variable or argument name.
func IsPythonName(name string) bool {
	return pythonIdentifierPattern.MatchString(name) && !slices.Contains(pythonKeywords, name)
}

// ImportPath identifies a Python function or class, as package.module.name.
type ImportPath string

// UnmarshalText validates the path, which is emitted as Python code without escaping.
func (p *ImportPath) UnmarshalText(text []byte) error {
	*p = ImportPath(strings.TrimSpace(string(text)))
	parts := strings.Split(string(*p), ".")
	if len(parts) < 2 || slices.ContainsFunc(parts, func(part string) bool { return !IsPythonName(part) }) {
		return errors.New("expected an import path such as package.module.name")
	}
	return nil
}

// The keys that turn a map in a Value into a Python object.
const (
	ImportKey = "$import" // {$import: path} is the imported object
	CallKey   = "$call"   // {$call: path, name: value} is the result of calling the imported object
	ArgsKey   = "$args"   // lists the positional arguments of $call
)

// Value is arbitrary YAML that is rendered into a DAG file as Python. It contains no secret.
type Value struct {
	Node *yamlnode.Node `yaml:"-"` // nil if omitted
}

// DecodeNode stores and validates the value.
func (v *Value) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if node.Kind != yamlnode.Null {
		v.Node = node
		validatePythonValue(decoder, node)
	}
}

// isPlainMap reports whether v is a map that is rendered as a dict rather than as an object.
func (v Value) isPlainMap() bool { return v.Node.Kind == yamlnode.Map && !isPythonObject(v.Node) }

// isPythonObject reports whether node is an import, a call or the result of a task.
func isPythonObject(node *yamlnode.Node) bool {
	return node.Has(ImportKey) || node.Has(CallKey) || node.Has(OutputKey)
}

const useAirflowSecretHint = "store it in a variable or connection, and write {{ var.value.NAME }} or {{ conn.NAME.password }}"

func validatePythonValue(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if node.Text.IsSecret() {
		decoder.Errorf(node.Pos, "DAG files must not contain secrets, so the value cannot come from ${env:}, ${file:} or a secret store; %s", useAirflowSecretHint)
	}
	if node.Get(OutputKey) != nil {
		validateOutputSyntax(decoder, node)
		return
	}
	for _, item := range node.Items {
		validatePythonValue(decoder, item)
	}
	if node.Get(CallKey) != nil {
		if outputs := ListOutputs(node); len(outputs) > 0 {
			decoder.Errorf(outputs[0].Pos, "`%s` runs when Airflow parses the DAG, so it cannot take an `%s`", CallKey, OutputKey)
			return
		}
		validateKeywordArgs(decoder, node.Without(func(key string) bool { return key == CallKey || key == ArgsKey }))
	}
	for _, field := range node.Fields {
		switch {
		case field.Key == ImportKey && len(node.Fields) > 1:
			decoder.Errorf(field.Pos, "`%s` must be the only key; to pass arguments, use `%s`", ImportKey, CallKey)
		case field.Key == ImportKey || field.Key == CallKey:
			decoder.Require(node, field.Key)
			decoder.Decode(field.Value, new(ImportPath))
		case field.Key == ArgsKey && (node.Get(CallKey) == nil || field.Value.Kind != yamlnode.List):
			decoder.Errorf(field.Pos, "`%s` must be a list, in the same map as `%s`", ArgsKey, CallKey)
		case findMisspelledKey(field.Key) != "":
			decoder.Errorf(field.Pos, "unknown key `%s`; did you mean `%s`?", field.Key, findMisspelledKey(field.Key))
		case isLiteralCredential(field):
			decoder.Errorf(field.Value.Pos, "Airflow treats `%s` as a secret, and DAG files must not contain secrets; %s", field.Key, useAirflowSecretHint)
		default:
			validatePythonValue(decoder, field.Value)
		}
	}
}

// findMisspelledKey returns the special key that key misspells, or "". It omits CallKey, which resembles MongoDB's $all.
func findMisspelledKey(key string) string {
	if !strings.HasPrefix(key, "$") || key == OutputKey {
		return ""
	}
	return textutil.FindClosestMatch(key, []string{OutputKey, ImportKey})
}

func validateKeywordArgs(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	for _, field := range node.Fields {
		if !IsPythonName(field.Key) {
			decoder.Errorf(field.Pos, "`%s` is not a valid Python argument name", field.Key)
		} else if IsImportPathArgument(field) {
			decoder.Decode(field.Value, new(Callbacks))
		}
	}
}

// IsImportPathArgument reports whether field is a callable or callback argument whose
// value is a string, or a list of strings and objects. The strings must then be import paths.
func IsImportPathArgument(field yamlnode.Field) bool {
	isCallableList := field.Value.Kind == yamlnode.List &&
		!slices.ContainsFunc(field.Value.Items, func(item *yamlnode.Node) bool { return item.Kind != yamlnode.String && !isPythonObject(item) })
	hasCallableKey := strings.HasSuffix(field.Key, "_callable") || strings.HasSuffix(field.Key, "_callback")
	return hasCallableKey && (field.Value.Kind == yamlnode.String || isCallableList)
}

// secretLocatorPattern matches keys such as TOKEN_FILE and secret_id, whose value is the location of a secret.
var secretLocatorPattern = regexp.MustCompile(`(?i)(file|path|dir|[_-]id|name|arn)$`)

// isLiteralCredential reports whether field is a literal secret under a key that Airflow masks.
func isLiteralCredential(field yamlnode.Field) bool {
	text := field.Value.Text.String()
	switch {
	case !field.Value.IsScalar() || field.Value.Kind == yamlnode.Bool || text == "" || field.Value.Text.IsSecret():
		return false
	case field.Value.Kind == yamlnode.Number:
		return strings.Contains(strings.ToLower(field.Key), "passw") // other numbers, such as max_tokens, are counts
	case strings.Contains(strings.ToLower(field.Key), "prox"):
		return strings.Contains(text, "@") && !strings.Contains(text, "{{")
	}
	return secret.IsSensitiveName(field.Key) && !secretLocatorPattern.MatchString(field.Key) && !strings.Contains(text, "{{")
}
