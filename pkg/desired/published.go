package desired

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// publishedWorkload is the stored format of a published workload.
type publishedWorkload struct {
	ID          string           `yaml:"id"`
	Namespace   string           `yaml:"namespace"`
	Spec        *yamlnode.Node   `yaml:"spec"`
	JSON        *yamlnode.Node   `yaml:"json"` // a spec from a JSON file, which is decoded with fewer conversions than Spec
	HCL         string           `yaml:"hcl"`
	Vars        *yamlnode.Node   `yaml:"vars"`
	Allocations map[string]Count `yaml:"allocations"`
	Lifecycle   Lifecycle        `yaml:"lifecycle"`
	Params      Params           `yaml:"params"`
	// OptionalParams names the parameters that a parameterized job implies and does not require.
	OptionalParams []string `yaml:"optional_params"`

	Program    *Program   `yaml:"program"`
	Host       *Host      `yaml:"host"`
	Supervisor Supervisor `yaml:"supervisor"`
}

// EncodeDefinition returns the workload as a self-contained document in which ${env:} and
// ${file:} are unresolved. It returns an error if the workload contains a literal secret.
func (w *Workload) EncodeDefinition() (*yamlnode.Node, error) {
	var literalSecretKeys []string
	document := restoreReferences(w.encodeResolved(), "", &literalSecretKeys)
	if len(literalSecretKeys) > 0 {
		return nil, fmt.Errorf("a literal secret cannot be published; set %s with ${env:NAME} or ${file:PATH}", strings.Join(literalSecretKeys, ", "))
	}
	return document, nil
}

// encodeResolved returns the workload's document with its references resolved.
func (w *Workload) encodeResolved() *yamlnode.Node {
	if w.Job != nil {
		return encodeJob(w.Job)
	}
	return encodeProgram(w.Program, w.Supervisor)
}

func encodeJob(job *Job) *yamlnode.Node {
	specKey := "spec"
	if job.Definition.Source != "" {
		specKey = "json"
	}
	declaredParams, optionalParams := job.Params.encodeNodes()
	return newMapNode(map[string]*yamlnode.Node{
		"id":              newStringNode(job.ID),
		"namespace":       newStringNode(job.Namespace),
		specKey:           job.Definition.Tree,
		"hcl":             newStringNode(job.Definition.HCL),
		"vars":            job.Definition.Vars,
		"allocations":     job.node.Get("allocations"),
		"lifecycle":       job.node.Get("lifecycle"),
		"params":          declaredParams,
		"optional_params": optionalParams,
	})
}

func encodeProgram(program *Program, supervisor Supervisor) *yamlnode.Node {
	fields := map[string]*yamlnode.Node{
		"program": program.node.Without(func(key string) bool { return key == "host" || key == "drift" }),
		"supervisor": newMapNode(map[string]*yamlnode.Node{
			"command": newStringNode(supervisor.Command),
			"folder":  newStringNode(supervisor.Directory),
		}),
	}
	if host := program.ResolvedHost; host != nil {
		fields["host"] = newMapNode(map[string]*yamlnode.Node{
			"address":     newStringNode(host.Address),
			"ssh_port":    newStringNode(strconv.Itoa(host.SSHPort)),
			"username":    newStringNode(host.Username),
			"password":    newTextNode(host.Password),
			"key_file":    newStringNode(host.KeyFile.DeclaredPath),
			"known_hosts": newStringNode(host.KnownHosts.DeclaredPath),
		})
	}
	return newMapNode(fields)
}

func newStringNode(text string) *yamlnode.Node { return newTextNode(secret.Plain(text)) }

// newTextNode returns a string node, or nil if text is empty.
func newTextNode(text secret.Text) *yamlnode.Node {
	if text.IsZero() {
		return nil
	}
	return &yamlnode.Node{Kind: yamlnode.String, Text: text}
}

// newMapNode returns a map node of the non-nil values, sorted by key, or nil if all values are nil.
func newMapNode(values map[string]*yamlnode.Node) *yamlnode.Node {
	node := &yamlnode.Node{Kind: yamlnode.Map}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if values[key] != nil {
			node.Fields = append(node.Fields, yamlnode.Field{Key: key, Value: values[key]})
		}
	}
	if len(node.Fields) == 0 {
		return nil
	}
	return node
}

// restoreReferences returns node with each secret replaced by its reference, and
// other reference syntax escaped. The keys of secrets without a reference are appended to literalSecretKeys.
func restoreReferences(node *yamlnode.Node, key string, literalSecretKeys *[]string) *yamlnode.Node {
	text, hasTemplate := node.Text.Template()
	if node.Kind == yamlnode.Bool { // a boolean such as USE_PROXY is flagged as secret only because of its key
		text = node.Text.Reveal()
	} else if !hasTemplate && !node.Text.IsZero() {
		*literalSecretKeys = append(*literalSecretKeys, "`"+key+"`")
	}
	restoredNode := &yamlnode.Node{Kind: node.Kind, Text: secret.Plain(text)}
	for _, item := range node.Items {
		restoredNode.Items = append(restoredNode.Items, restoreReferences(item, key, literalSecretKeys))
	}
	for _, field := range node.Fields {
		escapedKey, _ := secret.Plain(field.Key).Template()
		restoredNode.Fields = append(restoredNode.Fields, yamlnode.Field{Key: escapedKey, Value: restoreReferences(field.Value, field.Key, literalSecretKeys)})
	}
	return restoredNode
}

// ReadWorkload decodes the JSON document of a published workload. It resolves references with sources and the local filesystem.
func ReadWorkload(id resource.ID, document string, sources reference.Sources) (*Workload, error) {
	node, ok := yamlnode.ParseJSON(secret.Plain(document))
	if !ok {
		return nil, errors.New("the published definition is not JSON")
	}
	decoder := &yamlnode.Decoder{}
	resolver := reference.NewResolver(decoder, fileset.NewReader(), sources)
	resolver.Prefetch(reference.ListInNode(node))
	var storedWorkload publishedWorkload
	decoder.Decode(resolver.ResolveNode(node), &storedWorkload)
	if len(decoder.Errors) > 0 {
		return nil, errors.New(decoder.Errors[0].Message)
	}
	workload := &Workload{Warnings: decoder.Warnings, ID: id, Lifecycle: storedWorkload.Lifecycle, Supervisor: storedWorkload.Supervisor}
	spec := &jobspec.Spec{Tree: cmp.Or(storedWorkload.Spec, storedWorkload.JSON), HCL: storedWorkload.HCL, Vars: storedWorkload.Vars}
	switch {
	case id.Kind == resource.KindProgram && storedWorkload.Program != nil:
		workload.Program = storedWorkload.Program
		workload.Program.Name = id.Name
		workload.Program.ResolvedHost = storedWorkload.Host
		workload.Lifecycle = storedWorkload.Program.Lifecycle
		workload.Params = storedWorkload.Program.Params
	case id.Kind == resource.KindJob && storedWorkload.ID != "" && (spec.Tree != nil || spec.HCL != ""):
		if storedWorkload.JSON != nil {
			spec.Source = storedWorkload.JSON.JSON().String()
		}
		workload.Params = storedWorkload.Params.withImplicitParams(nil, storedWorkload.OptionalParams)
		workload.Job = &Job{ID: storedWorkload.ID, Namespace: storedWorkload.Namespace, Definition: spec, Allocations: storedWorkload.Allocations}
	default:
		return nil, fmt.Errorf("the published definition contains no %s", id.Kind)
	}
	return workload, nil
}
