// Package secretscan applies the classifier of package secret to the nodes of imported files.
package secretscan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

var (
	// EnvReferencePattern matches, in the result of secret.Text.Template, an escaped reference
	// prefix or an ${env:} reference. Its capture group is the variable name.
	EnvReferencePattern = regexp.MustCompile(`\$\$\{(?:env:|file:|vault:|sops:|values\.)|\$\{env:(\w+)\}`)
	// nonSecretSuffixPattern matches names such as TOKEN_FILE and rotate_token_command, whose values are not secrets.
	nonSecretSuffixPattern = regexp.MustCompile(`(FILE|PATH|DIR|_ID|NAME|ARN|_COMMAND|_SCHEDULE|_CWD|ZONE)$`)
)

// MarkSecrets returns node, the value of key, with its passwords, tokens and keys marked as secret.
func MarkSecrets(key string, node *yamlnode.Node) *yamlnode.Node {
	return nodes.MapScalars(node, []string{key}, func(path []string, scalar *yamlnode.Node) *yamlnode.Node {
		if !IsSecret(path, scalar) {
			return scalar
		}
		// Derive keeps the text unresolved if one of its references is unresolved.
		return nodes.ReplaceText(scalar, secret.Derive(scalar.Text.Reveal(), scalar.Text.AsSecret()))
	})
}

// MarkJSONSecrets is MarkSecrets for a value that is stored as JSON. A reference resolves to a
// string and would change the type of a secret number, so in that case the whole value becomes one secret.
func MarkJSONSecrets(key string, node *yamlnode.Node) *yamlnode.Node {
	if !node.IsScalar() && nodes.HasMatchingScalar(key, node, isSecretNumber) {
		return nodes.ReplaceText(node, node.JSON().AsSecret())
	}
	return MarkSecrets(key, markNameValuePairs(node))
}

// markNameValuePairs marks the value in each {name: DB_PASSWORD, value: text}, the form of an environment variable in Kubernetes and ECS.
func markNameValuePairs(node *yamlnode.Node) *yamlnode.Node {
	isName := func(field yamlnode.Field) bool {
		return slices.Contains([]string{"name", "key"}, strings.ToLower(field.Key)) && field.Value.Kind == yamlnode.String
	}
	nameIndex := slices.IndexFunc(node.Fields, isName)
	return node.Rewrite(func(key string, child *yamlnode.Node) *yamlnode.Node {
		if nameIndex >= 0 && strings.EqualFold(key, "value") && child.Kind == yamlnode.String {
			return MarkSecrets(nodes.GetText(node.Fields[nameIndex].Value), child)
		}
		return markNameValuePairs(child)
	})
}

func isSecretNumber(key string, scalar *yamlnode.Node) bool {
	return scalar.Kind == yamlnode.Number && secret.HasSecretSuffix(key)
}

// IsSecret reports whether scalar contains a literal secret. path lists the keys that lead to scalar.
func IsSecret(path []string, scalar *yamlnode.Node) bool {
	key := path[len(path)-1]
	switch {
	case scalar.Kind == yamlnode.Bool && key != "password" || scalar.Text.IsZero():
		return false
	case scalar.Text.IsSecret():
		// The text between the references may contain a literal secret.
		template, _ := scalar.Text.Template()
		return secret.ContainsCredential(template) || secret.HasSecretSuffix(key) && EnvReferencePattern.ReplaceAllString(template, "") != ""
	case scalar.Kind == yamlnode.Number:
		return secret.HasSecretSuffix(key)
	}
	isNestedSecret := func(key string, nestedNode *yamlnode.Node) bool { return IsSecret([]string{key}, nestedNode) }
	if object, ok := nodes.ParseEmbeddedJSON(scalar); ok && nodes.HasMatchingScalar(key, object, isNestedSecret) {
		return true
	}
	return slices.ContainsFunc(path, secret.IsSecretName) || secret.ContainsCredential(nodes.GetText(scalar))
}

// IsTaskSecret reports whether scalar, a task argument named key, contains a secret that a DAG file must not contain.
func IsTaskSecret(key string, scalar *yamlnode.Node) bool {
	return scalar.Text.IsSecret() || IsCredential(key, scalar) || len(secret.FindSpans(nodes.GetText(scalar))) > 0
}

// IsCredential reports whether key indicates that the whole of scalar is a secret.
func IsCredential(key string, scalar *yamlnode.Node) bool {
	text := nodes.GetText(scalar)
	name := secret.FormatEnvName(key)
	if scalar.Kind == yamlnode.Bool || text == "" || strings.Contains(text, "{{") || strings.Contains(name, "PROX") {
		return false
	}
	return secret.HasSecretSuffix(name) || scalar.Kind == yamlnode.String && secret.IsSensitiveName(name) && !nonSecretSuffixPattern.MatchString(name)
}
