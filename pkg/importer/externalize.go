package importer

import (
	"slices"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/importer/internal/secretscan"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Reference is an environment variable that replaces a literal secret.
type Reference struct {
	Name string
	Pos  yamlnode.Pos // the position of the secret in the source file
}

// ExternalizeSecrets returns a tree that is safe to print: each literal secret
// is replaced by an ${env:} reference that is named after its key path.
func ExternalizeSecrets(tree *yamlnode.Node) (*yamlnode.Node, []Reference) {
	var references []Reference
	countByBaseName := map[string]int{}
	replacements := map[*yamlnode.Node]*yamlnode.Node{} // a node that is used twice gets one variable
	tree = nodes.MapScalars(tree, nil, func(path []string, scalar *yamlnode.Node) *yamlnode.Node {
		if _, ok := scalar.Text.Template(); ok && !hasRandomToken(path, scalar) {
			return scalar
		}
		if replacements[scalar] != nil {
			return replacements[scalar]
		}
		words := slices.DeleteFunc(slices.Clone(path), func(key string) bool { return key == "value" })
		words[0] = strings.TrimSuffix(words[0], "s")
		baseName := secret.FormatEnvName(strings.Join(slices.Compact(words), "_"))
		countByBaseName[baseName]++
		name := baseName
		if count := countByBaseName[baseName]; count > 1 {
			// A base name never contains two consecutive underscores, so this name cannot collide with a base name.
			name += "__" + strconv.Itoa(count)
		}
		references = append(references, Reference{Name: name, Pos: scalar.Pos})
		replacements[scalar] = nodes.ReplaceText(scalar, secret.FromReference("${env:"+name+"}", ""))
		return replacements[scalar]
	})
	return tree, references
}

// hasRandomToken reports whether scalar is a stored value of a variable or a connection, and appears to be generated.
// Under other keys, such text is more often a commit or an image digest than a credential.
func hasRandomToken(path []string, scalar *yamlnode.Node) bool {
	const settingIndex = 2 // after the section and the object's name
	isStoredValue := len(path) >= settingIndex && (path[0] == "variables" || path[0] == "connections") &&
		(len(path) == settingIndex || !slices.Contains([]string{"description", "file", "type"}, path[settingIndex]))
	return isStoredValue && scalar.Kind == yamlnode.String && !scalar.Text.IsSecret() && secret.ContainsRandomToken(scalar.Text.Reveal())
}

// MarkSecrets returns node, the value of key, with each part that is unsafe to commit marked as secret.
func MarkSecrets(key string, node *yamlnode.Node) *yamlnode.Node {
	return secretscan.MarkJSONSecrets(key, node)
}
