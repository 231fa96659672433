package desired

import (
	"slices"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// flagSensitiveValues returns node with every value under a sensitive key, at any depth, flagged as secret.
func flagSensitiveValues(node *yamlnode.Node) *yamlnode.Node {
	return node.Rewrite(func(key string, child *yamlnode.Node) *yamlnode.Node {
		if secret.IsSensitiveName(key) {
			return child.AsSecret()
		}
		return flagSensitiveValues(child)
	})
}

// containsUnmaskedSecret reports whether node contains a secret that is not
// under a sensitive key, and that Airflow therefore does not mask. node may be nil.
func containsUnmaskedSecret(node *yamlnode.Node) bool {
	if node == nil {
		return false
	}
	return node.Text.IsSecret() ||
		slices.ContainsFunc(node.Items, containsUnmaskedSecret) ||
		slices.ContainsFunc(node.Fields, isUnmaskedSecretField)
}

func isUnmaskedSecretField(field yamlnode.Field) bool {
	return !secret.IsSensitiveName(field.Key) && containsUnmaskedSecret(field.Value)
}
