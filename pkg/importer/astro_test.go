package importer_test

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/importer/internal/importertest"
)

var astroCases = []importertest.Case{
	{
		Name: "with the template's blank rows",
		Input: `
airflow:
  connections:
    - {conn_id: db, conn_type: postgres, conn_host: h, conn_port: 0, conn_password: 1234, conn_uri: "", conn_extra: {k: v}}
    - {conn_id: cache, conn_type: null, conn_uri: "redis://h", conn_extra: ""}
    - {conn_id: both, conn_type: http, conn_uri: "http://u:s3cr3t@h"}
    - {conn_id: null, conn_type: null, conn_extra: {example_extra_field: example-value}}
  pools:
    - {pool_name: etl, pool_slot: 4, pool_description: Nightly}
    - {pool_name: none, pool_slot: 0}
    - {pool_name: null, pool_slot: null, pool_description: null}
  variables:
    - {variable_name: version, variable_value: 1.10}
    - {variable_name: unset, variable_value: ""}
    -
`,
		Expected: `
pools: {etl: {slots: 4, description: Nightly}}
variables: {version: 1.10}
connections:
  db: {type: postgres, host: h, password: "${env:CONNECTION_DB_PASSWORD}", extra: {k: v}}
  cache: {uri: "redis://h"}
  both: {type: http}`,
		ExpectedWarnings: []string{"`conn_uri` is not", "`conn_id` is empty", "0 slots", "`unset`"},
	},
	{
		Name:     "airflow-helper",
		Input:    `airflow: {pools: [{name: a, slots: 0}], variables: [{key: a, value: "", description: d}], connections: [{connection_id: a, conn_type: fs}]}`,
		Expected: `{pools: {a: 0}, variables: {a: {value: "", description: d}}, connections: {a: {type: fs}}}`,
	},
	{Name: "missing airflow key", Input: `pools: {a: 1}`, ExpectedError: "`airflow` is required"},
	{Name: "map instead of list", Input: `airflow: {pools: {a: 1}}`, ExpectedError: "in:1:18: expected a list, found a map"},
}

func TestAstro(t *testing.T) { importertest.RunCases(t, "astro", astroCases) }
func FuzzAstro(f *testing.F) { importertest.FuzzFormat(f, "astro", astroCases) }
