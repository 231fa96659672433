package airflow

import (
	"fmt"
	"testing"
)

func TestAuditRowIsParsedIntoEvent(t *testing.T) {
	for _, test := range []struct{ name, dag, extra, expected string }{
		{"api.patch_pool", "", `{"pool_name": "old", "name": "new"}`, "pool [new old]"},
		{"api.variable.create", "", `{}`, "variable []"},
		{"connection.edit", "", `{"conn_id": "api", "pk": "3"}`, "connection [api]"},
		{"connection.edit", "", `{"pk": "3"}`, " []"},
		{"variable.delete", "", `{"pk": "3"}`, "variable [] deletes"},
		{"patch_variable", "", `{"key": "a***z"}`, "variable []"},
		{"bulk_variables", "", `{"actions": [{"entities": [{"key": "a", "value": "hunter2"}]}, {"entities": ["b", 7]}]}`, "variable [a b]"},
		{"cli_variables_set", "", `{"full_command": "['/bin/airflow', 'variables', 'set', 'a', 'hunter2']"}`, "variable [a]"},
		{"cli_variables_set", "", `{"full_command": "['/bin/airflow', 'variables', 'set', '--json', 'a', 'hunter2']"}`, "variable []"},
		{"cli_pool_import", "", `{"full_command": "['/bin/airflow', 'pools', 'import', 'a.json']"}`, "pool []"},
		{"paused", "etl_a", `{"is_paused": false}`, "dag [etl_a]"},
		{"paused", "etl_a", `[('dag_id', 'etl_a'), ('is_paused', True)]`, "dag [etl_a] pauses"},
		{"cli_dag_unpause", "etl_a", `{}`, "dag [etl_a]"},
		{"delete_dag", "etl_a", `{}`, "dag [etl_a] deletes"},
		{"cli_dag_pause", "^etl", `{"full_command": "['airflow', 'dags', 'pause', '--treat-dag-id-as-regex', '^etl']"}`, "dag [] pauses matches"},
		{"patch_dags", "", `{"dag_id_pattern": "~", "is_paused": true}`, "dag [] pauses matches"},
		{"api.patch_dags", "", `{"dag_id_pattern": "E%\\_a", "is_paused": false}`, "dag [] matches"},
		{"patch_dags", "", `{"dag_id_pattern": "etl.a", "is_paused": true}`, "dag [] pauses"},
		{"patch_dags", "", `{"dag_id_pattern": "load | tl_", "is_paused": true}`, "dag [] pauses matches"},
		{"patch_dags", "", `{"dag_id_prefix_pattern": "load|etl-", "is_paused": true}`, "dag [] pauses matches"},
		{"patch_dags", "", `{"dag_id_prefix_pattern": "~", "is_paused": true}`, "dag [] pauses matches"},
		{"patch_dags", "", `{"dag_id_prefix_pattern": "ETL", "is_paused": true}`, "dag [] pauses"},
		{"patch_dags", "", `{"dag_id_prefix_pattern": "etl", "dag_id_pattern": "load", "is_paused": true}`, "dag [] pauses"},
		{"patch_dag", "etl_a", `{"is_paused": null, "scheduling_state": "active"}`, "dag [etl_a]"},
		{"patch_dag", "etl_a", `{"scheduling_state": "draining"}`, "dag [etl_a] pauses"},
		{"drain_completed", "etl_a", ``, "dag [etl_a] pauses"},
		{"bulk_dags", "", `{"actions": [{"action": "update", "entities": [{"dag_id": "etl_a", "is_paused": true}]}]}`, "dag [] pauses matches"},
		{"bulk_dags", "", `{"actions": [{"action": "update", "entities": [{"dag_id": "etl_a", "is_paused": false}]}]}`, "dag [] matches"},
		{"bulk_dags", "", `{"actions": [{"action": "update", "entities": [{"dag_id": "etl_a", "is_paused": false}, {"dag_id": "b", "is_paused": true}]}]}`, "dag [] pauses"},
	} {
		event := eventJSON{Name: test.name, DAG: test.dag, Extra: test.extra}.toEvent(newCapabilities(release{3, 4, 1}))
		actual := fmt.Sprint(event.Kind, " ", event.Names, map[bool]string{true: " deletes"}[event.IsDelete],
			map[bool]string{true: " pauses"}[event.IsPause], map[bool]string{true: " matches"}[event.MatchesDAG("etl_a")])
		if actual != test.expected {
			t.Errorf("%s %s: event = %q, expected %q", test.name, test.extra, actual, test.expected)
		}
	}
}

func TestPatternHasNoAlternativesBeforeAirflow32(t *testing.T) {
	row := eventJSON{Name: "patch_dags", Extra: `{"dag_id_pattern": "load|etl", "is_paused": true}`}
	if row.toEvent(newCapabilities(release{3, 1, 8})).MatchesDAG("etl_a") {
		t.Error("load|etl matches etl_a on Airflow 3.1.8")
	}
}
