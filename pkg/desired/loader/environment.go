package loader

import (
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Environments returns the names of the declared environments, in the order of declaration.
func (t *Tree) Environments() []string {
	return t.policy.SortEnvironments(t.root.Get("environments").Keys())
}

// findEnvironment returns the overlay of the environment name. An empty name is
// valid only if the configuration declares no environments.
func (t *Tree) findEnvironment(name string) (*yamlnode.Node, error) {
	names := t.Environments()
	switch {
	case name == "" && len(names) == 0:
		return &yamlnode.Node{Kind: yamlnode.Map}, nil
	case name == "":
		return nil, fmt.Errorf("the configuration has environments; select one with --env: %s", strings.Join(names, ", "))
	case len(names) == 0:
		return nil, fmt.Errorf("--env %s: the configuration has no `environments`", name)
	case !slices.Contains(names, name):
		return nil, fmt.Errorf("--env %s: no such environment%s", name, textutil.FormatSuggestion(name, names))
	}
	return t.root.Get("environments").Get(name), nil
}

// validateEnvironment checks the structure of environment and of the `environments` section.
func (t *Tree) validateEnvironment(decoder *yamlnode.Decoder, environment *yamlnode.Node) {
	for _, field := range environment.Fields {
		if field.Key == "include" || field.Key == "environments" {
			decoder.Errorf(field.Pos, "an environment cannot have `%s`", field.Key)
		}
	}
	if !isMapOrNull(environment) {
		decoder.Errorf(environment.Pos, "an environment is a map of sections, not %s", environment.Kind)
	}
	if section := t.root.Get("environments"); section != nil && !isMapOrNull(section) {
		decoder.Errorf(section.Pos, "environments: expected a map of names, found %s", section.Kind)
	}
}
