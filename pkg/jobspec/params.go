package jobspec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"uuid"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/damper-ctl/damper/pkg/params"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// ParamReference is one use of ${params.NAME}. Name is "" if the reference is malformed, or is part of a map key.
type ParamReference struct {
	Name string
	Pos  yamlnode.Pos
}

// ListParamReferences returns the references in the inline or JSON spec, the HCL text and its variables.
func (s *Spec) ListParamReferences() []ParamReference {
	references := slices.Concat(ListNodeParamReferences(s.Tree), ListNodeParamReferences(s.Vars))
	for _, traversal := range listParamTraversals(s.HCL) {
		start := traversal.sourceRange.Start
		references = append(references, ParamReference{Name: traversal.name, Pos: yamlnode.Pos{File: s.path, Line: start.Line, Col: start.Column}})
	}
	return references
}

// ListNodeParamReferences returns the references in node, which may be nil. It ignores the content of ${env:} and ${file:}.
func ListNodeParamReferences(node *yamlnode.Node) (references []ParamReference) {
	if node == nil {
		return nil
	}
	for _, name := range params.ListReferences(formatForDigest(node.Text)) {
		references = append(references, ParamReference{Name: name, Pos: node.Pos})
	}
	for _, item := range node.Items {
		references = append(references, ListNodeParamReferences(item)...)
	}
	for _, field := range node.Fields {
		if len(params.ListReferences(field.Key)) > 0 {
			references = append(references, ParamReference{Pos: field.Pos})
		}
		references = append(references, ListNodeParamReferences(field.Value)...)
	}
	return references
}

// annotateParamError adds to err, an error of BuildJob, the values of the parameters at the positions that it reports.
func (s *Spec) annotateParamError(err error, values map[string]string) error {
	var descriptions []string
	for _, reference := range s.ListParamReferences() {
		// Nomad reports HCL positions as FILE:LINE,COLUMN. Replacing a reference changes only the columns.
		isHCLMatch := reference.Pos.File == s.path && strings.Contains(err.Error(), fmt.Sprintf("%s:%d,", s.path, reference.Pos.Line))
		description := fmt.Sprintf("parameter `%s` is %.80q", reference.Name, values[reference.Name])
		if (isHCLMatch || strings.Contains(err.Error(), reference.Pos.String()+":")) && !slices.Contains(descriptions, description) {
			descriptions = append(descriptions, description)
		}
	}
	if len(descriptions) == 0 {
		return err
	}
	return s.Redact(fmt.Errorf("%s: %w", strings.Join(descriptions, ", "), err))
}

// paramTraversal is the expression params.NAME in HCL text.
type paramTraversal struct {
	name        string
	sourceRange hcl.Range
}

// parseValidatedHCL parses text, which Load has validated.
func parseValidatedHCL(text string) *hclsyntax.Body {
	file, _ := hclsyntax.ParseConfig([]byte(text), "", hcl.InitialPos)
	return file.Body.(*hclsyntax.Body)
}

func listParamTraversals(text string) (traversals []paramTraversal) {
	for _, attribute := range listNodes[*hclsyntax.Attribute](parseValidatedHCL(text)) {
		for _, variable := range attribute.Expr.Variables() {
			if variable.RootName() != "params" || len(variable) < 2 {
				continue
			}
			step, _ := variable[1].(hcl.TraverseAttr) // an index has no name, so it is reported as malformed
			traversals = append(traversals, paramTraversal{name: step.Name, sourceRange: variable[:2].SourceRange()})
		}
	}
	slices.SortFunc(traversals, func(a, b paramTraversal) int { return cmp.Compare(a.sourceRange.Start.Byte, b.sourceRange.Start.Byte) })
	return traversals
}

// replaceExpressions returns text with each range replaced by a string literal.
func replaceExpressions(text string, literalsByRange map[hcl.Range]string) string {
	ranges := slices.SortedFunc(maps.Keys(literalsByRange), func(a, b hcl.Range) int { return cmp.Compare(a.Start.Byte, b.Start.Byte) })
	var output strings.Builder
	offset := 0
	for _, sourceRange := range ranges {
		output.WriteString(text[offset:sourceRange.Start.Byte] + "(" + quoteHCLString(literalsByRange[sourceRange]) + ")")
		offset = sourceRange.End.Byte
	}
	return output.String() + text[offset:]
}

// withParams returns a copy of the spec with values in place of its references. The values are text
// for YAML and HCL; BuildRunJob protects them from what reads the job afterwards.
func (s *Spec) withParams(values map[string]string) *Spec {
	literalsByRange := map[hcl.Range]string{}
	for _, traversal := range listParamTraversals(s.HCL) {
		literalsByRange[traversal.sourceRange] = values[traversal.name]
	}
	spec := *s
	spec.HCL = replaceExpressions(s.HCL, literalsByRange)
	spec.Tree = replaceNodeParams(s.Tree, values)
	spec.Vars = replaceNodeParams(s.Vars, values)
	return &spec
}

func replaceNodeParams(node *yamlnode.Node, values map[string]string) *yamlnode.Node {
	switch {
	case node == nil:
		return nil
	case node.Kind != yamlnode.String:
		return node.Rewrite(func(_ string, child *yamlnode.Node) *yamlnode.Node { return replaceNodeParams(child, values) })
	}
	replacedNode := *node
	replacedNode.Text = secret.Derive(params.Join(params.Split(node.Text.Reveal(), values)), node.Text)
	return &replacedNode
}

// withFixedUUIDs returns a copy of the spec with a result in place of each call of uuidv4(), so that all builds of the copy are equal.
func (s *Spec) withFixedUUIDs() *Spec {
	literalsByRange := map[hcl.Range]string{}
	for _, call := range listNodes[*hclsyntax.FunctionCallExpr](parseValidatedHCL(s.HCL)) {
		if call.Name == "uuidv4" && len(call.Args) == 0 {
			literalsByRange[call.Range()] = uuid.NewV4().String()
		}
	}
	spec := *s
	spec.HCL = replaceExpressions(s.HCL, literalsByRange)
	return &spec
}
