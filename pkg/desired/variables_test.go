package desired_test

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

func TestVariableFormsAreStoredAsDeclared(t *testing.T) {
	state := loadertest.Files{"data.json": "\uFEFF{\r\n}\r\n", "a.yaml": `variables:
  version: 1.10
  octal: 010
  norway: no
  empty: ""
  list: [a, 1]
  map: {values: [1], description_of: x}
  nested: {value: {value: 1, n: null}}
  file: {file: data.json}
`}.MustLoadState(t, loader.Selection{})
	for name, expected := range map[string]string{
		"version": "1.10", "octal": "010", "norway": "no", "empty": "", "list": `["a",1]`,
		"map": `{"values":[1],"description_of":"x"}`, "nested": `{"value":1,"n":null}`, "file": "{\n}\n",
	} {
		if actual := state.Variables[name].Stored.Text.String(); actual != expected {
			t.Errorf("variable %s = %q, expected %q", name, actual, expected)
		}
	}
}

func TestAmbiguousVariablesAreRejected(t *testing.T) {
	for _, value := range []string{"{value: 1, unit: ms}", "{Value: 1}", "{vaule: 1, description: x}", "{description: x}"} {
		_, err := loadertest.Files{"a.yaml": "variables: {a: " + value + "}"}.LoadState(t)
		loadertest.AssertErrorContains(t, err, "put it under `value`")
	}
}
