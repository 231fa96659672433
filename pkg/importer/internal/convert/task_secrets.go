package convert

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/importer/internal/secretscan"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

var jinjaSyntaxPattern = regexp.MustCompile(`\{[{%#]`)

// UsesJinja reports whether any scalar in node contains a Jinja delimiter.
func UsesJinja(node *yamlnode.Node) bool {
	return nodes.HasMatchingScalar("", node, func(_ string, scalar *yamlnode.Node) bool {
		return jinjaSyntaxPattern.MatchString(scalar.Text.Reveal())
	})
}

// ExtractTaskSecrets moves each secret in a task argument to an Airflow variable, and returns the
// argument with Jinja expressions that read those variables. DAG files must not contain secrets.
func (c *Converter) ExtractTaskSecrets(name string, argument *yamlnode.Node) *yamlnode.Node {
	return nodes.MapScalars(argument, []string{name}, func(path []string, scalar *yamlnode.Node) *yamlnode.Node {
		key := path[len(path)-1]
		if i := slices.IndexFunc(path, secret.HasSecretSuffix); i >= 0 {
			key = path[i]
		}
		if !secretscan.IsTaskSecret(key, scalar) {
			return scalar
		}
		template, hasTemplate := scalar.Text.Template()
		if !hasTemplate || secretscan.IsCredential(key, scalar) {
			return nodes.NewString(scalar.Pos, c.declareSecretVariable(key, scalar.Pos, scalar.Text.AsSecret()))
		}
		var result strings.Builder
		offset := 0
		for _, span := range secret.FindSpans(template) {
			result.WriteString(c.extractReferences(scalar.Pos, template[offset:span.Start]))
			parts := c.splitTemplate(template[span.Start:span.End])
			parts[0] = parts[0].AsSecret()
			result.WriteString(c.declareSecretVariable(key, scalar.Pos, secret.Concat(parts...)))
			offset = span.End
		}
		result.WriteString(c.extractReferences(scalar.Pos, template[offset:]))
		return nodes.NewString(scalar.Pos, result.String())
	})
}

// extractReferences replaces each ${env:} reference in template with a Jinja expression that reads a variable.
func (c *Converter) extractReferences(pos yamlnode.Pos, template string) string {
	var result strings.Builder
	for _, part := range c.splitTemplate(template) {
		if part.IsSecret() {
			reference, _ := part.Template()
			result.WriteString(c.declareSecretVariable(strings.TrimPrefix(reference, "${env:"), pos, part))
		} else {
			result.WriteString(part.Reveal())
		}
	}
	return result.String()
}

// splitTemplate splits the result of secret.Text.Template into plain text and references. The first part is plain.
func (c *Converter) splitTemplate(template string) []secret.Text {
	var parts []secret.Text
	offset := 0
	for _, match := range secretscan.EnvReferencePattern.FindAllStringSubmatchIndex(template, -1) {
		part := secret.Plain(template[match[0]+1 : match[1]])
		if match[2] >= 0 {
			part = secret.FromReference(template[match[0]:match[1]], c.Options.Getenv(template[match[2]:match[3]]))
		}
		parts = append(parts, secret.Plain(template[offset:match[0]]), part)
		offset = match[1]
	}
	return append(parts, secret.Plain(template[offset:]))
}

// secretKey identifies a secret, so that equal secrets share one variable.
type secretKey struct{ template, value string }

// declareSecretVariable declares a variable for value unless it is already declared, and returns the Jinja
// expression that reads it.
func (c *Converter) declareSecretVariable(nameHint string, pos yamlnode.Pos, value secret.Text) string {
	template, _ := value.Template()
	key := secretKey{template: template, value: value.Reveal()}
	if c.secretVariables[key] == "" {
		// The secret_ prefix makes Airflow mask the value in task logs.
		name := strings.TrimSuffix("secret_"+strings.ToLower(secret.FormatEnvName(nameHint)), "_")
		if c.IsDeclared("variables", name) {
			name += "__" + strconv.Itoa(len(c.secretVariables)+1)
		}
		c.secretVariables[key] = name
		c.DeclareObject("variables", name, pos, &yamlnode.Node{Kind: yamlnode.String, Pos: pos, Text: value})
		c.Warnings.Add(pos, "secret moved to the Airflow variable `%s`, which the task reads through Jinja: DAG files must not contain secrets", name)
	}
	return "{{ var.value." + c.secretVariables[key] + " }}"
}
