package airflow_test

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
)

func TestValuesAreStoredVerbatim(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.WriteFile("state/data.json", "{\n  \"b\": 1.50,\n  \"a\": \"é\"\n}\n")
		f.writeConfig(`
			variables:
			  version: 1.10
			  octal: 010
			  answer: no
			  day: 2024-01-01
			  commit: 1234e567
			  padded: " 5 "
			  empty: ""
			  quoted: '"é"'
			  python: '{"a":NaN}'
			  stars: a *** b
			  "a/b c%?#": "{{ ds }}"
			  shape: {value: {live: true, n: null}}
			  feeds: [orders, 2, <b>]
			  data: {file: data.json}`)
		f.runApply()
		f.assertEqual("the variables", f.readVariableValues(), map[string]string{
			"version": "1.10", "octal": "010", "answer": "no", "day": "2024-01-01", "commit": "1234e567", "padded": " 5 ", "empty": "",
			"quoted": `"é"`, "python": `{"a":NaN}`, "stars": "a *** b", "a/b c%?#": "{{ ds }}",
			"shape": `{"live":true,"n":null}`, "feeds": `["orders",2,"<b>"]`, "data": "{\n  \"b\": 1.50,\n  \"a\": \"é\"\n}\n",
		})
	})
}

func TestValuesThatAirflowReserialisesAreWrittenExactly(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("variables: {version: 1.1, shape: {value: {b: 1, a: [é]}}}")
		f.runApply()
		f.writeConfig("variables: {version: 1.10, shape: {value: {b: 1, a: [é]}}}")
		f.runDiff(2).assertChanges("variable/version update files, value: 1.1 > 1.10")
		f.runApply()
		f.assertEqual("the value after a configuration change", f.readVariableValues()["version"], "1.10")

		f.editVariable("version", "1.100")
		f.assertEqual("the writes", f.recordWrites(func() { f.runApply() }), []string{"PATCH /variables/version"})
		f.assertEqual("the value after a manual edit", f.readVariableValues()["version"], "1.10")
	})
}

func TestJSONIsComparedKeyByKey(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("variables: {login: {value: {user: u, password: hunter2-p, zones: [a, b]}, allow_plaintext: true}}")
		f.runApply()
		f.editVariable("login", `{"zones": ["a", "b"], "password": "hunter2-p", "user": "x"}`)
		f.runDiff(2).assertChanges(`variable/login update drift, value.user: "x" > "u"`)
		f.runApply()
		f.assertEqual("the value", f.readVariableValues()["login"], `{"user":"u","password":"hunter2-p","zones":["a","b"]}`)
	})
}

func TestDriftKeepPreservesLiveValue(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		const config = "owner: data\nvariables: {watermark: {value: 2024-01-01, drift: keep}}"
		f.writeConfig(config)
		f.runApply()
		f.airflow.setVariables(map[string]string{"watermark": "2024-06-01"})
		f.runApply()
		f.runDiff(0).assertChanges("variable/watermark kept, value: 2024-06-01 > 2024-01-01")
		f.assertEqual("the value after a task's write", f.readVariableValues()["watermark"], "2024-06-01")

		f.writeConfig(strings.Replace(config, "2024-01-01", "2023-01-01", 1))
		f.runApply()
		f.assertEqual("the value after a configuration change", f.readVariableValues()["watermark"], "2023-01-01")
	})
}

func TestWritesDoNotFollowRedirects(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.setVariables(map[string]string{"depth": "untouched", "x/depth": "old"})
		f.writeConfig("variables: {x/depth: new}")
		f.proxy.Always(faultproxy.And(faultproxy.Writes, faultproxy.Path("depth")), func(e *faultproxy.Exchange) {
			faultproxy.Redirect(308, f.proxy.URL+e.Request.Path[:len("/api/v1")]+"/variables/depth")(e)
		})
		writes := f.recordWrites(func() { f.assertContains(f.runForReport(1, "--once").getChange("variable/x/depth").Reason, "redirect") })
		f.assertEqual("the writes", writes, []string{"PATCH /variables/x%2Fdepth"})
		f.assertEqual("the variables", f.readVariableValues(), map[string]string{"depth": "untouched", "x/depth": "old"})
	})
}
