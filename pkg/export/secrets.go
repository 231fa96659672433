package export

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/importer"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// newSecretNode returns a node that importer.ExternalizeSecrets replaces by a reference.
func newSecretNode() *yamlnode.Node {
	return &yamlnode.Node{Kind: yamlnode.String, Text: secret.New(secret.Redacted)}
}

// setStoredText sets key unless value is empty.
func (e *entry) setStoredText(key string, value secret.Text) {
	if !value.IsZero() {
		e.setField(key, markSecrets(key, newStringNode(value.Reveal())))
	}
}

// markSecrets returns node, the live value of key, with likely credentials and masked text marked as secret. A key
// cannot be a reference, so a secret key makes the whole value secret.
func markSecrets(key string, node *yamlnode.Node) *yamlnode.Node {
	if hasSecretKey(node) {
		return newSecretNode()
	}
	return markMaskedText(importer.MarkSecrets(key, node))
}

func hasSecretKey(node *yamlnode.Node) bool {
	return slices.ContainsFunc(node.Items, hasSecretKey) || slices.ContainsFunc(node.Fields, func(field yamlnode.Field) bool {
		return secret.IsLikelyCredential("", field.Key) || hasSecretKey(field.Value)
	})
}

// markMaskedText excludes a mask from the export, because an apply would store the mask instead of the real value.
func markMaskedText(node *yamlnode.Node) *yamlnode.Node {
	if strings.Contains(node.Text.Reveal(), airflow.Mask) {
		return newSecretNode()
	}
	return node.Rewrite(func(_ string, child *yamlnode.Node) *yamlnode.Node { return markMaskedText(child) })
}
