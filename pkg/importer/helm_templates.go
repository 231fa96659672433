package importer

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// placeholderPattern matches the syntax of Python's string.Template.
var placeholderPattern = regexp.MustCompile(`\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})`)

// helmTemplates maps the name of each chart template to the reference that replaces it.
type helmTemplates map[string]secret.Text

// readHelmTemplates converts each declared template to a reference to the environment variable
// of the same name. If originByEnvName has that name with another origin, the name gets prefix.
func readHelmTemplates(converter *convert.Converter, declarations *yamlnode.Node, prefix string, originByEnvName map[string]string) helmTemplates {
	templates := helmTemplates{}
	for _, field := range converter.ListFields(declarations) {
		record := converter.NewRecord(field.Value)
		origin := fmt.Sprintf("key `%s` of the %s `%s`",
			nodes.GetText(record.ReadRequired("key")), nodes.GetText(record.ReadRequired("kind")), nodes.GetText(record.ReadRequired("name")))
		envName := field.Key
		if existingOrigin, ok := originByEnvName[envName]; ok && existingOrigin != origin {
			envName = prefix + envName
		}
		originByEnvName[envName] = origin
		templates[field.Key] = secret.FromReference("${env:"+envName+"}", converter.Options.Getenv(envName))
		if templates[field.Key].IsUnresolved() {
			converter.Warnings.Add(field.Pos, "the template is now the environment variable %s; set it from %s", envName, origin)
		}
	}
	return templates
}

// expandPlaceholders replaces the placeholders in a string node, and leaves unknown placeholders unchanged.
func (t helmTemplates) expandPlaceholders(node *yamlnode.Node) *yamlnode.Node {
	if len(t) == 0 || node.Kind != yamlnode.String {
		return node
	}
	text := nodes.GetText(node)
	var parts []secret.Text
	var literal strings.Builder
	offset := 0
	for _, match := range placeholderPattern.FindAllStringIndex(text, -1) {
		placeholder := text[match[0]:match[1]]
		literal.WriteString(text[offset:match[0]])
		offset = match[1]
		if value, ok := t[strings.Trim(placeholder, "${}")]; ok {
			parts = append(parts, secret.Plain(literal.String()), value)
			literal.Reset()
		} else {
			literal.WriteString(strings.Replace(placeholder, "$$", "$", 1))
		}
	}
	return nodes.ReplaceText(node, secret.Concat(append(parts, secret.Plain(literal.String()+text[offset:]))...))
}
