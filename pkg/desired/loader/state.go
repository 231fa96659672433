package loader

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/policy"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// File is one configuration file: the sections of the desired state, plus values, includes and environments.
type File struct {
	desired.State `yaml:",inline"`
	// Values are parameters for ${values.NAME}.
	Values map[string]*yamlnode.Node `yaml:"values"`
	// Include lists additional files to load.
	Include []Include `yaml:"include"`
	// Environments are overlays, one of which --env selects: maps merge, and null removes a key.
	Environments map[string]*yamlnode.Node `yaml:"environments"`
	// Policy confines the files under each path to their own objects, secrets and budget. An environment may add rules.
	Policy []policy.Rule `yaml:"policy"`
}

// Selection holds the flags that select one state from a Tree.
type Selection struct {
	Env      string
	SetFlags []string // the --set flags, each of the form a.b=c
}

// buildResult is a valid state, and the document from which it was decoded.
type buildResult struct {
	state       *desired.State
	document    *yamlnode.Node
	secretNodes map[*yamlnode.Node]bool // the nodes of document that were decoded as secrets
}

// BuildState returns the validated state for selection. Errors in the configuration are returned as a yamlnode.Errors.
func (t *Tree) BuildState(selection Selection) (*desired.State, error) {
	result, err := t.buildSelection(selection)
	return result.state, err
}

// Compose returns the document that BuildState decodes. Its secrets are flagged, so that encoding redacts them.
func (t *Tree) Compose(selection Selection) (*yamlnode.Node, error) {
	result, err := t.buildSelection(selection)
	if err != nil {
		return nil, err
	}
	return redactSecrets(result.document, result.secretNodes, 1), nil
}

func (t *Tree) buildSelection(selection Selection) (buildResult, error) {
	environment, err := t.findEnvironment(selection.Env)
	if err != nil {
		if len(t.errs) > 0 {
			err = t.addFormatHints(t.errs) // a parse error may be the reason that the environment is missing
		}
		return buildResult{}, err
	}
	decoder := &yamlnode.Decoder{Errors: slices.Clone(t.errs), Warnings: slices.Clone(t.warnings)}
	document := t.composeDocument(decoder, environment, selection.SetFlags)
	var violations yamlnode.Errors
	checker := t.policy.NewChecker(selection.Env, &violations)
	checker.CheckSources(t.root, document.Get("values"))
	checker.CheckComposed(document)
	var stores SecretStores
	if len(decoder.Errors)+len(violations) == 0 {
		stores = t.openSecretStores(document, selection.Env)
	}
	resolver := reference.NewResolver(decoder, t.reader, reference.Sources{Getenv: t.input.Getenv, Stores: stores})
	document = t.resolveDocument(resolver, document)
	t.checkSetValues(decoder, resolver, environment, selection.SetFlags)
	state := t.decodeState(decoder, document)
	if len(decoder.Errors) == 0 {
		checker.CheckState(document, state)
	}
	if err := t.addFormatHints(slices.Concat(decoder.Errors, violations)); err != nil {
		return buildResult{}, err
	}

	if t.input.Repository != nil {
		if err := state.RequireAbsoluteHostPaths(); err != nil {
			return buildResult{}, err
		}
	}

	state.Now = time.Now()
	state.Env = selection.Env
	state.EnvironmentNames = t.Environments()
	state.Warnings = decoder.Warnings.Sorted()
	state.Secrets = slices.Concat(t.importedSecrets, resolver.Secrets())
	state.HasPolicy = checker != nil
	state.SecretStores = stores
	state.SectionCounts = formatSectionCounts(document)
	state.Digest = t.computeDigest(selection)
	state.LegacyDigest = t.computeLegacyDigest(selection)
	state.SourceFiles = t.newFileIndex(findOwnerFile(document), selection.Env)
	return buildResult{state: state, document: document, secretNodes: decoder.SecretNodes}, nil
}

// composeDocument applies environment, and then each of setFlags. The result has its `values`, and no reference is resolved.
func (t *Tree) composeDocument(decoder *yamlnode.Decoder, environment *yamlnode.Node, setFlags []string) *yamlnode.Node {
	t.validateEnvironment(decoder, environment)
	rejectPolicyFlags(decoder, setFlags)

	// The overlays are applied twice, because an object that is declared as
	// ${values.NAME} can be merged only after the final values are known.
	values := t.applyOverlays(environment, setFlags, nil, new(yamlnode.Errors)).Get("values")
	mapValues := reference.IndexValues(values)
	maps.DeleteFunc(mapValues, func(_ string, value *yamlnode.Node) bool { return value.Kind != yamlnode.Map })
	document := t.applyOverlays(environment, setFlags, mapValues, &decoder.Errors)
	document = document.Without(func(key string) bool {
		return slices.Contains([]string{"values", "include", "environments", policy.Key}, key)
	})
	if values != nil {
		document.Fields = append(document.Fields, yamlnode.Field{Key: "values", Pos: values.Pos, Value: values})
	}
	return document
}

// resolveDocument resolves the references of a composed document, and removes its `values`.
func (t *Tree) resolveDocument(resolver *reference.Resolver, document *yamlnode.Node) *yamlnode.Node {
	resolver.SetValues(document.Get("values"))
	document = document.Without(func(key string) bool { return key == "values" })
	return applyDriftDefaults(resolver.ResolveNode(document), t.driftByFile)
}

func (t *Tree) applyOverlays(environment *yamlnode.Node, setFlags []string, mapValues map[string]*yamlnode.Node, errs *yamlnode.Errors) *yamlnode.Node {
	merger := overlayMerger{mapValues: mapValues, errs: errs}
	document := merger.applyOverlay(t.root, &yamlnode.Node{Kind: yamlnode.Map, Fields: environment.Fields}, nil)
	for _, flag := range setFlags {
		document = merger.applyOverlay(document, parseSetFlag(document, flag, errs), nil)
	}
	return document
}

// decodeState decodes and validates document. Each position gets the errors of one step only: an
// unresolved reference or a placeholder would fail again in decoding, with a less useful message.
func (t *Tree) decodeState(decoder *yamlnode.Decoder, document *yamlnode.Node) *desired.State {
	priorErrors := slices.Clip(decoder.Errors)
	var file File
	decoder.Decode(document, &file)
	file.FinalizeSections(decoder, document, t.reader)
	decodeErrors := decoder.Errors[len(priorErrors):]
	decoder.Errors = appendAtNewPositions(priorErrors, desired.CheckSecretFields(document, decoder.SecretNodes))
	decoder.Errors = appendAtNewPositions(decoder.Errors, decodeErrors)
	return &file.State
}

// appendAtNewPositions appends each of newErrors whose position has no error in errs.
func appendAtNewPositions(errs, newErrors yamlnode.Errors) yamlnode.Errors {
	failedPositions := map[yamlnode.Pos]bool{}
	for _, err := range errs {
		failedPositions[err.Pos] = true
	}
	return append(errs, slices.DeleteFunc(newErrors, func(err yamlnode.Error) bool { return failedPositions[err.Pos] })...)
}

func formatSectionCounts(document *yamlnode.Node) []string {
	var counts []string
	for _, section := range document.Fields {
		if desired.IsObjectSection(section.Key) && len(section.Value.Fields) > 0 {
			counts = append(counts, fmt.Sprintf("%s %d", section.Key, len(section.Value.Fields)))
		}
	}
	return counts
}
