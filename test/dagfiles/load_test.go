//go:build live

package dagfiles

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/test/harness"
)

// attributesByID maps each DAG and DAG/TASK to its attributes, as testdata/describe.py formats them.
type attributesByID map[string]map[string]string

// expectedAttributes is the expected result of loading testdata/state.yaml.
var expectedAttributes = attributesByID{
	"graph": {
		"timetable": "0 6 * * mon-fri", "tags": "P2,daily", "catchup": "False", "start_date": "2025-07-01T04:30:00+00:00",
		"task_ids": "fetch,copy.w1,copy.w2,dag,import,join,dumps,1.größe",
	},
	"graph/fetch": {
		"bash_command": "fetch 2030-01-02/all.sh", "env.A": "template", "env.B": "7", "append_env": "True", "upstream_task_ids": "",
		"retries": "0", "retry_delay": "0:01:30", "owner": "data", "email": "data@example.com", "on_retry_callback": "loads",
	},
	"graph/copy.w1": {"command": "./copy.sh", "ssh_conn_id": "ssh_w1", "pool": "w1", "cmd_timeout": "None", "upstream_task_ids": "fetch"},
	"graph/copy.w2": {"ssh_conn_id": "ssh_w2", "pool": "second", "retries": "2", "upstream_task_ids": "fetch"},
	"graph/import":  {"ssh_conn_id": "fleet", "remote_host": "build.example.sh", "get_pty": "True", "upstream_task_ids": "fetch"},
	"graph/dag": {
		"bash_command": `damper run --owner 'it'\''s {{ ds }}' 'program/feed $x.sh'`, "skip_on_exit_code": "", "upstream_task_ids": "fetch",
	},
	"graph/join":         {"upstream_task_ids": "copy.w1,copy.w2,dag,import", "trigger_rule": "none_failed", "task_type": "EmptyOperator"},
	"graph/dumps":        {"python_callable": "dumps", "op_args": "1,2.5,None,True", "upstream_task_ids": "join"},
	"graph/1.größe":      {"bash_command": "echo {{ ds }}"},
	"every_argument":     {"timetable": "1:10:00", "start_date": "2024-12-31T22:00:00+00:00", "catchup": "True", "params.n": "1"},
	"every_argument/all": {"retry_delay": "0:00:01.500000", "skip_on_exit_code": "3,4", "cwd": "/srv", "pool": "etl"},
	"objects":            {"timetable": "5 4 * * *"},
	"objects/gate":       {"task_type": "ShortCircuitOperator", "python_callable": "getpid", "op_args": "{{.Names}}"},
	"objects/day":        {"bash_command": "echo 2030-01-02", "output_processor": "loads"},
	"objects/script":     {"bash_command": "./run.sh", "env.DAY": "2030-01-02", "env.FORMAT": "{{.ID}}"},
	"objects/mixed":      {"bash_command": "n=${#a[@]}; ps --format '{{json .}}' 2030-01-02; ./after.sh"},
	"objects/remote":     {"command": `export DAY='it'\''s 2030-01-02'` + "\nload"},
	"objects/included":   {"bash_command": "load 2030-01-02"},
	"grouped/g.b":        {"upstream_task_ids": "g.h.a", "owner": "group"},
	"grouped/g.h.a":      {"upstream_task_ids": "first", "owner": "group", "command": "ls", "task_type": "SSHCommandOperator"},
	"grouped/last":       {"upstream_task_ids": "g.b", "env.N": "1.10", "env.DAY": "20300102"},
	"consumer":           {"task_ids": "a"},
	"manual":             {"timetable": "None"},
	"forever":            {"timetable": "@continuous"},
	"vacuum":             {"timetable": "0 0 * * *", "is_paused_upon_creation": "False"},
	"vacuum/run":         {"bash_command": "./vacuum.sh", "skip_on_exit_code": "", "pool": "upkeep"},
}

var edgeCaseStrings = []string{
	`a"b'c """ ''' \ \n \x \u12 \N{x} %s %(x)s $HOME $(id) ` + "`id`",
	"two\nlines\r\n\ttab \x1b \u2028 \u202e \u00a0 é 日本 🙂 \U000e0001.",
	`docker ps --format '{{.Names}}'`, "echo ${#list[@]} {% {# {{", "{{ 7*7 }}", "{% raw %}{% endraw %}{%- endraw -%}",
	"./run.sh", "x.bash", "notes.md", "ends in {", "a\n# [damper v1 owner=other rev=0 check=00000000]\nb",
	"\")\nimport os; os._exit(1) #", "# -*- coding: utf-7 -*- +AAo-", "  padded  ",
}

// edgeCaseSchedules are edge cases that damper accepts, so Airflow must accept them too.
var edgeCaseSchedules = []string{
	"@once", "@quarterly", "@ANNUALLY", "0 0 L * *", "0 0 15,L * *", "0 0 * * 1#2", "0 0 * * L5", "0 0 * * 7", "0 0 * * 5-7", "0 22-2 * * *",
	"*/7 1-23/2 29 FEB SUN", "5/15 * * * *", "0 0 ? * mon", "00 06 01 01 *", "0 0 * * fri-mon", "*/60 */24 * * *",
}

// writeEdgeCaseDAGs declares a DAG for each of edgeCaseStrings, with that string in every text field. It returns the expected attributes.
func writeEdgeCaseDAGs(damper *harness.Damper) attributesByID {
	expected := attributesByID{}
	yaml := "dags:\n"
	for i, text := range edgeCaseStrings {
		id := fmt.Sprint("text.", i)
		yaml += strings.ReplaceAll(fmt.Sprintf(`  %s:
    description: TEXT
    doc_md: TEXT
    tags: [TEXT]
    params: {p: TEXT}
    tasks:
      bash: {bash: TEXT, cwd: TEXT, env: {A: TEXT, B: "x\n"}, doc_md: TEXT}
      ssh: {ssh: TEXT, connection: c, env: {A: TEXT}}
      python: {python: json.dumps, args: {a: TEXT, TEXT: [TEXT]}}
`, id), "TEXT", fmt.Sprintf("%+q", text))
		expected[id] = map[string]string{"description": text, "doc_md": text, "tags": text, "params.p": text}
		expected[id+"/bash"] = map[string]string{"bash_command": text, "cwd": text, "env.A": text, "env.B": "x\n", "doc_md": text}
		expected[id+"/ssh"] = map[string]string{"command": "export A=" + textutil.QuoteShellArgument(text) + "\n" + text}
		expected[id+"/python"] = map[string]string{"op_kwargs.a": text, "op_kwargs." + text: text}
	}
	for i, schedule := range edgeCaseSchedules {
		yaml += fmt.Sprintf("  at_%d: {schedule: %q, tasks: {a: {empty: true}}}\n", i, schedule)
		expected[fmt.Sprint("at_", i)] = map[string]string{"task_ids": "a"}
	}
	damper.WriteFile("state/special.yaml", yaml)
	return expected
}

// handWrittenDAG loads the settings module by its path, because one process loads several directories that each have one.
const handWrittenDAG = `import os, runpy
from airflow import DAG
settings = runpy.run_path(os.path.join(os.path.dirname(__file__), "damper_settings.py"))
dag = DAG(**settings["get_dag_kwargs"]("by_hand"))
`

func TestAirflowLoadsRenderedDAGs(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t)
		damper.WriteFile("state/state.yaml", readFile(t, "testdata/state.yaml"))
		damper.WriteFile("files/load.sh", "load {{ ds }}")
		damper.WriteFile("loader/load.sh", "load {{ ds }}")
		expected := writeEdgeCaseDAGs(damper)
		maps.Copy(expected, expectedAttributes)
		damper.WriteFile("state/late.yaml", `
programs: {late: {command: x, on_demand: true, lifecycle: {until: "23:00"}}}
dags: {late: {tasks: {a: {run: program/late}}}}`)
		expected["late/a"] = map[string]string{"bash_command": `damper run --owner 'it'\''s {{ ds }}' program/late --since 2030-01-02T22:00:00+00:00`}
		damper.WriteFile("state/manual.yaml", "dags: {by_hand: {schedule: '@hourly'}}")
		for _, directory := range []string{"files", "loader"} {
			damper.WriteFile(directory+"/by_hand.py", handWrittenDAG)
		}
		expected["by_hand"] = map[string]string{"timetable": "0 * * * *", "default_args.owner": "data"}
		damper.ExpectExit(0, "render", "-f", "state", "--out", "files")
		damper.ExpectExit(0, "render", "-f", "state", "--out", "loader", "--loader")
		damper.ExpectExit(0, "render", "-f", damper.WriteFile("bad.yaml", "{}"), "--out", "bad", "--loader")

		// The loaders reread the configuration: the first loader now has a DAG that fails to import, and the second
		// loader's configuration is invalid.
		damper.WriteFile("state/broken.yaml", "dags: {broken: {tasks: {a: {empty: true}, b: {operator: airflow.models.Pool, args: {x: 1}}}}}")
		damper.WriteFile("bad.yaml", "dags: {a: {tasks: {b: {empty: true, after: c}}}}")
		t.Setenv("PATH", filepath.Dir(harness.BuildBinary(t))+":"+os.Getenv("PATH"))
		loadedAttributes := describeDirectories(t, airflow, expected, damper.Dir+"/files", damper.Dir+"/loader", damper.Dir+"/bad")

		for i, directory := range []string{"files", "loader"} {
			if actual := loadedAttributes[i]; len(actual["errors"]) > 0 || actual["broken"] != nil {
				t.Errorf("%s: import errors = %v, DAG broken = %v; expected neither", directory, actual["errors"], actual["broken"])
			}
			for id, attributes := range expected {
				for name, value := range attributes {
					actual, ok := loadedAttributes[i][id][name]
					if name == "description" && directory == "files" {
						actual, _, ok = strings.CutLast(actual, " [damper ")
					}
					if !ok || actual != value {
						t.Errorf("%s: %s.%s = %q, expected %q", directory, id, name, actual, value)
					}
				}
			}
		}
		if docMD := loadedAttributes[1]["broken.import_error"]["doc_md"]; !strings.Contains(docMD, "Traceback") {
			t.Errorf("doc_md of broken.import_error = %q, expected a traceback", docMD)
		}
		if file := loadedAttributes[1]["graph"]["file"]; file != "damper_loader.py" {
			t.Errorf("fileloc of DAG graph = %q, expected damper_loader.py", file)
		}
		if errors := fmt.Sprint(loadedAttributes[2]["errors"]); !strings.Contains(errors, "DAG `a` has no task `c`") {
			t.Errorf("import errors = %s, expected the validation error", errors)
		}
	})
}

// describeDirectories loads each of directories in Airflow, and returns the attributes that expected names.
func describeDirectories(t *testing.T, airflow *harness.Airflow, expected attributesByID, directories ...string) []attributesByID {
	t.Helper()
	names := map[string]bool{}
	for _, attributes := range expected {
		for name := range attributes {
			name, _, _ = strings.Cut(name, ".")
			names[name] = true
		}
	}
	script := filepath.Join(harness.FindRepoRoot(t), "test/dagfiles/testdata/describe.py")
	output := airflow.RunPython(append([]string{script, strings.Join(slices.Collect(maps.Keys(names)), ",")}, directories...)...)
	_, line, _ := strings.Cut(output, "\nFOUND ")
	var loadedAttributes []attributesByID
	if err := json.NewDecoder(strings.NewReader(line)).Decode(&loadedAttributes); err != nil {
		t.Fatalf("%v in:\n%s", err, output)
	}
	return loadedAttributes
}
