package loader

import (
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// minSettingDepth is the depth of an object's settings. Keys at a lower depth
// are section names and object names, which do not make their value a secret.
const minSettingDepth = 3

// redactSecrets returns node with secretNodes and the values of sensitive keys
// flagged as secret. depth is the depth of node's keys, starting at 1.
func redactSecrets(node *yamlnode.Node, secretNodes map[*yamlnode.Node]bool, depth int) *yamlnode.Node {
	return node.Rewrite(func(key string, child *yamlnode.Node) *yamlnode.Node {
		if secretNodes[child] && child.Kind == yamlnode.Map {
			return &yamlnode.Node{Kind: yamlnode.String, Text: secret.New("")} // the map's keys are part of the secret
		}
		if secretNodes[child] || depth >= minSettingDepth && child.Kind != yamlnode.Bool && secret.IsSensitiveName(key) {
			return child.AsSecret()
		}
		return redactSecrets(child, secretNodes, depth+1)
	})
}
