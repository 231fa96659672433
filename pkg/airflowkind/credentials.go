package airflowkind

import (
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// opaqueValue stands for a value that is unknown or structured, so that the classifier decides by the name alone.
const opaqueValue = "opaque"

// Credential is the location of a credential in a document.
type Credential struct {
	Path     []airflow.PathSegment // empty for the whole document
	IsNumber bool
	// IsKnown is false for a resolved reference that only resembles a credential.
	IsKnown bool
}

// FindCredentials returns the credentials in a document that is stored under name, which may be empty.
func FindCredentials(name string, document desired.Document) []Credential {
	if !document.IsStructured() {
		return classifyScalar(name, document.Text, Credential{})
	}
	credentials := findInNode("", document.Tree, nil)
	if secret.IsKnownCredential(name, opaqueValue) || name != "" && document.FullySecret && hasCredentialReference(document.Text, opaqueValue) {
		credentials = append(credentials, Credential{IsKnown: true})
	}
	return credentials
}

// findInNode classifies the items of a list under the list's name.
func findInNode(name string, node *yamlnode.Node, path []airflow.PathSegment) []Credential {
	if node.Kind == yamlnode.String || node.Kind == yamlnode.Number {
		return classifyScalar(name, node.Text, Credential{Path: path, IsNumber: node.Kind == yamlnode.Number})
	}
	var credentials []Credential
	for _, item := range node.Items {
		credentials = append(credentials, findInNode(name, item, append(slices.Clip(path), airflow.PathSegment{IsListItem: true}))...)
	}
	for _, field := range node.Fields {
		credentials = append(credentials, findInNode(field.Key, field.Value, append(slices.Clip(path), airflow.PathSegment{Key: field.Key}))...)
	}
	return credentials
}

func classifyScalar(name string, text secret.Text, location Credential) []Credential {
	value := text.Reveal()
	if text.IsUnresolved() {
		value = opaqueValue
	}
	location.IsKnown = secret.IsKnownCredential(name, value) || hasCredentialReference(text, value)
	if location.IsKnown || len(text.References()) > 0 && secret.IsLikelyCredential(name, value) {
		return []Credential{location}
	}
	return nil
}

// hasCredentialReference reports whether text contains a reference that is named like a credential, such as ${env:VENDOR_TOKEN}.
func hasCredentialReference(text secret.Text, value string) bool {
	return slices.ContainsFunc(text.References(), func(reference string) bool { return secret.IsKnownCredential(reference, value) })
}

// FormatPath returns the credential's path below the field fieldName, such as extra.auth.token.
func (c Credential) FormatPath(fieldName string) string {
	path := fieldName
	for _, segment := range c.Path {
		if segment.IsListItem {
			path += "[]"
		} else {
			path += formatPathSegment(segment.Key)
		}
	}
	return path
}
