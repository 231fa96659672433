package jobspec

import (
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"
)

// The values of a `parameterized` block's payload.
const (
	payloadRequired  = "required"
	payloadForbidden = "forbidden"
)

// ListDispatchParams returns the parameters that the job's `parameterized` block implies: its meta keys, and PayloadParam.
func (o Outline) ListDispatchParams() (requiredNames, optionalNames []string) {
	if o.Dispatch == nil {
		return nil, nil
	}
	requiredNames = append(requiredNames, o.Dispatch.MetaRequired...)
	optionalNames = append(optionalNames, o.Dispatch.MetaOptional...)
	switch o.Dispatch.Payload {
	case payloadRequired:
		requiredNames = append(requiredNames, PayloadParam)
	case payloadForbidden:
	default:
		optionalNames = append(optionalNames, PayloadParam)
	}
	return requiredNames, optionalNames
}

// evaluateDispatchConfig omits an attribute that only Nomad can evaluate; `params` must then declare its keys.
func (f *hclFile) evaluateDispatchConfig(block *hclsyntax.Block) *api.ParameterizedJobConfig {
	config := &api.ParameterizedJobConfig{}
	for name, target := range map[string]*[]string{"meta_required": &config.MetaRequired, "meta_optional": &config.MetaOptional} {
		if attribute := block.Body.Attributes[name]; attribute != nil {
			list, err := convert.Convert(f.evaluateExpression(attribute.Expr), cty.List(cty.String))
			if err != nil || gocty.FromCtyValue(list, target) != nil {
				*target = nil
			}
		}
	}
	if attribute := block.Body.Attributes["payload"]; attribute != nil {
		config.Payload, _ = f.evaluateString(attribute.Expr)
	}
	return config
}
