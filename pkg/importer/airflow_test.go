package importer_test

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/importer/internal/importertest"
)

var poolCases = []importertest.Case{
	{
		Name: "export",
		Input: `{"default_pool": {"description": "Default pool", "include_deferred": false, "slots": 128},
			"etl": {"description": "Nightly", "include_deferred": true, "slots": -1}, "old": {"description": null, "slots": 0}}`,
		Expected: `pools: {default_pool: 128, etl: {slots: -1, description: Nightly, include_deferred: true}, old: 0}`,
	},
	{Name: "airflowctl", Input: `[{"name": "etl", "slots": 4, "description": null, "open_slots": 4}, {}]`, Expected: `pools: {etl: 4}`},
	{Name: "paginated response", Input: `{"pools": [{"name": "a", "slots": 1}], "total_entries": 2}`, Expected: `pools: {a: 1}`, ExpectedWarnings: []string{"1 of 2 pools"}},
	{Name: "unknown key", Input: `{"a": {"slots": 1, "descripton": "x"}}`, Expected: `pools: {a: 1}`, ExpectedWarnings: []string{"did you mean `description`?"}},
	{Name: "mistyped required key", Input: `{"a": {"slot": 1}}`, ExpectedError: "in:1:8: unknown key `slot`; did you mean `slots`?"},
	{Name: "duplicate name", Input: "[{name: a, slots: 1},\n {name: a, slots: 2}]", ExpectedError: "the first is at in:1:9"},
	{Name: "empty list", Input: "[]", Expected: "{}", ExpectedWarnings: []string{"contains no objects"}},
	{Name: "empty file", Input: "\n", ExpectedError: "the file is empty"},
}

var variableCases = []importertest.Case{
	{
		Name:             "values keep their type and literal",
		Input:            `{"text": "1.10", "number": 1.10, "none": null, "empty": "", "list": ["a"], "path": "a\/b\\ud83d", "emoji": "\ud83d\ude80` + "\u0085" + `"}`,
		Expected:         `variables: {text: "1.10", number: 1.10, none: "null", empty: "", list: [a], path: 'a/b\ud83d', emoji: "🚀\N"}`,
		ExpectedWarnings: []string{"the server has `text` in quotes", "compare `number` with the server", "check `empty` and each later string", "would store only its item"},
	},
	{Name: "references are escaped", Input: `{"a": "${env:SET}"}`, Expected: `variables: {a: "$${env:SET}"}`, ExpectedWarnings: []string{"without its quotes"}},
	{
		Name:             "objects are wrapped in the long form",
		Input:            `{"a": {"file": "/etc/passwd"}, "b": {"value": 1}, "c": {"value": 1, "description": "d", "unit": "s"}}`,
		Expected:         `variables: {a: {value: {file: /etc/passwd}}, b: {value: {value: 1}}, c: {value: {value: 1, description: d, unit: s}}}`,
		ExpectedWarnings: []string{"`b` is imported as the whole object", "`c` is imported as the whole object"},
	},
	{
		Name:             "with description",
		Input:            `{"a": {"description": "d", "value": 0}, "b": {"description": "d", "value": ""}}`,
		Expected:         `variables: {a: {value: 0, description: d}, b: {value: "", description: d}}`,
		ExpectedWarnings: []string{"in Airflow 3's format", "check `b`"},
	},
	{
		Name:             "export with a number that overflowed",
		Input:            `{"commit": Infinity, "emoji": "\ud83d\ude80"}`,
		Expected:         `variables: {commit: Infinity, emoji: 🚀}`,
		ExpectedWarnings: []string{"check `commit`", "in:1:12: the unquoted value"},
	},
	{Name: "listing", Input: `[{"key": "a", "value": "", "description": null, "is_encrypted": true}]`, Expected: `variables: {a: ""}`},
	{Name: "listing without values", Input: `[{"key": "a"}]`, ExpectedError: "`value` is required"},
	{Name: "env", Input: "# shared\nA=b=c\n\nB=\n", Expected: `variables: {A: b=c, B: ""}`, ExpectedWarnings: []string{"in:4: `B` is empty"}},
	{
		Name:             "dotenv syntax",
		Input:            "export A=a\nB=\"x y\" # note\nC=c \n",
		Expected:         `variables: {A: a, B: '"x y" # note', C: "c "}`,
		ExpectedWarnings: []string{"in:1: the name is `A`", "in:2: `B` keeps its quotes", "in:3: `C` keeps"},
	},
	{Name: "YAML 1.1 types", Input: "a: 010\nb: '010'\nc: 10", Expected: `variables: {a: "010", b: "010", c: 10}`, ExpectedWarnings: []string{"in:1:4: the unquoted value"}},
	{
		Name:             "masked values and internal records",
		Input:            `{"api_key": "***", "db": {"password": "***"}, "damper.hold": "x", "stars": "***"}`,
		Expected:         `variables: {stars: "***"}`,
		ExpectedWarnings: []string{"`api_key`", "`db`", "`damper.hold`", "check `stars`"},
	},
}

var connectionCases = []importertest.Case{
	{
		Name: "export",
		Input: `{"db": {"conn_type": "postgres", "description": null, "login": "u", "password": "s3cr3t", "host": "h", "port": 5432, "schema": "",
			"extra": "{\"sslMode\": \"require\", \"apiKey\": \"s3cr3t\"}"}}`,
		Expected: `connections: {db: {type: postgres, host: h, port: 5432, login: u, password: "${env:CONNECTION_DB_PASSWORD}",
			extra: {sslMode: require, apiKey: "${env:CONNECTION_DB_EXTRA_API_KEY}"}}}`,
	},
	{
		Name:     "env",
		Input:    "a=postgres://u:s3cr3t@h/s\nb=fs://?path=%2Ftmp\nc={\"conn_type\": \"http\", \"host\": \"h\"}\nd=aws://?__extra__=%7B%22token%22%3A+%22s3cr3t%22%7D\n",
		Expected: `connections: {a: {uri: "${env:CONNECTION_A_URI}"}, b: {uri: "fs://?path=%2Ftmp"}, c: {type: http, host: h}, d: {uri: "${env:CONNECTION_D_URI}"}}`,
	},
	{
		Name:             "masked by the API",
		Input:            `[{"connection_id": "a", "conn_type": "http", "password": "***", "extra": "{\"token\": \"***\", \"b\": 1}"}]`,
		Expected:         `connections: {a: {type: http}}`,
		ExpectedWarnings: []string{"`password` is not imported", "`extra` is not imported"},
	},
	{Name: "conflicting extras", Input: `{a: {conn_type: fs, extra: "{}", extra_dejson: {b: s3cr3t}}}`, ExpectedError: "`extra_dejson` conflicts with"},
	{Name: "ID differs from key", Input: `{a: {conn_id: b, conn_type: fs}}`, ExpectedError: "differs from its key `a`"},
	{Name: "no type", Input: `{a: {host: h}}`, ExpectedError: "`conn_type` is required"},
	{Name: "invalid JSON", Input: `a={"password": "s3cr3t"`, ExpectedError: "in:1: expected a URI or a JSON object"},
}

func TestAirflowPools(t *testing.T)     { importertest.RunCases(t, "airflow-pools", poolCases) }
func TestAirflowVariables(t *testing.T) { importertest.RunCases(t, "airflow-variables", variableCases) }
func TestAirflowConnections(t *testing.T) {
	importertest.RunCases(t, "airflow-connections", connectionCases)
}

func FuzzAirflowPools(f *testing.F) { importertest.FuzzFormat(f, "airflow-pools", poolCases) }
func FuzzAirflowVariables(f *testing.F) {
	importertest.FuzzFormat(f, "airflow-variables", variableCases)
}
func FuzzAirflowConnections(f *testing.F) {
	importertest.FuzzFormat(f, "airflow-connections", connectionCases)
}
