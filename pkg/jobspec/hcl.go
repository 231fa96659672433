package jobspec

import (
	"cmp"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"
	"github.com/zclconf/go-cty/cty"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Limits on an HCL file. The parser recurses once for each nesting level.
const (
	maxHCLSize  = 1 << 20
	maxHCLDepth = yamlnode.MaxDepth
)

// hclFile is an HCL jobspec, evaluated only as far as Load needs.
type hclFile struct {
	nodeDecoder *yamlnode.Decoder
	files       *fileset.Reader
	path        string
	readPaths   []string // the arguments of filesystem functions

	variables map[string]hclVariable
	locals    map[string]hcl.Expression
	jobs      []*hclsyntax.Block

	scope       *hcl.EvalContext
	localValues map[string]cty.Value // the values of locals, by name
}

type hclVariable struct {
	sourceRange hcl.Range
	defaultExpr hcl.Expression // nil if the variable has no default
}

func (s *Spec) loadHCL(nodeDecoder *yamlnode.Decoder, files *fileset.Reader, path string) {
	file := &hclFile{nodeDecoder: nodeDecoder, files: files, path: path, variables: map[string]hclVariable{}, locals: map[string]hcl.Expression{}}
	body := file.parseBody([]byte(s.Source))
	if body == nil {
		return
	}
	file.collectDeclarations(body)
	if len(file.jobs) != 1 {
		nodeDecoder.Errors.Add(yamlnode.Pos{File: path}, "expected one job block, found %d", len(file.jobs))
		return
	}
	file.checkVars(s.Vars)
	file.scope = file.newScope(s.Vars)
	file.localValues = map[string]cty.Value{}
	s.Outline = file.buildOutline(file.jobs[0])
	s.fileEnvKeys = file.listFileEnvKeys(file.jobs[0].Body)
	s.HCL = file.resolveFileCalls(body, s.Source)
	s.Files = append(s.Files, file.readPaths...)
	s.randomCallErrors = file.listRandomCallErrors(body)
}

func (f *hclFile) listRandomCallErrors(body *hclsyntax.Body) (errs yamlnode.Errors) {
	for _, call := range listNodes[*hclsyntax.FunctionCallExpr](body) {
		if call.Name == "uuidv4" || call.Name == "bcrypt" {
			errs.Add(f.getPos(call.NameRange), "%s() is not deterministic, so the job would never be in sync; pass the value in `vars`, or set `on_demand`", call.Name)
		}
	}
	return errs
}

func (f *hclFile) getPos(sourceRange hcl.Range) yamlnode.Pos {
	return yamlnode.Pos{File: f.path, Line: sourceRange.Start.Line, Col: sourceRange.Start.Column}
}

func (f *hclFile) errorf(sourceRange hcl.Range, format string, args ...any) {
	f.nodeDecoder.Errors.Add(f.getPos(sourceRange), format, args...)
}

func (f *hclFile) parseBody(text []byte) *hclsyntax.Body {
	if len(text) > maxHCLSize {
		f.errorf(hcl.Range{}, "jobspec is %d bytes; the limit is 1 MiB", len(text))
		return nil
	}
	tokens, _ := hclsyntax.LexConfig(text, f.path, hcl.InitialPos) // ParseConfig reports the same diagnostics
	depth := 0
	for _, token := range tokens {
		depth = max(0, depth+depthDeltaByToken[token.Type])
		if depth > maxHCLDepth {
			f.errorf(token.Range, "values are nested more than %d levels deep", maxHCLDepth)
			return nil
		}
	}
	file, diagnostics := hclsyntax.ParseConfig(text, f.path, hcl.InitialPos)
	for _, diagnostic := range diagnostics {
		f.errorf(*cmp.Or(diagnostic.Subject, &hcl.Range{}), "invalid HCL: %s: %s", diagnostic.Summary, diagnostic.Detail)
	}
	if diagnostics.HasErrors() {
		return nil
	}
	body, _ := file.Body.(*hclsyntax.Body)
	return body
}

var depthDeltaByToken = map[hclsyntax.TokenType]int{
	hclsyntax.TokenOBrace: 1, hclsyntax.TokenOBrack: 1, hclsyntax.TokenOParen: 1, hclsyntax.TokenTemplateInterp: 1, hclsyntax.TokenTemplateControl: 1,
	hclsyntax.TokenCBrace: -1, hclsyntax.TokenCBrack: -1, hclsyntax.TokenCParen: -1, hclsyntax.TokenTemplateSeqEnd: -1,
}

func (f *hclFile) collectDeclarations(body *hclsyntax.Body) {
	for _, block := range body.Blocks {
		switch {
		case block.Type == "job" && len(block.Labels) == 1:
			f.jobs = append(f.jobs, block)
		case block.Type == "variable" && len(block.Labels) == 1:
			declared := hclVariable{sourceRange: block.DefRange()}
			if attribute, ok := block.Body.Attributes["default"]; ok {
				declared.defaultExpr = attribute.Expr
			}
			f.variables[block.Labels[0]] = declared
		case block.Type == "variables":
			for name, attribute := range block.Body.Attributes {
				f.variables[name] = hclVariable{sourceRange: attribute.NameRange, defaultExpr: attribute.Expr}
			}
		case block.Type == "locals":
			for name, attribute := range block.Body.Attributes {
				f.locals[name] = attribute.Expr
			}
		}
	}
}

func (f *hclFile) buildOutline(job *hclsyntax.Block) Outline {
	evaluateAttribute := func(name, defaultValue string) (string, bool) {
		if attribute, ok := job.Body.Attributes[name]; ok {
			return f.evaluateString(attribute.Expr)
		}
		return defaultValue, true
	}
	var outline Outline
	outline.ID, _ = evaluateAttribute("id", job.Labels[0])
	outline.Type, _ = evaluateAttribute("type", api.JobTypeService)
	var isKnown bool
	outline.Namespace, isKnown = evaluateAttribute("namespace", "")
	if !isKnown {
		f.errorf(job.Body.Attributes["namespace"].SrcRange, "the namespace %s", staticExpressionHint)
	}
	outline.CountsByGroup = f.listCounts(job.Body, outline.Type)
	hasDynamicBlock := false
	for _, block := range job.Body.Blocks {
		switch block.Type {
		case "group", "task": // Nomad puts a top-level task in a group of the same name
			outline.Groups = append(outline.Groups, block.Labels...)
		case "periodic":
			outline.HasChildJobs = true
			outline.IsPeriodic = true
		case "parameterized":
			outline.HasChildJobs = true
			outline.Dispatch = f.evaluateDispatchConfig(block)
		case "dynamic":
			hasDynamicBlock = true
		}
	}
	if hasDynamicBlock {
		outline.Groups = nil
	}
	return outline
}

// listNodes returns each node of type T in the syntax tree of root, parents first.
func listNodes[T hclsyntax.Node](root hclsyntax.Node) (nodes []T) {
	_ = hclsyntax.VisitAll(root, func(node hclsyntax.Node) hcl.Diagnostics {
		if match, ok := node.(T); ok {
			nodes = append(nodes, match)
		}
		return nil
	})
	return nodes
}
