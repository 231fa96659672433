package desired

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// RecordPrefix is the key prefix of the variables that store damper's own records.
const RecordPrefix = "damper."

const maxVariableKeyLength = 250

// Variable is an Airflow variable. Anything other than a map with `value` or `file` is short for its `value`.
type Variable struct {
	Origin `yaml:",inline"`
	// Value is stored verbatim, or as JSON if it is a list or a map.
	Value *yamlnode.Node `yaml:"value"`
	// File is the path of a file that contains the value, relative to the declaring file.
	File string `yaml:"file"`
	// Description is left unchanged if omitted, and cleared by "".
	Description *string `yaml:"description"`
	// Team is the team that the variable belongs to, on Airflow 3.2 and later. It is left unchanged if omitted, and cleared by "".
	Team *Team `yaml:"team"`
	// Secret redacts the value in all of damper's output.
	Secret bool `yaml:"secret"`
	// AllowPlaintext permits writing a credential that Airflow copies unmasked into its audit log.
	AllowPlaintext bool `yaml:"allow_plaintext"`
	// RenamedFrom is the previous key. The variable of that key is deleted, and with `drift: keep` its live value moves here.
	RenamedFrom string `yaml:"renamed_from"`

	// Stored is the desired value in Airflow.
	Stored Document `yaml:"-"`
	// HasSecretFlag is true if Secret was declared, and not only implied by the key.
	HasSecretFlag bool `yaml:"-"`

	filePos yamlnode.Pos
}

var (
	// longFormKeys are the settings whose misspellings are recognised too. `protect` is not one, because `project` is a plausible JSON key.
	longFormKeys        = []string{"value", "file", "description", "secret", "drift"}
	variableSettingKeys = slices.Concat(longFormKeys, []string{"allow_plaintext", "protect", "renamed_from"})
	// variableKeys adds `team`, which is a plausible JSON key, and therefore a setting only beside `value` or `file`.
	variableKeys = slices.Concat(variableSettingKeys, []string{teamKey})
)

const nestUnderValueHint = "to store this map as JSON, put it under `value`"

// DecodeNode decodes the short or the long form of a variable.
func (v *Variable) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	node = expandVariableShortForm(node)
	for _, field := range node.Fields {
		if !slices.Contains(variableKeys, field.Key) {
			decoder.Errorf(field.Pos, "%s (%s)", yamlnode.FormatUnknownKey(field, variableKeys), nestUnderValueHint)
			return
		}
	}
	hasValue := node.Has("value")
	hasFile := node.Has("file")
	switch {
	case !hasValue && !hasFile && len(node.Fields) > 0 && node.Get("value") == nil:
		decoder.Errorf(node.Pos, "`value` or `file` is required; %s", nestUnderValueHint)
	case !hasValue && !hasFile:
		decoder.Errorf(node.Pos, `the variable has no value; write "" for an empty one, and quote a string that starts with # or &`)
	case hasValue && hasFile:
		decoder.Errorf(node.Pos, "set `value` or `file`, not both; %s", nestUnderValueHint)
	default:
		if decoder.DecodeFields(node, v) && hasFile {
			v.filePos = node.Get("file").Pos
		}
	}
}

// SetKey records and validates the variable's key. A sensitive key makes the value secret.
func (v *Variable) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	v.setAirflowName(decoder, field, maxVariableKeyLength)
	if strings.HasPrefix(v.Name, RecordPrefix) {
		decoder.Errorf(field.Pos, "keys that start with %q are reserved for damper's own records; choose another", RecordPrefix)
	}
	v.HasSecretFlag = v.Secret
	v.Secret = v.Secret || secret.IsSensitiveName(v.Name)
	if v.Value != nil {
		v.setStoredValue(decoder, v.Value)
	}
}

func (v *Variable) setStoredValue(decoder *yamlnode.Decoder, value *yamlnode.Node) {
	if !v.Secret {
		v.Stored = decodeDocument(decoder, value)
		return
	}
	v.Stored = decodeDocument(decoder, decoder.MarkSecret(value))
	v.Stored.Text = v.Stored.Text.AsSecret()
	v.Stored.FullySecret = true
}

// expandVariableShortForm wraps node in {value: node} unless it is in the long
// form. A map is in the long form if it has `value` or `file`, or if it has only
// setting keys and misspellings of them, which would otherwise be stored as JSON without an error.
func expandVariableShortForm(node *yamlnode.Node) *yamlnode.Node {
	if node.Get("value") != nil || node.Get("file") != nil {
		return node
	}
	hasSettingKey := false
	for _, field := range node.Fields {
		isSettingKey := slices.Contains(variableSettingKeys, strings.ToLower(field.Key))
		if !isSettingKey && textutil.FindClosestMatch(field.Key, longFormKeys) == "" {
			return node.Wrap("value")
		}
		hasSettingKey = hasSettingKey || isSettingKey
	}
	if hasSettingKey {
		return node
	}
	return node.Wrap("value")
}

// validateVariableRenames checks that each `renamed_from` names a key that nothing else uses.
func (s *State) validateVariableRenames(decoder *yamlnode.Decoder) {
	targetBySource := map[string]string{}
	var renamed []*Variable
	for _, variable := range s.Variables {
		if variable.RenamedFrom != "" {
			renamed = append(renamed, variable)
		}
	}
	slices.SortFunc(renamed, func(a, b *Variable) int { return strings.Compare(a.Name, b.Name) })
	for _, variable := range renamed {
		switch source := variable.RenamedFrom; {
		case s.Variables[source] != nil:
			decoder.Errorf(variable.Pos, "variables.%s: `renamed_from` names %q, which is still declared at %s", variable.Name, source, s.Variables[source].Pos)
		case strings.HasPrefix(source, RecordPrefix):
			decoder.Errorf(variable.Pos, "variables.%s: `renamed_from` names %q, but keys that start with %q are damper's own records", variable.Name, source, RecordPrefix)
		case targetBySource[source] != "":
			decoder.Errorf(variable.Pos, "variables.%s: `renamed_from` names %q, as variables.%s does", variable.Name, source, targetBySource[source])
		default:
			targetBySource[source] = variable.Name
		}
	}
}

// FilePath returns the resolved path of `file`, or "" if it is not set.
func (v *Variable) FilePath() string {
	if v.filePos == (yamlnode.Pos{}) {
		return ""
	}
	return yamlnode.ResolveRelative(v.filePos, v.File)
}

// loadVariableFiles reads the value of each variable that sets `file`.
func (s *State) loadVariableFiles(decoder *yamlnode.Decoder, reader *fileset.Reader) {
	for _, variable := range s.Variables {
		if variable.FilePath() == "" {
			continue
		}
		text, err := reader.ReadText(variable.FilePath())
		switch {
		case err != nil:
			decoder.Errorf(variable.filePos, "variables.%s: %v", variable.Name, err)
		case !utf8.ValidString(text):
			decoder.Errorf(variable.filePos, "variables.%s: %s is not UTF-8 text", variable.Name, variable.File)
		default:
			variable.setStoredValue(decoder, &yamlnode.Node{Kind: yamlnode.String, Pos: variable.filePos, Text: secret.Plain(text)})
		}
	}
}
