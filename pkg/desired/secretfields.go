package desired

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// CheckSecretFields returns an error for each secret in root that is probably not the value that its author
// intended. No plan shows a secret, so such a value would silently overwrite the stored secret. secretNodes is the
// Decoder.SecretNodes of root.
func CheckSecretFields(root *yamlnode.Node, secretNodes map[*yamlnode.Node]bool) yamlnode.Errors {
	checker := secretFieldChecker{secretNodes: secretNodes}
	checker.checkChildren(root, false)
	if variables := root.Get("variables"); variables != nil {
		checker.checkUnmaskedVariables(variables)
	}
	return checker.errs
}

type secretFieldChecker struct {
	secretNodes map[*yamlnode.Node]bool
	keyPath     []string
	errs        yamlnode.Errors
}

// checkUnmaskedVariables checks the variables whose key, such as db_pass, names a secret although Airflow does not mask it.
func (c *secretFieldChecker) checkUnmaskedVariables(variables *yamlnode.Node) {
	for _, field := range variables.Fields {
		if !secret.HasSecretSuffix(field.Key) {
			continue
		}
		if value := expandVariableShortForm(field.Value).Get("value"); value != nil && !c.secretNodes[value] {
			c.keyPath = []string{"variables", field.Key}
			c.checkNode(value, true)
		}
	}
}

func (c *secretFieldChecker) checkChildren(node *yamlnode.Node, isSecret bool) {
	for _, item := range node.Items {
		c.checkNode(item, isSecret)
	}
	hasUserDefinedKeys := len(node.Fields) > 0 && c.hasUserDefinedKeys()
	for _, field := range node.Fields {
		c.keyPath = append(c.keyPath, field.Key)
		c.checkNode(field.Value, isSecret || c.secretNodes[field.Value] || hasUserDefinedKeys && secret.IsSecretName(field.Key))
		c.keyPath = c.keyPath[:len(c.keyPath)-1]
	}
}

// hasUserDefinedKeys reports whether a key's name makes its value a secret in the map at keyPath. It returns false
// inside a DAG, whose files contain no secrets and whose {{ }} Airflow resolves.
func (c *secretFieldChecker) hasUserDefinedKeys() bool {
	if len(c.keyPath) < 2 {
		return false
	}
	if c.keyPath[0] == "jobs" {
		return slices.ContainsFunc(c.keyPath[2:], func(key string) bool { return key == "vars" || isFreeFormSpecKey(key) })
	}
	return c.keyPath[0] == "variables" || c.keyPath[0] == "connections" || c.keyPath[0] == "programs"
}

func (c *secretFieldChecker) checkNode(node *yamlnode.Node, isSecret bool) {
	switch {
	case !isSecret && node.Kind == yamlnode.String && node.Style != yamlnode.StyleLiteral && c.hasUserDefinedKeys():
		c.checkJSONText(node, getLiteralText(node.Text))
	case !isSecret || node.Kind == yamlnode.Map || node.Kind == yamlnode.List:
		c.checkChildren(node, isSecret)
	case node.Style == yamlnode.StyleUnusedAnchor:
		c.addError(node, "YAML reads the first word as an anchor and drops it; quote a string that starts with &")
	case node.Kind == yamlnode.Null:
		c.checkNull(node)
	case node.Kind == yamlnode.String && node.Style != yamlnode.StyleLiteral:
		c.checkString(node, node)
	}
}

// checkNull accepts an explicit null inside JSON, and a map of secrets without entries.
func (c *secretFieldChecker) checkNull(node *yamlnode.Node) {
	key := c.keyPath[len(c.keyPath)-1]
	isCredentialField := c.secretNodes[node] && secret.IsSensitiveName(key)
	if isCredentialField || node.Style == yamlnode.StyleEmpty && key != "headers" {
		c.addError(node, "YAML reads no value here; quote a string that starts with # or &, or is null or ~, or else remove the key")
	}
}

// checkString checks value, which is node itself or a part of the JSON that node contains.
func (c *secretFieldChecker) checkString(node, value *yamlnode.Node) {
	text := getLiteralText(value.Text)
	if placeholder := findPlaceholder(text); placeholder != "" && !c.isResolvedByNomad(placeholder) {
		c.addError(node, "the secret is a placeholder that damper does not resolve, so that text would replace the real secret; "+
			"write ${env:NAME} or ${file:PATH}, or put !!str before the value if the text is intended")
	} else {
		c.checkJSONText(node, text)
	}
}

// checkJSONText checks the values of the secret keys in text, if text is JSON that has keys.
func (c *secretFieldChecker) checkJSONText(node *yamlnode.Node, text string) {
	if !strings.Contains(text, "{") {
		return
	}
	if tree, isJSON := yamlnode.ParseJSON(secret.Plain(text)); isJSON {
		c.checkEmbeddedJSON(node, tree, false)
	}
}

func (c *secretFieldChecker) checkEmbeddedJSON(node, tree *yamlnode.Node, isSecret bool) {
	if isSecret && tree.Kind == yamlnode.String {
		c.checkString(node, tree)
	}
	for _, item := range tree.Items {
		c.checkEmbeddedJSON(node, item, isSecret)
	}
	for _, field := range tree.Fields {
		c.checkEmbeddedJSON(node, field.Value, isSecret || secret.IsSecretName(field.Key))
	}
}

// isResolvedByNomad reports whether placeholder is in a job, and Nomad replaces it when a task starts.
func (c *secretFieldChecker) isResolvedByNomad(placeholder string) bool {
	if c.keyPath[0] != "jobs" {
		return false
	}
	return nomadVariablePattern.MatchString(placeholder) || slices.Index(c.keyPath, "spec") == 2 && nomadInterpolationPattern.MatchString(placeholder)
}

func (c *secretFieldChecker) addError(node *yamlnode.Node, message string) {
	// The keys inside a secret map are part of the secret.
	const maxKeyCount = 3
	c.errs.Add(node.Pos, "%s: %s", strings.Join(c.keyPath[:min(len(c.keyPath), maxKeyCount)], "."), message)
}
