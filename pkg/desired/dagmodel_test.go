package desired_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
)

func TestSettingsOverrideTemplatesAndDefaults(t *testing.T) {
	state := mustLoadYAML(t, `
dag_defaults: {schedule: "@daily", tags: [all], params: {a: 1, b: 1}, default_args: {owner: all, retries: 1, queue: all}}
dag_templates: {team: {tags: [team], description: team, default_args: {retries: 2, pool: team}}}
task_templates: {step: {bash: make, env: {A: step, B: step}, retries: 3, pool: step}}
dags:
  own:
    template: team
    schedule: null
    tags: []
    params: {b: 2}
    default_args: {owner: own}
    tasks: {t: {template: step, env: {B: own}, retries: 0}, u: {template: step}}
  plain: {tasks: {t: {empty: true}}}`)
	overridingDAG := state.DAGs["own"]
	defaultDAG := state.DAGs["plain"]
	defaults := overridingDAG.DefaultArgs
	firstStep := overridingDAG.Steps[0]
	secondStep := overridingDAG.Steps[1]
	for expected, actual := range map[string][]any{
		`true [] team {"a":1,"b":2}`:          {overridingDAG.Schedule.None, overridingDAG.Tags, overridingDAG.Description, overridingDAG.Params.Node.JSON()},
		"own 2 all team":                      {defaults.Owner, *defaults.Retries, defaults.Queue, defaults.Pool},
		"make map[A:step B:own] 0":            {firstStep.Bash, firstStep.Env, *firstStep.Retries},
		"map[A:step B:step] 3":                {secondStep.Env, *secondStep.Retries},
		"@daily [all] all 1":                  {defaultDAG.Schedule.Cron, defaultDAG.Tags, defaultDAG.DefaultArgs.Owner, *defaultDAG.DefaultArgs.Retries},
		"map[step:task t of dag/own] 0 <nil>": {state.TaskPools(), state.CountPauseRules(), defaultDAG.PausedUponCreation},
	} {
		if fmt.Sprintln(actual...) != expected+"\n" {
			t.Errorf("settings = %v, expected %s", actual, expected)
		}
	}
}

func TestSSHTasksResolveToHosts(t *testing.T) {
	state := mustLoadYAML(t, `
hosts: {a: {tags: x}, b: {tags: x, address: 10.0.0.2}, drained: {tags: x, size: 0}}
dags:
  d:
    default_args: {pool: general}
    tasks:
      last: {ssh: ls, host: b, connection: fleet, pool: own, after: [all, all]}
      all: {ssh: ls, host: {tag: x}, fan_out: true}
      waits: {ssh: ls, host: "dr*"}`)
	var actual strings.Builder
	for _, step := range state.DAGs["d"].Steps {
		fmt.Fprintf(&actual, "%s %s %s %q; ", step.ID, step.Pool, step.Connection, step.Address)
	}
	fmt.Fprint(&actual, state.DAGs["d"].Edges)
	const expected = `all.a a ssh_a ""; all.b b ssh_b ""; last own fleet "10.0.0.2"; waits drained ssh_drained ""; [{[all.a all.b] last}]`
	if actual.String() != expected {
		t.Errorf("steps = %s\nexpected %s", &actual, expected)
	}
}

func TestCronEntryInitialPauseState(t *testing.T) {
	state := mustLoadYAML(t, `
dags: {"tag:off": {paused: true}}
cron:
  free: {schedule: "@daily", command: x}
  tagged: {schedule: "@daily", command: x, tags: off}
  kept: {schedule: "@daily", command: x, paused: false, drift: keep}
  running: {schedule: "@daily", command: x, paused: false}`)
	for id, expected := range map[string]bool{"free": false, "tagged": true, "kept": false, "running": true} {
		if actual := *state.DAGs[id].PausedUponCreation; actual != expected {
			t.Errorf("DAG %s: PausedUponCreation = %t, expected %t", id, actual, expected)
		}
	}
}

func TestIsTemplateRequiresAirflowVariable(t *testing.T) {
	for text, expected := range map[string]bool{
		"{{ ds }}": true, "{{ds_nodash}}": true, "{{ var.value.x }}": true, "{{ conn['a'].host }}": true, "{{ macros.uuid.uuid4() }}": true,
		"{% if params.full %}x{% endif %}": true, "{{ (data_interval_end - 1) | ds }}": true, "{{- ti.xcom_pull('a') }}": true,
		"{{.Names}}": false, "{{ .task }}": false, "${#ds[@]}": false, "{{ 7*7 }} ds": false, `{{ var("x") }}`: false, `{{"dag": 1}}`: false,
		"{{ tasks }}": false, "printf '{%s}' $task": false,
	} {
		if actual := new(desired.Task).IsTemplate(text); actual != expected {
			t.Errorf("IsTemplate(%q) = %t, expected %t", text, actual, expected)
		}
	}
	state := mustLoadYAML(t, `dags: {d: {tasks: {typo: {bash: "{{ param.x }}"}, meant: {bash: "{{ x }}", jinja: false}, go: {bash: "{{.X}}"}}}}`)
	if len(state.Warnings) != 1 || !strings.Contains(state.Warnings[0].Message, "task `typo`") {
		t.Errorf("warnings = %v, expected one about task typo", state.Warnings)
	}
}

func TestNonSecretValuesUnderSensitiveKeysAreAccepted(t *testing.T) {
	mustLoadYAML(t, `dags: {d: {tasks: {t: {bash: x, params: {max_tokens: 5, use_password: true},
  env: {TOKEN: "{{ var.value.t }}", TOKEN_FILE: /run/t, SECRET_ID: a, https_proxy: "http://p:3128", PASSWORD: ""}}}}}`)
}

func TestInvalidDAGsAreRejected(t *testing.T) {
	buildDAGYAML := func(fields string) string { return "dags: {d: {" + fields + ", tasks: {t: {empty: true}}}}" }
	buildTasksYAML := func(taskEntries string) string {
		return "dags: {d: {tasks: {" + taskEntries + "}}}\nhosts: {worker: {connection: false}}\nprograms: {daemon: x}"
	}
	assertSingleErrors(t, map[string]string{
		"dags: {d: {}}": "`paused` is required",
		"dags: {d*: {paused: true, schedule: '@daily'}}": "DAG settings need an ID",
		"dags: {d*: {tasks: {t: {empty: true}}}}":        "needs an ID, not a glob",
		"dags: {.d: {tasks: {t: {empty: true}}}}":        "cannot start with a dot",
		"dags: {d: &d {tasks: {t: {empty: on}}}, D: *d}": "case-insensitive filesystem",

		buildDAGYAML("schedule: 61 * * * *"):                         "expected a cron expression",
		buildDAGYAML("schedule: '0 6, * * *'"):                       "expected a cron expression",
		buildDAGYAML("schedule: '0 ? * * *'"):                        "expected a cron expression",
		buildDAGYAML("schedule: 0 0 1 * 1#2"):                        "expected a cron expression",
		buildDAGYAML("schedule: 0 6 * *"):                            "expected a cron expression",
		buildDAGYAML("schedule: 0 0 30 2 mon"):                       "matches no existing date",
		buildDAGYAML("schedule: '@dialy'"):                           "did you mean `@daily`?",
		buildDAGYAML("schedule: 3600"):                               "a duration such as 90m",
		buildDAGYAML("schedule: [0]"):                                "constructed with `$call`",
		buildDAGYAML("schedule: '@continuous', max_active_runs: 2"):  "only with `max_active_runs: 1`",
		buildDAGYAML("schedule_interval: '@daily'"):                  "did you mean `schedule`?",
		buildDAGYAML("catchup: true"):                                "needs a `start_date`",
		buildDAGYAML("start_date: 01/02/2024"):                       "expected a date",
		buildDAGYAML("start_date: 2025-01-02, end_date: 2025-01-01"): "ends before",
		buildDAGYAML("max_active_runs: 0"):                           "at least 1",
		buildDAGYAML("default_args: {retry_delay: 300}"):             "expected a duration",
		buildDAGYAML("params: [a]"):                                  "must be a map",
		buildDAGYAML("tags: " + strings.Repeat("x", 101)):            "limit of 100",
		buildDAGYAML("template: nope"):                               "`dag_templates` has no `nope`",

		buildTasksYAML("a: {bash: x, after: b}, b: {bash: x, after: c}, c: {bash: x, after: a}"): "cycle: a after b after c after a",
		buildTasksYAML("a: {bash: x, after: a}"):                                                 "cycle: a after a",
		buildTasksYAML("fetch: {bash: x}, b: {bash: x, after: [fecth]}"):                         "has no task `fecth`; did you mean `fetch`?",
		buildTasksYAML("a: x"):                                                                     "expected a map such as",
		buildTasksYAML("a b: {bash: x}"):                                                           "a task ID may contain only",
		buildTasksYAML("a: {bash: ' '}"):                                                           "needs one of",
		buildTasksYAML("a: {bash: x, python: a.b}"):                                                "both `bash` and `python`",
		buildTasksYAML("a: {bash: x, host: worker}"):                                               "`host` is not valid for `bash` tasks",
		buildTasksYAML("a: {bash: x, trigger_rule: all_sucess}"):                                   "did you mean `all_success`?",
		buildTasksYAML("a: {template: nope}"):                                                      "`task_templates` has no `nope`",
		buildTasksYAML("a: {python: 'os; import sys.x'}"):                                          "expected an import path",
		buildTasksYAML("a: {bash: x, on_failure: a.lambda.b}"):                                     "expected an import path",
		buildTasksYAML("a: {python: a.b, args: 1}"):                                                "a map or a list",
		buildTasksYAML("a: {operator: a.B, args: {'x=1,y': 1}}"):                                   "not a valid Python argument name",
		buildTasksYAML("a: {operator: a.B, args: {task_id: x}}"):                                   "damper sets `task_id`",
		buildTasksYAML("a: {operator: a.B, args: {python_callable: x}}"):                           "expected an import path",
		buildTasksYAML("a: {python: a.b, args: [{$call: a.b, if: 1}]}"):                            "not a valid Python argument name",
		buildTasksYAML("a: {python: a.b, args: [{$import: 'exit()'}]}"):                            "expected an import path",
		buildTasksYAML("a: {ssh: x, connection: c, env: {a;b: x}}"):                                "cannot set the variable `a;b`",
		buildTasksYAML("a: {python: a.b, args: [{$call: a.b, $args: 1}]}"):                         "`$args` must be a list",
		buildTasksYAML("a: {python: a.b, args: [{$call: a.b, a_callback: 'os import x; x().y'}]}"): "expected an import path",
		buildTasksYAML("a: {operator: a.B, args: {a_callback: [a.b, c]}}"):                         "expected an import path",
		buildTasksYAML("a: {ssh: x}"):                                                              "needs a `host` or a `connection`",
		buildTasksYAML("a: {ssh: x, host: wroker}"):                                                "matches {name=wroker}; did you mean `worker`?",
		buildTasksYAML("a: {ssh: x, host: {queue: q}, fan_out: true}"):                             "matches {queue=q}",
		buildTasksYAML("a: {ssh: x, host: {tag: []}, connection: c}"):                              "`tag` is empty",
		buildTasksYAML("a: {ssh: x, host: worker}"):                                                "needs a `connection` of its own",
		buildTasksYAML("a: {ssh: x, host: w*, connection: c, fan_out: true}, a.worker: {bash: x}"): "`a.worker` is not unique",
		buildTasksYAML("a: {run: pool/x}"):                                                         "takes job/NAME or program/NAME",
		buildTasksYAML("a: {run: job/x}"):                                                          "`jobs` has no `x`",
		buildTasksYAML("a: {run: program/daemon}"):                                                 "needs `on_demand: true`",
		buildTasksYAML("a: {bash: 'x ${env:TOKEN}'}"):                                              "cannot come from ${env:}",
		buildTasksYAML("a: {bash: x, env: {A: '${env:TOKEN}'}}"):                                   "DAG files must not contain secrets",
		buildTasksYAML("a: {python: a.b, args: [[{x: '${env:TOKEN}'}]]}"):                          "DAG files must not contain secrets",
		buildTasksYAML("a: {bash: x, env: {DB_PASSWORD: hunter2}}"):                                "treats `DB_PASSWORD` as a secret",

		"cron: {c: {schedule: '@reboot', command: x}}":                             "unknown Airflow schedule preset",
		"cron: {c: {command: x}}":                                                  "`schedule` is required",
		"cron: {c: {schedule: '@daily'}}":                                          "`command` is required",
		"{cron: {c: {schedule: '@daily', command: x}}, dags: {c: {paused: true}}}": "is also in `dags`",
	})
}

func TestTemplateExpansionIsLimited(t *testing.T) {
	var dagsYAML strings.Builder
	for i := range 70 {
		fmt.Fprintf(&dagsYAML, "\n  d%d: {tasks: {t: {template: big}}}", i)
	}
	largeText := strings.Repeat("x", 1<<20)
	for _, sharedYAML := range []string{
		"task_templates: {big: {empty: true, doc_md: " + largeText + "}}",
		"task_templates: {big: {empty: true}}\ndag_defaults: {doc_md: " + largeText + "}",
	} {
		assertSingleErrors(t, map[string]string{sharedYAML + "\ndags:" + dagsYAML.String(): "more than 64 MiB"})
	}
}
