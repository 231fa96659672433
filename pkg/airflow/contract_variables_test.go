package airflow_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

func newVariables(keys []string, value, description string) []airflow.Variable {
	return mapSlice(keys, func(key string) airflow.Variable {
		return airflow.Variable{Key: key, Value: newPlainText(value), Description: description}
	})
}

func testVariables(t *testing.T, target backend) {
	client := target.newClient(t)
	ctx := t.Context()
	target.runSingleAndBulk(t, "variable", func(t *testing.T, keys []string) {
		assertStored := func(description string, expected []airflow.Variable) {
			t.Helper()
			actual, err := client.ListVariablesWithPrefix(ctx, strings.TrimSuffix(keys[0], "000"))
			requireNoError(t, err)
			assertEqual(t, description, actual, expected)
		}
		requireNoError(t, client.CreateVariables(ctx, newVariables(keys, "one", "first"))...)
		if target.major == 3 { // Airflow 2 overwrites
			for _, err := range client.CreateVariables(ctx, newVariables(keys, "other", "")) {
				assertError(t, err, airflow.ErrExists, "exists")
			}
		}
		assertStored("variables after create", newVariables(keys, "one", "first"))

		requireNoError(t, client.UpdateVariableDescriptions(ctx, newVariables(keys, "unused", "second"))...)
		assertStored("variables after a description update", newVariables(keys, "one", "second"))

		requireNoError(t, client.UpdateVariables(ctx, newVariables(keys, "two", ""))...)
		assertStored("variables after update", newVariables(keys, "two", ""))

		requireNoError(t, client.DeleteVariables(ctx, keys)...)
		requireNoError(t, client.DeleteVariables(ctx, keys)...)
		for _, err := range client.UpdateVariables(ctx, newVariables(keys, "three", "")) {
			assertError(t, err, airflow.ErrNotFound, "not found")
		}
		assertStored("variables after delete", nil)
	})
}

type valueCase struct{ name, storedValue, airflow3ReadValue string }

// listMaskingCases returns the values that the releases of Airflow 3 mask differently.
func listMaskingCases(profile airflowtest.Profile) []valueCase {
	newCase := func(name, storedValue string, isMasked bool) valueCase {
		if isMasked {
			return valueCase{name, storedValue, strings.ReplaceAll(storedValue, "inner", airflow.Mask)}
		}
		return valueCase{name, storedValue, storedValue}
	}
	below := valueCase{"below", `{"secret":{"a":"s2","n":1}}`, `{"secret": {"a": "***", "n": "***"}}`}
	if profile.VariableMaskDepth > 1 {
		below.airflow3ReadValue = `{"secret": {"a": "***", "n": 1}}`
	}
	return []valueCase{
		below,
		newCase("nested", `{"in": {"secret": "inner"}}`, profile.VariableMaskDepth > 1),
		newCase("deep", strings.Repeat(`{"in": `, 7)+`{"secret": "inner"}`+strings.Repeat("}", 7), profile.MasksMapsAtAnyDepth),
		newCase("token_map", `{"at": "inner", "n": 1, "list": ["inner"]}`, profile.MasksJSONByVariableKey),
		newCase("api-key", "inner", profile.NormalizesSeparators),
	}
}

// Both versions store every value verbatim. Only Airflow 2 also returns it verbatim.
func testVariableValues(t *testing.T, target backend) {
	cases := []valueCase{
		{"empty", "", ""},
		{"text", " two\r\nlines é ", " two\r\nlines é "},
		{"decimal", "1.10", "1.1"},
		{"padded", " 5 ", "5"},
		{"numbers", "[1e3,-0,1e16,0.00001,12345678901234567890]", "[1000.0, 0, 1e+16, 1e-05, 12345678901234567890]"},
		{"object", `{"b":true,"a":"é😀<\n","n":null}`, `{"b": true, "a": "\u00e9\ud83d\ude00<\n", "n": null}`},
		{"password", "hidden", "***"},
		{"password_number", "1234", "1234"},
		{"inside", `{"user":"u","Password":"p1","token":5}`, `{"user": "u", "Password": "***", "token": 5}`},
		{"substring", "a loaded-password b", "a *** b"},
	}
	cases = append(cases, listMaskingCases(target.profile)...)
	client := target.newClient(t)
	ctx := t.Context()
	requireNoError(t, client.CreateConnections(ctx, []airflow.Connection{{ID: "loaded", Type: "http", Password: new(newSecret("loaded-password"))}})...)
	_, err := client.GetConnection(ctx, "loaded")
	requireNoError(t, err)
	var variables []airflow.Variable
	for i, test := range cases {
		variables = append(variables, airflow.Variable{Key: fmt.Sprintf("value%02d%s", i, test.name), Value: newPlainText(test.storedValue)})
	}
	requireNoError(t, client.CreateVariables(ctx, variables)...)
	readVariables, err := client.ListVariablesWithPrefix(ctx, "value")
	requireNoError(t, err)
	for i, test := range cases {
		assertEqual(t, "stored "+test.name, target.getStoredValue(variables[i].Key), test.storedValue)
		variables[i].Value = newPlainText(selectByVersion(target.major, test.storedValue, test.airflow3ReadValue))
	}
	assertEqual(t, "values returned by the API", readVariables, variables)
}

func testVariableKeys(t *testing.T, target backend) {
	client := target.newClient(t)
	ctx := t.Context()
	keys := []string{"a/b c%?#", "..", "trail/", " lead", "a/../b", "%2F+é", strings.Repeat("k", 250), "depth"}
	requireNoError(t, client.CreateVariables(ctx, newVariables(keys, "old", ""))...)
	for _, key := range keys { // individual requests, so that the key is in the URL path
		expected := newVariables([]string{key}, "new", "")
		requireNoError(t, client.UpdateVariables(ctx, expected)...)
		actual, err := client.GetVariable(ctx, key)
		requireNoError(t, err)
		assertEqual(t, "variable", actual, expected[0])
	}

	for _, err := range client.CreateVariables(ctx, newVariables([]string{"", "two\nlines", strings.Repeat("k", 251)}, "v", "")) {
		assertError(t, err, airflow.ErrUnsupported, "Airflow")
	}
	err := client.DeleteVariables(ctx, []string{"/depth"})[0]
	if target.major == 2 {
		assertError(t, err, airflow.ErrUnsupported, "starts with /")
	}
	assertEqual(t, "depth after /depth was deleted", target.getStoredValue("depth"), "new")

	requireNoError(t, client.DeleteVariables(ctx, keys)...)
	remainingVariables, errsByKey := client.GetEach(ctx, keys, client.GetVariable)
	assertEqual(t, "count of remaining variables and read errors", len(remainingVariables)+len(errsByKey), 0)
}

func testManyVariables(t *testing.T, target backend) {
	keys := generateNames("many", 230)
	target.addVariables(append([]string{"manyX", "MANY_"}, keys...))
	actual, err := target.newClient(t).ListVariablesWithPrefix(t.Context(), "many_")
	requireNoError(t, err)
	assertEqual(t, "variables across three pages", actual, newVariables(keys, "v", ""))
}
