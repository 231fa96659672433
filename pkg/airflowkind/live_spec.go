package airflowkind

import (
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// RestoreSecrets returns the live document with the declared value substituted for each value that is declared
// secret or masked by the server. If the result's Spec matches the marker, the remaining live values are the last
// applied ones.
func RestoreSecrets(live secret.Text, declared *desired.Document) desired.Document {
	document := desired.NewDocument(live)
	if declared == nil || declared.FullySecret || !declared.IsStructured() || !document.IsStructured() {
		return document
	}
	tree := restoreSecretNodes(document.Tree, declared.Tree)
	return desired.Document{Text: tree.JSON(), Tree: tree}
}

func restoreSecretNodes(live, declared *yamlnode.Node) *yamlnode.Node {
	if declared == nil {
		return live
	}
	if declared.Text.IsSecret() || isMaskedNode(live, declared) {
		return declared
	}
	declaredByKey := indexByKey(declared)
	remainingItems := declared.Items
	return live.Rewrite(func(key string, child *yamlnode.Node) *yamlnode.Node {
		if live.Kind == yamlnode.Map || len(remainingItems) == 0 {
			return restoreSecretNodes(child, declaredByKey[key])
		}
		declaredItem := remainingItems[0]
		remainingItems = remainingItems[1:]
		return restoreSecretNodes(child, declaredItem)
	})
}
