package desired_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestGroupsResolveNamesAndDefaults(t *testing.T) {
	state := mustLoadYAML(t, `
dags:
  d:
    default_args: {pool: general, pool_slots: 2}
    tasks:
      last: {empty: true, after: [outer, outer.inner.check]}
      check: {python: a.b}
      first: {python: a.b}
      outer:
        after: check
        default_args: {pool: outer}
        group:
          load: {python: a.b, args: [{$output: first}]}
          check: {empty: true, after: [check, inner]}
          inner:
            default_args: {pool_slots: 3}
            group: {check: {empty: true, after: load}}`)
	dag := state.DAGs["d"]
	for expected, actual := range map[string]string{
		"[{[first] outer.load} {[outer.load] outer.inner.check} {[check outer.inner] outer.check} {[check] outer} {[outer outer.inner.check] last}]": fmt.Sprint(dag.Edges),
		"[{d check general 2} {d first general 2} {d outer.load outer 2} {d outer.inner.check outer 3} {d outer.check outer 2} {d last general 2}]":  fmt.Sprint(state.ListPoolUsages()),
		"outer.inner outer": dag.Groups[1].ID + " " + dag.Groups[1].ParentID,
	} {
		if actual != expected {
			t.Errorf("actual   %s\nexpected %s", actual, expected)
		}
	}
}

func TestDefaultArgsMergeOperatorArguments(t *testing.T) {
	state := mustLoadYAML(t, `
dag_defaults: {default_args: {conn_id: all, ssh_conn_id: all}, dag_args: {fail_fast: true}}
dags:
  d:
    default_args: {conn_id: own, operator_args: {pools: 2}}
    dag_args: {user_defined_macros: {region: eu}}
    tasks: {t: {bash: "echo {{ region }}"}}`)
	dag := state.DAGs["d"]
	actual := fmt.Sprint(dag.DefaultArgs.OperatorArgs.Node.JSON(), " ", dag.ExtraArgs.Node.Keys(), " ", dag.Steps[0].IsTemplate(dag.Steps[0].Bash))
	if expected := `{"ssh_conn_id":"all","conn_id":"own","pools":2} [fail_fast user_defined_macros] true`; actual != expected {
		t.Errorf("actual   %s\nexpected %s", actual, expected)
	}
}

func TestRunTaskAcceptsVariablesThatAreRead(t *testing.T) {
	mustLoadYAML(t, `
programs: {p: {command: x, on_demand: true, env: {T: "${env:TOKEN}"}}}
dags: {d: {tasks: {t: {run: program/p, env: {TOKEN: "{{ var.value.t }}", NOMAD_ADDR: a, https_proxy: b}}}}}`)
}

func TestInvalidTaskGraphsAreRejected(t *testing.T) {
	buildTasksYAML := func(taskEntries string) string {
		return "dags: {d: {tasks: {list: {python: a.b}, " + taskEntries + "}}}\nhosts: {w: 1}\n" +
			`programs: {p: {command: "x ${params.day}", on_demand: true, params: {day: null, mode: full}}}`
	}
	buildDAGYAML := func(fields string) string { return "dags: {d: {" + fields + ", tasks: {t: {empty: true}}}}" }
	assertSingleErrors(t, map[string]string{
		buildTasksYAML("g: {group: {}}"):                                                            "needs at least one task",
		buildTasksYAML("g: {group: {a: {empty: true}}, retries: 1}"):                                "`retries` is not valid for a group",
		buildTasksYAML("g.h: {group: {a: {empty: true}}}"):                                          "cannot contain a dot",
		buildTasksYAML("g: {group: {a: {empty: true}}}, g.a: {empty: true}"):                        "two tasks with the ID `g.a`",
		buildTasksYAML("g: {group: {" + strings.Repeat("a", 250) + ": {empty: true}}}"):             "with its groups",
		buildTasksYAML("g: {group: {a: {empty: true, after: g}}}"):                                  "cycle: g after g.a after g",
		buildTasksYAML("g: {group: {a: {empty: true, after: a}}}"):                                  "cycle: g.a after g.a",
		buildTasksYAML("g: {after: b, group: {a: {empty: true}}}, b: {bash: x, after: g.a}"):        "form a cycle",
		buildTasksYAML("g: {group: {load: {empty: true}, b: {bash: x, after: laod}}}"):              "did you mean `g.load`?",
		buildTasksYAML("a: {bash: x, default_args: {retries: 1}}"):                                  "`default_args` is not valid for `bash` tasks",
		buildTasksYAML("a: {template: g}") + "\ntask_templates: {g: {group: {a: {bash: x}}}}":       "a template cannot be a group",
		buildTasksYAML("a: {python: a.b, args: [{$output: lst}]}"):                                  "has no task `lst`; did you mean `list`?",
		buildTasksYAML("a: {python: a.b, args: [{$output: a}]}"):                                    "cycle: a after a",
		buildTasksYAML("a: {python: a.b, args: [{$output: list, index: 1}]}"):                       "expected {$output: TASK}",
		buildTasksYAML("a: {python: a.b, args: [{$call: a.b, x: {$output: list}}]}"):                "runs when Airflow parses the DAG",
		buildTasksYAML("a: {bash: x, params: {x: {$output: list}}}"):                                "valid only in a task's `args`",
		buildTasksYAML("g: {group: {a: {bash: x}}}, b: {bash: x, env: {A: {$output: g}}}"):          "it is a group",
		buildTasksYAML("a: {ssh: x, host: w, fan_out: true}, b: {bash: x, env: {A: {$output: a}}}"): "`fan_out` makes it several tasks",
		buildTasksYAML("a: {bash: x, do_xcom_push: false}, b: {bash: x, env: {A: {$output: a}}}"):   "do_xcom_push: false",
		buildTasksYAML("a: {bash: x}, b: {bash: x, expand: {A: {$output: a}}}"):                     "the result of a command is text",
		buildTasksYAML("a: {bash: x, expand: {A: {$output: list, key: k}}}"):                        "only over a return value",
		buildTasksYAML("a: {bash: x, expand: [1]}"):                                                 "must map names to lists",
		buildTasksYAML("a: {bash: x, expand: {A: b}}"):                                              "expand.A: expected a list",
		buildTasksYAML("a: {bash: x, expand: {a-b: [1]}}"):                                          "cannot set the variable `a-b`",
		buildTasksYAML("a: {python: a.b, args: {x: 1}, expand: {x: [1]}}"):                          "both in `expand` and as a single value",
		buildTasksYAML("a: {python: a.b, args: [1], expand: {x: [1]}}"):                             "`args` must be a map",
		buildTasksYAML("a: {operator: a.B, expand: {'x=1,y': [1]}}"):                                "not a valid Python argument name",
		buildTasksYAML("a: {empty: true, expand: {x: [1]}}"):                                        "`expand` is not valid for `empty` tasks",
		buildTasksYAML("a: {run: program/p}"):                                                       "the required parameter `day` has no value; use `with` or `expand`",
		buildTasksYAML("a: {run: program/p, with: {dya: x}}"):                                       "unknown parameter `dya`; did you mean `day`?",
		buildTasksYAML("a: {run: program/p, with: {day: x}, expand: {days: [x]}}"):                  "unknown parameter `days`",
		buildTasksYAML("a: {run: program/p, expand: {day: [null]}}"):                                "expand.day[0] has no value",
		buildTasksYAML("a: {bash: x, expand: {DAY: [a, null]}}"):                                    "expand.DAY[1] has no value",
		buildTasksYAML("a: {run: program/p, expand: {day: ['${params.x}']}}"):                       "is replaced only in a job or a program",
		buildTasksYAML("a: {run: program/p, with: {day: null}}"):                                    "`day` has no value",
		buildTasksYAML("a: {run: program/p, with: {day: '${env:TOKEN}'}}"):                          "must not contain secrets",
		buildTasksYAML("a: {run: program/p, with: {day: x}, env: {DAY: '{{ ds }}'}}"):               "would not receive `DAY`; declare it in the workload's `params`, and pass it in `with`",
		buildTasksYAML("a: {run: program/p, with: {day: '${params.day}'}}"):                         "write {{ params.day }}",
		buildTasksYAML("a: {bash: x}, b: {python: a.b, args: {x: {$ouput: a}}}"):                    "unknown key `$ouput`; did you mean `$output`?",
		buildTasksYAML("a: {bash: x, lifecycle: {}}"):                                               "`lifecycle` is not valid for `bash` tasks",
		buildTasksYAML("a: {python: a.b, lifecycle: {}, expand: {x: [1]}}"):                         "both `expand` and `lifecycle`",
		buildTasksYAML("a: {python: a.b, lifecycle: {pass_conf: [1]}}"):                             "expected a map, or a template",
		buildTasksYAML("a: {python: a.b, lifecycle: {}}, a-done: {bash: x}"):                        "with `lifecycle`, the task ID `a-done` is not unique",
		buildTasksYAML("a: {bash: x, on_failure: [{channel: a}]}"):                                  "or a notifier such as",
		buildTasksYAML("a: {bash: x, outlets: ['a b']}"):                                            "expected an asset",
		buildTasksYAML("a: {bash: x, outlets: ['postgres://u:pw@db/x']}"):                           "must not contain secrets",
		buildDAGYAML("schedule: ['@daily']"):                                                        "expected an asset",
		buildDAGYAML("schedule: 'airflow://a'"):                                                     "reserved by Airflow",
		buildDAGYAML("default_args: {retrys: 1}"):                                                   "did you mean `retries`?",
		buildDAGYAML("default_args: {on_failure_callback: a.b}"):                                    "did you mean `on_failure`?",
		buildDAGYAML("default_args: {env: {A: b}}"):                                                 "`env` is not valid in `default_args`",
		buildDAGYAML("default_args: {db_password: hunter2}"):                                        "treats `db_password` as a secret",
		buildDAGYAML("default_args: {sql: {$output: t}}"):                                           "not valid in `default_args`",
		buildDAGYAML("dag_args: {dag_id: x}"):                                                       "damper sets `dag_id`",
		buildDAGYAML("dag_args: {schedule_interval: x}"):                                            "set `schedule` on the DAG itself",
		"dags: {damper_settings: {tasks: {t: {empty: true}}}}":                                      "is reserved",
		"dags: {d: {tasks: {}}}":                                                                    "`tasks` needs at least one task",
	})
}
