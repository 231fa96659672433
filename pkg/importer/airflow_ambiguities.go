package importer

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// retypedScalarPattern matches the unquoted scalars that Python and damper parse to a different text or type: the
// booleans, numbers and dates of YAML 1.1, and the constants that Python's json module writes.
var retypedScalarPattern = regexp.MustCompile(`^(?:[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF|True|TRUE|False|FALSE` +
	`|[-+]?(?:0[0-7_]+|0x[\da-fA-F_]+|0b[01_]+|\d+_[\d_]*(?:\.\d*)?|[1-9]\d*(?::[0-5]?\d)+|\d+\.|0\d+\.\d+|\.\d+|\.(?:inf|Inf|INF))|\+\d+(?:\.\d+)?|\.(?:nan|NaN|NAN)` +
	`|\d{4}-\d\d-\d\d(?:[Tt ]\d\d?:\d\d:\d\d.*)?|-?Infinity|NaN)$`)

// warnRetypedScalars warns about each scalar in node that Airflow's own import would not read verbatim.
func warnRetypedScalars(converter *convert.Converter, node *yamlnode.Node) {
	if node.Style == yamlnode.StylePlain && retypedScalarPattern.MatchString(node.Text.Reveal()) {
		converter.Warnings.Add(node.Pos, "the unquoted value is imported as text, but Airflow's own import would convert it to a boolean, a number or a date; "+
			"quote it, or write the converted value")
	}
	for _, child := range nodes.ListChildren(node) {
		warnRetypedScalars(converter, child)
	}
}

// warnReformattedNumber warns about a number that may differ from the stored text, because an export decodes every JSON value.
func warnReformattedNumber(converter *convert.Converter, key string, value *yamlnode.Node) {
	if text := nodes.GetText(value); value.Kind == yamlnode.Number && (strings.ContainsAny(text, ".eE") || text == "-0") {
		converter.Warnings.Add(value.Pos, "compare `%s` with the server: Airflow's export writes 1.10 as 1.1", key)
	}
}

// warnUnwrappedVariable warns if Airflow 3's import would store only a part of the value that its export wrote.
func warnUnwrappedVariable(converter *convert.Converter, key string, value *yamlnode.Node) {
	switch {
	case value.Kind == yamlnode.List && len(value.Items) == 1:
		converter.Warnings.Add(value.Pos, "`%s` is imported as a list, as Airflow 2 does; Airflow 3's own import would store only its item", key)
	case value.Has("value"):
		converter.Warnings.Add(value.Pos, "`%s` is imported as the whole object, as Airflow 2 does; Airflow 3's own import would store only its `value`", key)
	}
}

// warnDecodedStrings warns that a JSON export has the same string for the stored texts hello and "hello".
func warnDecodedStrings(converter *convert.Converter, variables []yamlnode.Field) {
	const explanation = "Airflow's export writes a stored JSON string without its quotes, and neither damper nor Airflow's own import restores them"
	hasWarned := false
	for _, variable := range variables {
		if variable.Value.Kind != yamlnode.String || !converter.IsDeclared("variables", variable.Key) {
			continue
		}
		if json.Valid([]byte(nodes.GetText(variable.Value))) { // without quotes, the export would have decoded the text
			converter.Warnings.Add(variable.Value.Pos, "if this file is an export, the server has `%s` in quotes: %s", variable.Key, explanation)
		} else if !hasWarned {
			hasWarned = true
			converter.Warnings.Add(variable.Value.Pos, "check `%s` and each later string that a DAG reads as JSON: %s", variable.Key, explanation)
		}
	}
}

var (
	uriHostPattern = regexp.MustCompile(`^[\w+.-]+://(?:[\w+.-]+://)?(?:[^/?#]*@)?([^/?#%]*)`)
	// misparsedURIPattern matches a scheme with an underscore, and :// after the host.
	misparsedURIPattern = regexp.MustCompile(`^[\w+.-]*_[\w+.-]*://|^[\w+.-]+://[^/?]*(?:/[^/]|\?).*://`)
	uriConstantPattern  = regexp.MustCompile(`\?.*=(?:NaN|-?Infinity)(?:&|$)`)
)

// warnAmbiguousURI warns if Airflow's own import would store different fields for uri than damper does. uri may be nil.
func warnAmbiguousURI(converter *convert.Converter, uri *yamlnode.Node) {
	text := nodes.GetText(uri)
	host := uriHostPattern.FindStringSubmatch(text)
	switch {
	case misparsedURIPattern.MatchString(text):
		converter.Warnings.Add(uri.Pos, "Airflow's own import would misread this URI, which has _ in its scheme or :// after its host; damper reads it as written")
	case host != nil && host[1] != strings.ToLower(host[1]):
		converter.Warnings.Add(uri.Pos, "the URI's host keeps its capital letters; Airflow's own import would store it in lower case")
	case uriConstantPattern.MatchString(text):
		converter.Warnings.Add(uri.Pos, "NaN or Infinity in the URI's query is imported as text, because JSON has no such number; Airflow 3's own import may store a number")
	}
}
