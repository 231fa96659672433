package importer_test

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/importer/internal/importertest"
)

var helmCases = []importertest.Case{
	{
		Name: "policies",
		Input: `
airflow:
  fernetKey: s3cr3t
  pools:
    - name: etl
      slots: 0
      policies:
        - {name: day, slots: 10, recurrence: "0 6 * * *"}
        - {name: night, slots: 50, recurrence: "0 19 * * *"}
        - {name: weekend, slots: 90, recurrence: "0 6 * * 6"}
workers: {replicas: 2}
`,
		Expected: `
pools:
  etl:
    slots: 10
    during:
      - {from: "0 6 * * 6", until: ["0 6 * * *", "0 19 * * *"], slots: 90}
      - {from: "0 19 * * *", until: "0 6 * * *", slots: 50}`,
		ExpectedWarnings: []string{"managed by the chart: workers", "managed by the chart: airflow.fernetKey"},
	},
	{
		Name: "updates disabled",
		Input: `airflow: {poolsUpdate: false, variablesUpdate: false, variables: [{key: a, value: $$b}],
			pools: [{name: a, slots: 1, policies: [{slots: 2, recurrence: "@daily"}]}]}`,
		Expected:         `{pools: {a: {slots: 1, drift: keep}}, variables: {a: {value: $$b, drift: keep}}}`,
		ExpectedWarnings: []string{"ignores policies"},
	},
	{
		Name: "templates",
		Input: `
airflow:
  variables: [{key: a, value: "$T-${T} $$T $OTHER"}]
  variablesTemplates: {T: {kind: configmap, name: m, key: k}}
  connections:
    - {id: a, type: http, password: "${T}", extra: '{"token": "${SET}"}'}
    - {id: b, type: http, extra: '{"zone": "${SET}", "token": "s3cr3t"}'}
  connectionsTemplates: {T: {kind: secret, name: s, key: k}, SET: {kind: secret, name: s, key: t}}
`,
		Expected: `
variables: {a: "${env:T}-${env:T} $T $OTHER"}
connections:
  a: {type: http, password: "${env:CONNECTIONS_T}", extra: '{"token": "${env:SET}"}'}
  b: {type: http, extra: "${env:CONNECTION_B_EXTRA}"}`,
		ExpectedWarnings: []string{"variable T; set it from key `k` of the configmap `m`", "variable CONNECTIONS_T"},
	},
	{Name: "chart 7", Input: `scheduler: {connections: [{id: a}]}`, ExpectedError: "chart 7"},
}

func TestHelm(t *testing.T) { importertest.RunCases(t, "helm", helmCases) }
func FuzzHelm(f *testing.F) { importertest.FuzzFormat(f, "helm", helmCases) }

func TestHelmValueWithUnsetTemplateIsUnresolved(t *testing.T) {
	result, _ := importertest.Convert("helm", `airflow: {connections: [{id: a, type: http, password: "s3cr3t${T}"}], connectionsTemplates: {T: {kind: secret, name: s, key: k}}}`, nil)
	password := result.Tree.Get("connections").Get("a").Get("password").Text
	if _, hasTemplate := password.Template(); hasTemplate || !password.IsUnresolved() {
		t.Errorf("has template: %t, unresolved: %t; expected false, true", hasTemplate, password.IsUnresolved())
	}
}
