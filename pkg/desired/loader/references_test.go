package loader_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

func TestReferencesAreResolved(t *testing.T) {
	state := loadertest.Files{"token": "\uFEFFs3cret\r\n", "a.yaml": `
values: {tag: "1.42", n: 3, db: {host: h, pw: "${env:SET}"}}
variables:
  text: v${values.tag}-${values.db.host}
  typed: {n: "${values.n}", db: "${values.db}"}
  ${values.db.host}_key: 1
  through: ${NOMAD_PORT_http} ${attr.kernel.name} ${HOME} $x {{ ds }} $${HOME}
  escaped: $${env:SET}
  once: ${env:REF}
  file: ${file:token}
  unset: a${env:UNSET}
  absent: ${file:absent}
`}.MustLoadState(t, loader.Selection{})
	for name, expected := range map[string]string{
		"text": "v1.42-h", "typed": `{"n":3,"db":{"host":"h","pw":"hunter2"}}`, "h_key": "1", "escaped": "${env:SET}",
		"through": "${NOMAD_PORT_http} ${attr.kernel.name} ${HOME} $x {{ ds }} $${HOME}", "once": "${env:SET}", "file": "s3cret",
	} {
		actual := state.Variables[name].Stored.Text
		expectedSecret := name == "typed" || name == "once" || name == "file"
		if actual.Reveal() != expected || actual.IsSecret() != expectedSecret {
			t.Errorf("variable %s = %q (secret: %t), expected %q (secret: %t)", name, actual.Reveal(), actual.IsSecret(), expected, expectedSecret)
		}
	}
	for _, name := range []string{"unset", "absent"} {
		if !state.Variables[name].Stored.Text.IsUnresolved() {
			t.Errorf("variable %s is resolved, expected it to be unresolved", name)
		}
	}
}

func TestInvalidReferencesAreRejected(t *testing.T) {
	for yaml, expected := range map[string]string{
		"variables: {a: '${env:X'}":                          "expected a name and }",
		"variables: {a: '${env:X:-y}'}":                      "without a default",
		"values: {a: 1, b: '${values.a}'}":                   "cannot refer to another",
		"{values: {a: [1]}, variables: {a: 'x${values.a}'}}": "cannot be part of a string",
		"pools: {a: '${env:SET}'}":                           "displayed unredacted",
		"variables: {'${env:SET}': 1}":                       "a key is never redacted",
		"variables: {a: {file: /etc/hostname}}":              "allow its directory with --root",
		fmt.Sprintf("{values: {a: %s}, variables: {a: [%s]}}", strings.Repeat("x", 1<<20), strings.Repeat("'${values.a}', ", 70)): "more than 64 MiB",
	} {
		_, err := loadertest.Files{"a.yaml": yaml}.LoadState(t)
		loadertest.AssertErrorContains(t, err, expected)
	}
}

func TestMisspelledReferenceCausesWarning(t *testing.T) {
	loadertest.AssertErrorContains(t, loadertest.Files{"a.yaml": "variables: {a: '${ENV:X}'}"}.MustLoadState(t, loader.Selection{}).Warnings, "a.yaml:1:16: malformed reference is left as text")
}
