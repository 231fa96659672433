package leaks_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func TestPlanRedactsLiveValuesOfUnknownProvenance(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.createVariable("db_url", "postgres://etl:Pw-1@db/x")
		f.createVariable("deploy", "-----BEGIN PRIVATE KEY-----\nPw-2\n-----END PRIVATE KEY-----")
		f.createVariable("region", "us-east-1")
		f.createVariable("door_code", "918273")
		f.createConnection("db", fields{"description": "Log in with Pw-3", "extra": `{"pwd": "opensesame", "credentials": {"user": "Pw-4"}, "zone": "a"}`})
		f.airflow.sendRequest("POST", "/pools", `{"name": "etl", "slots": 4}`)
		f.writeConfig(`
			pools: {etl: 8}
			variables: {db_url: x, deploy: x, region: eu, door_code: 0}
			connections: {db: {type: http, description: Warehouse, extra: {zone: a}}}`)
		output := f.runInEachFormat(2, "diff")
		f.assertNotContains(output, "Pw-", "opensesame", "918273")
		f.assertContains(output, "value: (not shown) -> x", "- extra.pwd: (not shown)", "- extra.credentials: (not shown)", "description: (not shown) -> Warehouse",
			"value: us-east-1 -> eu", `"old": "us-east-1"`)
		markdown := f.runCommand(2, "diff -o markdown")
		f.assertNotContains(markdown, "us-east-1")
		f.assertContains(markdown, "value: (not shown) -> eu", "slots: 4 -> 8")
	})
}

func TestPlanShowsLastAppliedValues(t *testing.T) {
	const config = `
		owner: data
		variables:
		  url: {value: "https://Old.example.com/a", description: Old text}
		  kept: {value: Old value, drift: keep}
		  limits: {value: {max_tokens: 5, model: Old model}}
		connections:
		  db: {type: http, host: Old.example.com, port: 80, login: "${env:PW}_user", password: "${env:PW}", extra: {api_key: "${env:PW}", path: /Old}}
		  typed: {uri: "http://me:hunter2@db/OldSchema"}`
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("PW", "hunter2")
		f.applyConfig(config)
		f.writeConfig(strings.ReplaceAll(config, "Old", "New"))
		f.damper.Setenv("PW", "") // as in a pull request
		markdown := f.runCommand(2, "diff -o markdown")
		f.assertContains(markdown, "https://Old.example.com/a -> https://New.example.com/a", "Old text -> New text", "Old value -> New value",
			`"Old model" -> "New model"`, "host: Old.example.com -> New.example.com", `"/Old" -> "/New"`, "OldSchema -> NewSchema")
		f.assertNotContains(markdown, "hunter2", "(not shown)")

		f.editConnection("db", fields{"host": "Pw-1.example.com"})
		f.editVariable("limits", `{"max_tokens": 5, "model": "Pw-2"}`)
		f.assertNotContains(f.runInEachFormat(2, "diff"), "Pw-")
	})
}

func TestPlanRedactsManualEditOfDAGFile(t *testing.T) {
	f := &fixture{t: t, damper: harness.New(t)}
	const config = "dag_folder: ../dags\ndags: {daily: {tasks: {load: {bash: ./Old.sh}}}}"
	f.applyConfig(config)
	f.writeConfig(strings.ReplaceAll(config, "Old", "New"))
	f.assertContains(f.runCommand(2, "diff -o markdown"), "Old.sh", "New.sh")

	paths, _ := filepath.Glob(filepath.Join(f.damper.Dir, "dags", "*daily*.py"))
	if len(paths) != 1 {
		t.Fatalf("generated files = %q, expected one", paths)
	}
	source, err := os.ReadFile(paths[0])
	requireNoError(t, err)
	requireNoError(t, os.WriteFile(paths[0], []byte(strings.Replace(string(source), "Old.sh", "Old.sh Pw-1", 1)), 0o644))
	output := f.runInEachFormat(2, "diff")
	f.assertContains(output, "-   (not shown)\n", "New.sh")
	f.assertNotContains(output, "Pw-1")
}

func TestPlanLabelsDataLossAndReplacedSecrets(t *testing.T) {
	const config = `
		owner: data
		variables:
		  cursor: {value: 0, drift: keep}
		  api_token: ${env:PW}
		connections:
		  resent: {type: http, password: "${env:PW}"}
		`
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("PW", "hunter2")
		f.applyConfig(config)
		f.editVariable("cursor", "98765")
		f.createConnection("adopted", fields{"password": "hunter3"})
		f.writeConfig(strings.Replace(config, "value: 0", "value: 1", 1) + `  adopted: {type: http, password: "${env:PW}"}`)
		for _, command := range []string{"diff", "diff -o markdown", "status"} {
			f.assertContains(f.runCommand(2, command), "destructive: would lose the live value, which differs", "an apply replaces the secret in `password`")
		}
		f.assertContains(f.runCommand(2, "diff -o json"), `"destructive": true`, `"data_loss": [`, `"replaced_secrets": [`)

		f.damper.Setenv("PW", "") // as in a pull request
		f.assertContains(f.runCommand(2, "diff -o markdown"), "(2 destructive)", "connection/resent (password)", "variable/api_token (value)")
		f.damper.Setenv("PW", "hunter2")
		f.assertContains(f.runCommand(0, "--once"), "destructive: lost the live value", "replaced the secret in `password`", "connection/resent (password)")
	})
}
