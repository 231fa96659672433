package desired

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Limits on parameters. Values become environment variables, and Linux limits each variable to 128 KiB.
const (
	maxParamCount      = 64
	maxParamValueBytes = 16 << 10
)

// Params declares the parameters of an on-demand workload: each name with its default, or with null if it is required.
type Params map[string]Param

// Param is the declaration of one parameter.
type Param struct {
	defaultValue *string
	// isOptional is true for a `meta_optional` key of a parameterized job, whose default is the job's own meta value.
	isOptional bool
}

// DecodeNode decodes a default value, or null.
func (p *Param) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	switch {
	case node.Kind == yamlnode.Null:
	case !node.IsScalar():
		decoder.Errorf(node.Pos, "expected a default value, or null for a required parameter; found %s", node.Kind)
	case node.Text.IsSecret():
		decoder.Errorf(node.Pos, "a parameter appears in logs, so its default cannot be a secret")
	default:
		p.defaultValue = new(node.Text.Reveal())
		if err := checkParamValue(*p.defaultValue); err != nil {
			decoder.Errorf(node.Pos, "%v", err)
		}
	}
}

// validateParamNames checks the keys of node, the value of `params`, which may be nil.
func validateParamNames(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if node == nil {
		return
	}
	if len(node.Fields) > maxParamCount {
		decoder.Errorf(node.Pos, "params: found %d parameters; the limit is %d", len(node.Fields), maxParamCount)
		return
	}
	namesByUpperCase := map[string]string{}
	for _, field := range node.Fields {
		// Nomad also exports each meta key in upper case.
		similarName := namesByUpperCase[strings.ToUpper(field.Key)]
		switch {
		case !envNamePattern.MatchString(field.Key):
			decoder.Errorf(field.Pos, "params: `%s` is not a valid parameter name; use letters, digits and _", field.Key)
		case similarName != "":
			decoder.Errorf(field.Pos, "params: `%s` and `%s` differ only in case", similarName, field.Key)
		}
		namesByUpperCase[strings.ToUpper(field.Key)] = field.Key
	}
}

func checkParamValue(value string) error {
	switch {
	case len(value) > maxParamValueBytes:
		return fmt.Errorf("the value has %d bytes; the limit is %d KiB", len(value), maxParamValueBytes>>10)
	case !utf8.ValidString(value) || strings.Contains(value, "\x00"):
		return fmt.Errorf("the value %q is not UTF-8 text without NUL characters", value)
	}
	return nil
}

// withImplicitParams returns p with a parameter for each of the names that p does not declare.
func (p Params) withImplicitParams(requiredNames, optionalNames []string) Params {
	merged := Params{}
	for _, name := range optionalNames {
		merged[name] = Param{isOptional: true}
	}
	for _, name := range requiredNames {
		merged[name] = Param{}
	}
	maps.Copy(merged, p)
	return merged
}

// encodeNodes returns the declaration of the parameters and, separately, the names of the optional ones. Either may be nil.
func (p Params) encodeNodes() (declaration, optionalNames *yamlnode.Node) {
	nodesByName := map[string]*yamlnode.Node{}
	for _, name := range slices.Sorted(maps.Keys(p)) {
		switch param := p[name]; {
		case param.isOptional:
			optionalNames = cmp.Or(optionalNames, &yamlnode.Node{Kind: yamlnode.List})
			optionalNames.Items = append(optionalNames.Items, newStringNode(name))
		case param.defaultValue == nil:
			nodesByName[name] = &yamlnode.Node{Kind: yamlnode.Null}
		default:
			nodesByName[name] = &yamlnode.Node{Kind: yamlnode.String, Text: secret.Plain(*param.defaultValue)}
		}
	}
	return newMapNode(nodesByName), optionalNames
}

// validateParamReferences checks that each ${params.NAME} of the workload names one of its parameters.
func (w *Workload) validateParamReferences(decoder *yamlnode.Decoder) {
	var references []jobspec.ParamReference
	if w.Job != nil {
		references = w.Job.Definition.ListParamReferences()
	} else {
		references = jobspec.ListNodeParamReferences(w.Program.node.Without(func(key string) bool { return key == "params" }))
	}
	for _, reference := range references {
		if reference.Name == "" {
			decoder.Errorf(reference.Pos, "%s: expected ${params.NAME} in a value, not in a key; $${params. is the literal text", w.ID)
		} else if err := w.Params.CheckName(reference.Name); err != nil {
			decoder.Errorf(reference.Pos, "%s: %v", w.ID, err)
		}
	}
}

// CheckName returns an error if name is not a declared parameter.
func (p Params) CheckName(name string) error {
	if _, isDeclared := p[name]; isDeclared {
		return nil
	}
	if len(p) == 0 {
		return fmt.Errorf("unknown parameter `%s`: the workload declares no `params`", name)
	}
	return fmt.Errorf("unknown parameter `%s`%s", name, textutil.FormatSuggestion(name, slices.Sorted(maps.Keys(p))))
}

// CheckRequired returns an error if givenNames lacks a parameter that has no default.
func (p Params) CheckRequired(givenNames []string) error {
	var missingNames []string
	for _, name := range slices.Sorted(maps.Keys(p)) {
		if p[name].defaultValue == nil && !p[name].isOptional && !slices.Contains(givenNames, name) {
			missingNames = append(missingNames, "`"+name+"`")
		}
	}
	switch len(missingNames) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("the required parameter %s has no value", missingNames[0])
	}
	return fmt.Errorf("the required parameters %s have no value", strings.Join(missingNames, ", "))
}

// ResolveValues validates givenValues, and returns them together with the defaults of the other parameters.
func (p Params) ResolveValues(givenValues map[string]string) (map[string]string, error) {
	givenNames := slices.Sorted(maps.Keys(givenValues))
	for _, name := range givenNames {
		if err := p.CheckName(name); err != nil {
			return nil, err
		}
		if err := checkParamValue(givenValues[name]); err != nil {
			return nil, fmt.Errorf("parameter `%s`: %w", name, err)
		}
	}
	if err := p.CheckRequired(givenNames); err != nil {
		return nil, err
	}
	values := map[string]string{}
	for name, param := range p {
		if param.defaultValue != nil {
			values[name] = *param.defaultValue
		}
	}
	maps.Copy(values, givenValues)
	return values, nil
}

// FindParams returns the parameters of the job or program with id, or nil if it has none or is not declared.
func (s *State) FindParams(id resource.ID) Params {
	if workload, err := s.FindWorkload(id); err == nil {
		return workload.Params
	}
	return nil
}

// ListEnvReferences returns the NAME of each ${env:NAME} that `damper run` resolves for the workload with id.
func (s *State) ListEnvReferences(id resource.ID) []string {
	workload, err := s.FindWorkload(id)
	if err != nil || workload.Job != nil && workload.Job.Definition == nil {
		return nil
	}
	var names []string
	for _, text := range workload.encodeResolved().Texts() {
		for _, reference := range text.References() {
			if name, isEnv := strings.CutPrefix(reference, "${env:"); isEnv {
				names = append(names, strings.TrimSuffix(name, "}"))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
