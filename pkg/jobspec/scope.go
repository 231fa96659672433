package jobspec

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const staticExpressionHint = "must use only literals, locals and variables that are not secret"

// evaluateString evaluates expr as a string. It returns false if expr depends on anything outside the scope.
func (f *hclFile) evaluateString(expr hcl.Expression) (string, bool) {
	value, err := convert.Convert(f.evaluateExpression(expr), cty.String)
	if err != nil || value.IsNull() || !value.IsKnown() {
		return "", false
	}
	return value.AsString(), true
}

// maxLocalSize limits exponential growth of locals that refer to each other. No path or name is this long.
const maxLocalSize = 64 << 10

// evaluateExpression evaluates the locals that expr refers to, then expr. It returns an
// unknown value if evaluation fails.
func (f *hclFile) evaluateExpression(expr hcl.Expression) cty.Value {
	locals := map[string]cty.Value{}
	for _, name := range listReferencedLocals(expr) {
		locals[name] = f.evaluateLocal(name)
	}
	scope := f.scope.NewChild()
	scope.Variables = map[string]cty.Value{"local": cty.ObjectVal(locals)}
	value, diagnostics := expr.Value(scope)
	if diagnostics.HasErrors() {
		return cty.DynamicVal
	}
	return value
}

func listReferencedLocals(expr hcl.Expression) (names []string) {
	for _, reference := range expr.Variables() {
		if len(reference) > 1 && reference.RootName() == "local" {
			if step, ok := reference[1].(hcl.TraverseAttr); ok {
				names = append(names, step.Name)
			}
		}
	}
	return names
}

func (f *hclFile) evaluateLocal(name string) cty.Value {
	if value, ok := f.localValues[name]; ok {
		return value
	}
	f.localValues[name] = cty.DynamicVal // a cyclic reference evaluates to unknown
	if expr, ok := f.locals[name]; ok {
		if value := f.evaluateExpression(expr); len(value.GoString()) <= maxLocalSize {
			f.localValues[name] = value
		}
	}
	return f.localValues[name]
}

// newScope returns an evaluation context with the variables that are not secret
// and the string functions that paths and names commonly use.
func (f *hclFile) newScope(vars *yamlnode.Node) *hcl.EvalContext {
	values := map[string]cty.Value{}
	for name, declared := range f.variables {
		expr := declared.defaultExpr
		if vars.Has(name) {
			supplied := vars.Get(name)
			if supplied.JSON().IsSecret() {
				continue
			}
			expr, _ = hclsyntax.ParseExpression([]byte(formatExpression(supplied, secret.Text.String)), "", hcl.InitialPos) // formatExpression returns valid HCL
		}
		if expr != nil {
			values[name], _ = expr.Value(nil) // unknown on failure; an expression that uses the variable reports the error
		}
	}
	return &hcl.EvalContext{
		Variables: map[string]cty.Value{"var": cty.ObjectVal(values)},
		Functions: map[string]function.Function{
			"format": stdlib.FormatFunc, "join": stdlib.JoinFunc, "lookup": stdlib.LookupFunc, "lower": stdlib.LowerFunc,
			"replace": stdlib.ReplaceFunc, "trimspace": stdlib.TrimSpaceFunc, "upper": stdlib.UpperFunc,
		},
	}
}
