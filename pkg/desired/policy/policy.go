// Package policy confines the configuration files under a path to their own objects, secrets and budget.
//
// It denies by default, in three steps that the loader calls in order. CheckSources accepts only the
// sections in permittedFields. CheckComposed follows overlays and values, so that nothing flows from a
// confined file into an object outside it, and no secret flows into one without permission.
// CheckState checks the resulting objects, however their names and numbers were reached.
package policy

import (
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Key is the top-level key of the policy.
const Key = "policy"

// Rule confines the files under one path. A file must satisfy every rule whose path it is under.
type Rule struct {
	// Path is a file, a directory or a glob such as teams/ml/**, relative to the declaring file, which must lie outside it.
	Path string `yaml:"path"`
	// Allow lists the IDs that the files may declare, as globs such as pool/ml_*. The default is none.
	Allow []resource.ID `yaml:"allow"`
	// Secrets lists the secret references that the files may use, as globs such as env:ML_* or vault:secret/data/ml/*. The default is none.
	Secrets []string `yaml:"secrets"`
	// MaxSlots limits the sum of the highest slot count that each of the files' pools can reach.
	MaxSlots *int `yaml:"max_slots"`
	// MaxAllocations limits the sum of the highest count that each of the files' task groups can reach.
	MaxAllocations *int `yaml:"max_allocations"`

	pos            yamlnode.Pos
	environment    string // "" for every environment
	pathPattern    pathPattern
	secretPatterns []secretPattern
}

// DecodeNode decodes and validates a rule.
func (r *Rule) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	r.pos = node.Pos
	if references := reference.ListInNode(node); len(references) > 0 {
		decoder.Errorf(references[0].Pos, "policy: a rule cannot contain %s, because the policy applies before references are resolved", references[0])
		return
	}
	if !decoder.DecodeFields(node, r) {
		return
	}
	if r.Path == "" || !doublestar.ValidatePattern(r.Path) {
		decoder.Errorf(node.Pos, "policy: `path` is %q, expected a file, a directory or a glob such as teams/ml/**", r.Path)
	}
	for _, id := range r.Allow {
		if resource.IsMalformedGlob(id.Name) {
			decoder.Errorf(node.Get("allow").Pos, "policy: the glob %s in `allow` has an unclosed [ or ends in a backslash", id)
		}
	}
	for _, glob := range r.Secrets {
		if _, isValid := parseSecretPattern(glob); !isValid {
			decoder.Errorf(node.Get("secrets").Pos, "policy: `secrets` has %q, expected env:NAME, file:PATH, vault:PATH or sops:FILE, which may be globs", glob)
		}
	}
	for key, limit := range map[string]*int{"max_slots": r.MaxSlots, "max_allocations": r.MaxAllocations} {
		if limit != nil && *limit < 0 {
			decoder.Errorf(node.Get(key).Pos, "policy: `%s` is %d, but must be at least 0; omit it for no limit", key, *limit)
		}
	}
}

// Source is one loaded file, with the effects that loading it had.
type Source struct {
	Path      string
	Documents []*yamlnode.Node
	// IsMerged is false for a file that an importer read, whose documents are not part of the configuration.
	IsMerged bool
	Includes []Include
	// ImporterInputs are the paths of the other files from which the documents were converted.
	ImporterInputs []string
	// ImporterSecrets are the environment variables that its importer read.
	ImporterSecrets []reference.Reference
}

// Include is a file that the `include` at Pos has loaded.
type Include struct {
	Pos  yamlnode.Pos
	Path string
}

// Policy is the rules of a configuration, and its files. It is immutable.
type Policy struct {
	files   fileset.FileSystem
	rules   []*Rule
	sources []Source
	// environments are declared by the files that no rule of any environment confines.
	environments []string
}

// SortEnvironments returns names in the order in which unconfined files declare them, so that
// a confined file cannot move production before staging. The other names follow. p may be nil.
func (p *Policy) SortEnvironments(names []string) []string {
	if p == nil {
		return names
	}
	var sortedNames []string
	for _, name := range slices.Concat(p.environments, names) {
		if slices.Contains(names, name) && !slices.Contains(sortedNames, name) {
			sortedNames = append(sortedNames, name)
		}
	}
	return sortedNames
}

// Load returns the policy that sources declare, or nil if they declare none. It adds errors and warnings to decoder.
func Load(decoder *yamlnode.Decoder, files fileset.FileSystem, sources []Source) *Policy {
	policy := &Policy{files: files, sources: sources}
	for _, source := range sources {
		sourceDecoder := decoder
		if !source.IsMerged {
			// Its valid rules apply too. Otherwise a confined file could remove the policy by importing its file.
			sourceDecoder = &yamlnode.Decoder{}
		}
		for _, document := range source.Documents {
			policy.addRules(sourceDecoder, document, "")
			for _, environment := range listFields(document.Get("environments")) {
				policy.addRules(sourceDecoder, environment.Value, environment.Key)
			}
		}
	}
	if len(policy.rules) == 0 {
		return nil
	}
	policy.environments = policy.newChecker(policy.rules, nil).listUnconfinedEnvironments()
	return policy
}

func (p *Policy) addRules(decoder *yamlnode.Decoder, document *yamlnode.Node, environment string) {
	node := document.Get(Key)
	if node == nil {
		return
	}
	priorErrorCount := len(decoder.Errors)
	var rules []*Rule
	if node.IsScalar() {
		decoder.Errorf(node.Pos, "policy: expected a list of rules, found %s", node.Kind)
	} else {
		decoder.Decode(node, &rules)
	}
	if len(decoder.Errors) > priorErrorCount {
		return
	}
	for _, rule := range rules {
		rule.environment = environment
		rule.pathPattern = newPathPattern(p.files, rule.pos, rule.Path)
		for _, glob := range rule.Secrets {
			pattern, _ := parseSecretPattern(glob)
			pattern.path = newPathPattern(p.files, rule.pos, pattern.locationGlob)
			rule.secretPatterns = append(rule.secretPatterns, pattern)
		}
		if directory := getStaticPrefix(rule.Path); !pathExists(p.files, yamlnode.ResolveRelative(rule.pos, directory)) {
			decoder.Warnf(rule.pos, "policy: %s does not exist relative to this file, so the rule confines nothing", directory)
		}
		p.rules = append(p.rules, rule)
	}
}

// listFields returns the entries of node, which may be nil.
func listFields(node *yamlnode.Node) []yamlnode.Field {
	if node == nil {
		return nil
	}
	return node.Fields
}
