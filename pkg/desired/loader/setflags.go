package loader

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// parseSetFlag converts the flag --set a.b=c to the overlay {a: {b: c}}.
func parseSetFlag(root *yamlnode.Node, flag string, errs *yamlnode.Errors) *yamlnode.Node {
	path, text, ok := strings.Cut(flag, "=")
	if !ok || path == "" {
		errs.Add(yamlnode.Pos{File: "--set"}, "expected a path and a value, such as values.image_tag=1.43")
		return &yamlnode.Node{Kind: yamlnode.Map}
	}
	pos := yamlnode.Pos{File: "--set " + path}
	keys := splitKeyPath(root, path)
	section := root.Get(keys[0])
	if desired.IsObjectSection(keys[0]) && len(keys) > 1 && section.Get(keys[1]) == nil {
		// Otherwise a typo would declare a new object and leave the intended object unchanged.
		errs.Add(pos, "the configuration declares no `%s` in `%s`%s", keys[1], keys[0], textutil.FormatSuggestion(keys[1], section.Keys()))
		return &yamlnode.Node{Kind: yamlnode.Map}
	}
	overlay := yamlnode.NewScalar(pos, text)
	if text == "" {
		overlay.Kind = yamlnode.String
	}
	for _, key := range slices.Backward(keys) {
		overlay = overlay.Wrap(key)
	}
	return overlay
}

// splitKeyPath splits path at its dots, except for the dots inside a key that exists in node.
func splitKeyPath(node *yamlnode.Node, path string) []string {
	key, _, _ := strings.Cut(path, ".")
	for _, candidate := range node.Keys() {
		if len(candidate) > len(key) && (path == candidate || strings.HasPrefix(path, candidate+".")) {
			key = candidate
		}
	}
	if key == path {
		return []string{key}
	}
	return append([]string{key}, splitKeyPath(node.Get(key), path[len(key)+1:])...)
}

// checkSetValues records an error for each --set values.NAME whose value is neither declared nor referenced.
func (t *Tree) checkSetValues(decoder *yamlnode.Decoder, resolver *reference.Resolver, environment *yamlnode.Node, setFlags []string) {
	values := t.root.Get("values")
	for _, flag := range setFlags {
		path, _, _ := strings.Cut(flag, "=")
		keys := splitKeyPath(t.root, path)
		if len(keys) < 2 || keys[0] != "values" {
			continue
		}
		name := keys[1]
		isDeclared := values.Get(name) != nil || environment.Get("values").Get(name) != nil
		if !isDeclared && !resolver.IsValueReferenced(name) {
			decoder.Errorf(yamlnode.Pos{File: "--set " + path}, "the configuration neither declares nor references the value `%s`%s",
				name, textutil.FormatSuggestion(name, values.Keys()))
		}
	}
}
