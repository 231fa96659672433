package importer_test

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/importer"
)

func TestDetectFormat(t *testing.T) {
	for input, expected := range map[string]string{
		`{"etl": {"slots": 4}}`:                         "airflow-pools",
		`[{"name": "etl", "slots": 4}]`:                 "airflow-pools",
		`{"region": "eu"}`:                              "airflow-variables",
		`{"user": "etl", "roles": "a,b"}`:               "airflow-variables",
		`{"files": {"conn_type": "fs"}}`:                "airflow-connections",
		`{"user": {"ci": {"email": "a@b"}}}`:            "",
		"REGION=eu\n":                                   "airflow-variables",
		`{"db": {"conn_type": "postgres"}}`:             "airflow-connections",
		"db=postgres://h/s\n":                           "airflow-connections",
		"airflow: {pools: [{pool_name: etl}]}":          "astro",
		"airflow: {pools: [{name: etl}]}":               "helm",
		"airflow: {executor: CeleryExecutor}":           "helm",
		"# @package _global_\ndags: {}":                 "laminar",
		"dags: {a: {tasks: {t: {_target_: x.Y}}}}":      "laminar",
		"MAILTO=a\n*/5 * * * * /opt/poll\n":             "crontab",
		"0 1 * * * /opt/backup\n":                       "crontab",
		"pols: {etl: {slots: 4}}":                       "",
		"variables: {model: {_target_: x}}\nunknown: 1": "",
		"pools: [\n":                                    "",
	} {
		if actual := importer.DetectFormat("in.json", []byte(input), []string{"airflow", "dags", "pools", "roles", "users", "variables"}); actual != expected {
			t.Errorf("DetectFormat(%q) = %q, expected %q", input, actual, expected)
		}
	}
}
