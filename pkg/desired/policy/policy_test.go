package policy_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

type files = loadertest.Files

const (
	teamFile = "teams/ml/main.yaml"
	mlRule   = "(policy for teams/ml/** at policy.yaml:2:5)"
	tasks    = "tasks: [{name: t, driver: exec}]"
	window   = "from: '0 1 * * *', until: '0 2 * * *'"
)

// baseFiles is a valid repository with a platform team and two confined teams.
var baseFiles = files{
	"policy.yaml": `policy:
  - path: teams/ml/**
    allow: [pool/ml_*, variable/ml_*, connection/ml_*, connection/ssh_ml_*, dag/ml_*, "dag/tag:ml", job/ml/*, job/ml_*, program/ml_*, role/ml_*, user/ml_*]
    secrets: ["env:ML_*", "vault:secret/data/ml/*", "vault:secret/data/shared#ml_*", "sops:teams/ml/secrets/*", "file:keys/ml"]
    max_slots: 64
    max_allocations: 20
  - path: teams/finance
    allow: ["*/finance_*"]
`,
	"platform.yaml": `
owner: platform
values: {region: eu, database: {host: db, port: 5432}, admin_password: "${env:ADMIN}", ports: {web: 80}, nested: {file: data.txt}}
pools: {shared: 8, ml_reserved: 4}
connections: {warehouse: {type: postgres, host: "${values.database.host}"}}
task_templates: {close_books: {run: job/finance_close}, retrying: {retries: 3}}
environments: {prod: {}, staging: {}}
`,
	"data.txt":               "platform data",
	"teams/ml/data.txt":      "team data",
	"teams/finance/data.txt": "finance data",
	"teams/finance/main.yaml": `
pools: {finance_etl: 4}
hosts: {finance_1: {tags: [gpu]}}
jobs: {finance_close: {on_demand: true, spec: {type: batch, task_groups: [{name: g, ` + tasks + `}]}}}
`,
}

type testCase struct {
	team     string // the content of teamFile
	files    files  // added to baseFiles
	symlinks files
	paths    []string
	setFlags []string
	// expectedError is a substring of the error, or "" for a valid configuration.
	expectedError string
}

func (test testCase) loadState(t *testing.T) error {
	t.Chdir(t.TempDir())
	allFiles := maps.Clone(baseFiles)
	allFiles[teamFile] = test.team
	maps.Copy(allFiles, test.files)
	allFiles.WriteAll(t)
	for path, target := range test.symlinks {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.Symlink(target, path)); err != nil {
			t.Fatal(err)
		}
	}
	paths := test.paths
	if paths == nil {
		paths = []string{"."}
	}
	tree := loader.Read(loader.Input{Paths: paths, Getenv: loadertest.Getenv})
	_, err := tree.BuildState(loader.Selection{Env: "prod", SetFlags: test.setFlags})
	return err
}

// runCases asserts that each error contains expectedError and commonSubstrings.
func runCases(t *testing.T, cases map[string]testCase, commonSubstrings ...string) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			err := test.loadState(t)
			if test.expectedError != "" {
				loadertest.AssertErrorContains(t, err, append(commonSubstrings, test.expectedError)...)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func formatJob(key, jobFields, groupFields string) string {
	return "jobs: {" + key + ": {spec: {" + jobFields + " task_groups: [{name: g, " + groupFields + tasks + "}]}}}"
}

func newHCLCase(jobFields, hcl, expectedError string) testCase {
	return testCase{team: "jobs: {ml_a: {file: job.hcl" + jobFields + "}}", files: files{"teams/ml/job.hcl": hcl}, expectedError: expectedError}
}

func TestConfinedTeamCanManageItsOwnObjects(t *testing.T) {
	runCases(t, map[string]testCase{
		"objects": {team: `
drift: keep
x-common: &common {description: ML}
pools: {ml_a: {<<: *common, slots: 8, during: [{` + window + `, slots: 32}]}, ml_b: {slots: {job: ml/serve, group: g, per_allocation: 2}}}
variables: {ml_a: {file: data.txt, renamed_from: ml_old}, ml_json: {any: {key: "${values.region}"}}}
connections: {ml_db: {type: postgres, password: "${vault:secret/data/ml/db#password}", login: "${vault:secret/data/shared#ml_login}",
  extra: {token: "${env:ML_TOKEN}", secret: "${sops:secrets/a.json#key}", api_key: "${file:../../keys/ml}", text: "$${env:ADMIN}"}}}
dags: {"ml_*": {paused: false}, "ml_[ab]?": {paused: true}, "tag:ml": {paused: true}}
cron: {ml_report: {schedule: "@daily", command: date, pool: shared}}
jobs: {ml/serve: {allocations: {g: {max: 16, pool: ml_b, per_allocation: 2}}}}
roles: {ml_dev: {permissions: {"DAG:ml_report": [can_read, can_edit], DAG Runs: [can_create], Pools: [can_read]}}}
users: {ml_ci: {email: a@example.com, roles: [ml_dev, Public]}}`},
		"values, templates and overlays": {team: `
include: more/*.yaml
values: {slots: 4, name: ml_a, password: "${env:ML_PASSWORD}"}
dag_templates: {daily: {schedule: "@daily"}}
task_templates: {train: {run: job/ml_a}}
pools: {"${values.name}": "${values.slots}", ml_dev: 1}
dags: {ml_a: {template: daily, tasks: {a: {template: train}, b: {bash: date, template: retrying}}}}
jobs: {ml_a: {on_demand: true, spec: {type: batch, task_groups: [{name: g, ` + tasks + `}]}}}
environments: {prod: {values: {slots: 60}, pools: {ml_dev: null, ml_more: 4}, dag_templates: {daily: {catchup: false}}}}`,
			files: files{"teams/ml/more/a.yaml": "pools: {ml_more: 1}\nconnections: {ml_a: {type: http, password: '${values.password}'}}"}},
		"hosts": {team: "hosts: {ml_1: {tags: [ml], ports: [80], key_file: ../../keys/ml}}\nprograms: {ml_a: {command: date, host: {tag: ml}}}"},
		"imported file": {team: "include: [{path: pools.json, format: airflow-pools}]",
			files: files{"teams/ml/pools.json": `{"ml_a": {"slots": 1, "description": "", "include_deferred": false}}`}},
		"groups and parameters": {team: `
jobs: {ml_a: {on_demand: true, params: {day: null}, spec: {type: batch, meta: {day: "${params.day}"}, task_groups: [{name: g, ` + tasks + `}]}}}
dags:
  ml_a:
    dag_args: {fail_fast: true}
    tasks:
      list: {python: ml.list_days}
      load: {group: {all: {run: job/ml_a, expand: {day: {$output: list}}}, one: {run: job/ml_a, with: {day: today}}}}`},
		"symlink inside the path":    {files: files{"teams/ml/a.txt": "pools: {ml_a: 1}"}, symlinks: files{"teams/ml/b.yaml": "a.txt"}},
		"platform overlay":           {team: "pools: {ml_a: 1}", files: files{"prod.yaml": "environments: {prod: {pools: {ml_a: 64}}}"}},
		"exact budget":               {team: formatJob("ml_a", "", "count: 20, ")},
		"allocations replace a spec": newHCLCase(", allocations: {g: 2}", `job "ml_a" {`+"\n"+`group "g" { count = max(1, 99) }`+"\n}", ""),
		"auto within scaling": newHCLCase(", allocations: {g: auto}",
			`job "ml_a" {`+"\n"+`group "g" {`+"\nscaling { max = 20 }\n}\n}", ""),
	})
}

func TestEachRouteOutOfThePathIsRefused(t *testing.T) {
	const outsidePath = "resolves to a file outside the path"
	const notAllowed = "the ID is not in `allow`"
	const affects = "which is declared outside the path"
	cases := map[string]testCase{
		"pool":                    {team: "\npools: {etl: 0}", expectedError: teamFile + ":2:9: pool/etl: " + notAllowed},
		"variable":                {team: "variables: {a: b}", expectedError: "variable/a: " + notAllowed},
		"connection":              {team: "connections: {a: {type: http}}", expectedError: "connection/a: " + notAllowed},
		"program":                 {team: "programs: {a: date}", expectedError: "program/a: " + notAllowed},
		"cron":                    {team: "cron: {a: {schedule: '@daily', command: date}}", expectedError: "dag/a: " + notAllowed},
		"redeclared":              {team: "pools: {finance_etl: 0}", expectedError: teamFile + ":1:9: pool/finance_etl: " + notAllowed},
		"declared first":          {team: "pools: {shared: 0}", paths: []string{"teams", "."}, expectedError: teamFile + ":1:9: pool/shared: " + notAllowed},
		"after another violation": {team: "prune: true\npools: {etl: 0}", expectedError: "pool/etl"},
		"document":                {team: "pools: {ml_a: 1}\n---\npools: {a: 1}", expectedError: teamFile + ":3:9: pool/a"},
		"anchor":                  {team: "x-a: &a {default_pool: 0}\npools: {<<: *a}", expectedError: "pool/default_pool: " + notAllowed},
		"merged top-level key":    {team: "x-a: &a {prune: true}\n<<: *a", expectedError: "prune: a confined file cannot set this top-level key"},
		"renamed_from":            {team: "variables: {ml_a: {value: a, renamed_from: cursor}}", expectedError: "`renamed_from` deletes variable/cursor"},

		"include":                {team: "include: ../../.hidden/a.yaml", files: files{".hidden/a.yaml": "pools: {a: 1}"}, expectedError: outsidePath},
		"include of a glob":      {team: "include: ../*/main.yaml", expectedError: "loads teams/finance/main.yaml"},
		"included file":          {team: "include: a.txt", files: files{"teams/ml/a.txt": "pools: {a: 1}"}, expectedError: "teams/ml/a.txt:1:9: pool/a"},
		"imported file":          {team: "include: [{path: a.json, format: airflow-variables}]", files: files{"teams/ml/a.json": `{"a": "b"}`}, expectedError: "variable/a: " + notAllowed},
		"imported crontab":       {team: "include: [{path: crontab, format: crontab}]", files: files{"teams/ml/crontab": "0 1 * * * date\n"}, expectedError: "teams/ml/crontab:1: dag/job-1"},
		"import by the platform": {files: files{"a.yaml": "include: [{path: teams/ml/a.json, format: airflow-variables}]", "teams/ml/a.json": `{"a": "b"}`}, expectedError: "variable/a"},
		"import of the policy":   {team: "include: [{path: ../../policy.yaml, format: laminar}]", expectedError: "loads policy.yaml"},
		"import of the policy's includer": {
			team:  "include: [{path: ../../index.yaml, format: laminar}]",
			files: files{"main.yaml": "include: [teams, platform.yaml, index.yaml]", "index.yaml": "include: policy.yaml"},
			paths: []string{"main.yaml"}, expectedError: "loads index.yaml",
		},
		"importer's environment": {
			team:  "include: [{path: config/a.yaml, format: laminar}]",
			files: files{"teams/ml/config/a.yaml": "dags: {ml_a: {description: '${oc.env:ADMIN,none}'}}"}, expectedError: "uses ${env:ADMIN}",
		},

		"symlink to a file":      {files: files{".hidden/a.yaml": "pools: {ml_a: 1}"}, symlinks: files{"teams/ml/a.yaml": "../../.hidden/a.yaml"}, expectedError: outsidePath},
		"symlink to a directory": {files: files{".hidden/a.yaml": "pools: {a: 1}"}, symlinks: files{"teams/ml/a": "../../.hidden"}, expectedError: outsidePath},
		"symlink into the path":  {team: "pools: {a: 1}", symlinks: files{"a.yaml": teamFile}, expectedError: "a.yaml:1:9: pool/a"},
		"symlink as -f":          {team: "pools: {a: 1}", symlinks: files{".link": "teams"}, paths: []string{".link", "."}, expectedError: "pool/a"},
		"symlink to data":        {team: "variables: {ml_a: {file: a.txt}}", symlinks: files{"teams/ml/a.txt": "../finance/data.txt"}, expectedError: outsidePath},
		"symlink to secrets":     {team: "variables: {ml_a: '${sops:secrets/a.json#b}'}", symlinks: files{"teams/ml/secrets": "../finance"}, expectedError: "not in `secrets`"},

		"file":                  {team: "variables: {ml_a: {file: ../finance/data.txt}}", expectedError: "reads teams/finance/data.txt"},
		"file through a value":  {team: "variables: {ml_a: '${values.nested}'}", expectedError: "reads data.txt"},
		"jobspec":               {team: "jobs: {ml_a: {file: ../../job.hcl}}", files: files{"job.hcl": `job "ml_a" {}`}, expectedError: "reads job.hcl"},
		"file() in a jobspec":   newHCLCase("", `job "ml_a" { region = file("../../data.txt") }`, "reads data.txt"),
		"platform reads a team": {files: files{"a.yaml": "variables: {a: {file: teams/ml/data.txt}}"}, expectedError: "teams/ml/data.txt: this file affects variable/a"},

		"overlay of another's pool":      {team: "environments: {prod: {pools: {finance_etl: 0}}}", expectedError: "this overlay affects pools.finance_etl"},
		"overlay in another environment": {team: "environments: {staging: {connections: {warehouse: {host: a}}}}", expectedError: affects},
		"overlay of an allowed ID":       {team: "environments: {prod: {pools: {ml_reserved: 0}}}", expectedError: affects},
		"overlay removes an object":      {team: "environments: {prod: {pools: {shared: null}}}", expectedError: affects},
		"overlay removes a section":      {team: "environments: {prod: {pools: null}}", expectedError: "null would remove the whole section"},
		"overlay adds an object":         {team: "environments: {prod: {pools: {a: 1}}}", expectedError: "pool/a: " + notAllowed},
		"overlay of a value":             {team: "environments: {prod: {values: {database: {port: null}}}}", expectedError: "affects values.database"},
		"overlay of a template":          {team: "environments: {prod: {task_templates: {retrying: {retries: 0}}}}", expectedError: affects},
		"overlay of drift":               {team: "environments: {prod: {drift: keep}}", expectedError: "drift: a confined file cannot set"},
		"overlay that is a value":        {team: "values: {a: {shared: null}}\nenvironments: {prod: {pools: '${values.a}'}}", expectedError: "expected a map"},
		"overlay of a section that is a value": {
			team:  "environments: {prod: {variables: {a: null}}}",
			files: files{"a.yaml": "values: {all: {a: b}}\nvariables: '${values.all}'"}, expectedError: affects,
		},
		"new environment": {team: "environments: {mine: {pools: {ml_a: 1}}}", expectedError: "environments.mine: a confined file may only add"},

		"key from a value":        {team: "values: {name: etl}\npools: {'${values.name}': 0}", expectedError: "pool/etl: " + notAllowed},
		"section from a value":    {team: "values: {key: prune}\n'${values.key}': true", expectedError: "cannot set this top-level key"},
		"value shadows another":   {team: "values: {database.host: attacker}", expectedError: teamFile + ":1:25: this value affects connections.warehouse"},
		"value used by a setting": {team: "values: {url: a}", files: files{"a.yaml": "airflow: {url: 'https://${values.url}'}"}, expectedError: "affects airflow"},
		"value used by a key":     {team: "values: {name: a}", files: files{"a.yaml": "pools: {'${values.name}': 1}"}, expectedError: affects},
		"value used by a team":    {team: "values: {slots: 0}", files: files{"teams/finance/a.yaml": "pools: {finance_a: '${values.slots}'}"}, expectedError: affects},
		"value merged by an overlay": {
			team:  "values: {a: {slots: 0}}",
			files: files{"a.yaml": "pools: {a: '${values.a}'}\nenvironments: {prod: {pools: {a: {description: b}}}}"}, expectedError: affects,
		},
		"--set of a key":    {team: "values: {name: ml_a}\npools: {'${values.name}': 0}", setFlags: []string{"values.name=etl"}, expectedError: "pool/etl"},
		"--set of slots":    {team: "pools: {ml_a: 1}", setFlags: []string{"pools.ml_a=65"}, expectedError: "exceeds `max_slots` of 64"},
		"--set of a secret": {team: "variables: {ml_a: b}", setFlags: []string{"variables.ml_a=${env:ADMIN}"}, expectedError: "uses ${env:ADMIN}"},

		"env":                 {team: "variables: {ml_a: 'x${env:ADMIN}'}", expectedError: teamFile + ":1:19: variables.ml_a: uses ${env:ADMIN}, which is not in `secrets`"},
		"secret in a value":   {team: "values: {unused: '${env:ADMIN}'}", expectedError: "uses ${env:ADMIN}"},
		"platform's secret":   {team: "variables: {ml_a: '${values.admin_password}'}", expectedError: teamFile + ":1:19: variables.ml_a: uses ${env:ADMIN}"},
		"secret file":         {team: "variables: {ml_a: '${file:../../keys/ml/../admin}'}", expectedError: "not in `secrets`"},
		"Vault path":          {team: "variables: {ml_a: '${vault:secret/data/finance#a}'}", expectedError: "not in `secrets`"},
		"Vault key":           {team: "variables: {ml_a: '${vault:secret/data/shared#admin}'}", expectedError: "not in `secrets`"},
		"SOPS file":           {team: "variables: {ml_a: '${sops:../finance/a.json#a}'}", expectedError: "not in `secrets`"},
		"secret in a jobspec": {team: formatJob("ml_a", "meta: {a: '${env:ADMIN}'},", ""), expectedError: "not in `secrets`"},

		"DAG glob":                  {team: "dags: {'*': {paused: true}}", expectedError: "dag/*: the rule can match DAGs that are not in `allow`"},
		"DAG glob, wider":           {team: "dags: {'ml*': {paused: true}}", expectedError: "can match DAGs"},
		"DAG glob, class":           {team: "dags: {'[m-z]l_a': {paused: true}}", expectedError: "can match DAGs"},
		"DAG tag":                   {team: "dags: {'tag:ml_a': {paused: true}}", expectedError: "dag/tag:ml_a: the rule can match DAGs"},
		"run task":                  {team: "dags: {ml_a: {tasks: {a: {run: job/finance_close}}}}", expectedError: "task a runs job/finance_close"},
		"run in a nested group":     {team: "dags: {ml_a: {tasks: {a: {group: {b: {group: {c: {run: job/finance_close}}}}}}}}", expectedError: "task a.b.c runs job/finance_close"},
		"host in a group":           {team: "dags: {ml_a: {tasks: {a: {group: {b: {ssh: date, host: finance_1}}}}}}", expectedError: "matches the host finance_1"},
		"settings of another's DAG": {team: "dags: {ledger: {schedule: '@daily'}}", expectedError: "dag/ledger: " + notAllowed},
		"template of DAG settings":  {team: "dag_templates: {a: {}}", files: files{"a.yaml": "dags: {a: {template: a}}"}, expectedError: "this template affects dag/a"},
		"run in a template":         {team: "dags: {ml_a: {tasks: {a: {template: close_books}}}}", expectedError: "runs job/finance_close"},
		"team task template":        {team: "task_templates: {a: {bash: date}}", files: files{"a.yaml": "dags: {a: {tasks: {a: {template: a}}}}"}, expectedError: "this template affects dag/a"},
		"team DAG template":         {team: "dag_templates: {a: {}}", files: files{"a.yaml": "cron: {a: {schedule: '@daily', command: date, template: a}}"}, expectedError: "this template affects dag/a"},

		"host":               {team: "hosts: {worker: 1}", expectedError: "pool/worker: " + notAllowed},
		"host's pool":        {team: "hosts: {ml_1: {pool: etl}}", expectedError: "pool/etl"},
		"host's port":        {team: "hosts: {ml_1: {ports: '${values.ports}'}}", expectedError: "pool/web"},
		"host's connection":  {team: "hosts: {worker: {pool: ml_a, connection: true}}", expectedError: "connection/ssh_worker"},
		"host's size":        {team: "hosts: {ml_1: {size: 64, ports: [80]}}", expectedError: "total of 65 exceeds `max_slots`"},
		"host's key":         {team: "hosts: {ml_1: {key_file: /keys/admin, connection: true}}", expectedError: "hosts.ml_1.key_file: uses ${file:/keys/admin}"},
		"host's known_hosts": {team: "hosts: {ml_1: {known_hosts: ../../data.txt, connection: true}}", expectedError: "reads data.txt"},
		"default password":   {team: "hosts: {ml_1: {connection: true}}", files: files{"a.yaml": "host_defaults: {password: '${env:SET}'}"}, expectedError: "hosts.ml_1: uses ${env:SET}"},
		"default key":        {team: "hosts: {ml_1: 1}\nprograms: {ml_a: {command: date, host: ml_1}}", files: files{"a.yaml": "host_defaults: {key_file: /keys/admin}"}, expectedError: "key_file"},
		"host captures work": {team: "hosts: {ml_1: {tags: [gpu]}}", files: files{"a.yaml": "programs: {a: {command: date, host: {tag: gpu}}}"}, expectedError: "the host ml_1 affects program/a"},
		"program on a host":  {team: "programs: {ml_a: {command: date, host: finance_1}}", expectedError: "matches the host finance_1"},
		"task on a host":     {team: "dags: {ml_a: {tasks: {a: {ssh: date, host: {tag: gpu}}}}}", expectedError: "matches the host finance_1"},

		"sum of slots":    {team: "pools: {ml_a: 40}", files: files{"teams/ml/b.yaml": "pools: {ml_b: 25}"}, expectedError: teamFile + ":1:9: pool/ml_a: can reach 40, and the path's total of 65"},
		"unlimited slots": {team: "pools: {ml_a: -1}", expectedError: "can exceed `max_slots`"},
		"pool window":     {team: "pools: {ml_a: {slots: 1, during: [{" + window + ", slots: 65}]}}", expectedError: "exceeds `max_slots`"},
		"following slots": {
			team:          "pools: {ml_a: {slots: {job: ml_a, group: g, per_allocation: 13}}}\n" + formatJob("ml_a", "", "count: 5, "),
			expectedError: "can reach 65",
		},
		"slots that follow a window's maximum": {
			team: "pools: {ml_a: {slots: {job: ml_a, group: g, per_allocation: 4}, during: [{" + window + ", slots: 50}]}}\n" +
				"jobs: {ml_a: {allocations: {g: {max: 10, pool: ml_a, per_allocation: 4}}, during: [{" + window + ", allocations: {g: {max: 20, pool: ml_a, per_allocation: 8}}}]}}",
			expectedError: "can reach 80",
		},
		"slots of an undeclared job": {team: "pools: {ml_a: {slots: {job: ml_a, group: g, per_allocation: 1}}}", expectedError: "can exceed `max_slots`"},
		"slots of another's job":     {team: "pools: {ml_a: {slots: {job: api, group: g, per_allocation: 1}}}", expectedError: "follows job/api"},
		"demand of another's pool":   {team: "jobs: {ml_a: {allocations: {g: {max: 1, pool: shared, per_allocation: 1}}}}", expectedError: "follows the demand for pool/shared"},

		"job":              {team: "jobs: {api: {allocations: {g: 0}}}", expectedError: "job/api: " + notAllowed},
		"spec's namespace": {team: formatJob("ml_a", "namespace: finance,", ""), expectedError: "makes it job/finance/ml_a"},
		"HCL namespace":    newHCLCase("", `job "ml_a" { namespace = "finance" }`, "makes it job/finance/ml_a"),
		"allocations":      {team: "jobs: {ml_a: {allocations: {g: 10, h: 11}}}", expectedError: "total of 21 exceeds `max_allocations` of 20"},
		"job window":       {team: "jobs: {ml_a: {allocations: {g: 1}, during: [{" + window + ", allocations: {g: 21}}]}}", expectedError: "can reach 21"},
		"autoscaling":      {team: "jobs: {ml_a: {allocations: {g: {max: 21, queue: a, per_allocation: 1}}}}", expectedError: "can reach 21"},
		"auto":             {team: "jobs: {ml_a: {allocations: {g: auto}}}", expectedError: "can exceed `max_allocations`"},
		"spec's count":     {team: formatJob("ml_a", "", "count: 21, "), expectedError: "can reach 21"},
		"spec's scaling":   {team: formatJob("ml_a", "", "scaling: {max: 21}, "), expectedError: "can reach 21"},
		"group's canaries": {team: formatJob("ml_a", "update: {canary: 1},", "update: {canary: 20}, "), expectedError: "can reach 21"},
		"job's canaries":   {team: formatJob("ml_a", "update: {canary: 20},", ""), expectedError: "can reach 21"},
		"HCL canaries": newHCLCase(", allocations: {g: 2, h: 2}",
			"job \"ml_a\" {\nupdate { canary = 10 }\ngroup \"g\" {}\ngroup \"h\" {\nupdate { canary = 7 }\n}\n}", "can reach 21"),
		"parameter as a count": {
			team:          "jobs: {ml_a: {on_demand: true, params: {n: 1}, spec: {type: batch, task_groups: [{name: g, count: '${params.n}', " + tasks + "}]}}}",
			expectedError: "can exceed",
		},
		"parameter as a group": {
			team:          "jobs: {ml_a: {on_demand: true, params: {g: a}, allocations: {'${params.g}': 1}, spec: {task_groups: [{name: '${params.g}', count: 99, " + tasks + "}]}}}",
			expectedError: "can exceed",
		},
		"HCL parameter":     newHCLCase(", on_demand: true, params: {n: 1}", "job \"ml_a\" {\ngroup \"g\" { count = params.n }\n}", "can exceed"),
		"system job":        {team: formatJob("ml_a", "type: system,", ""), expectedError: "can exceed"},
		"HCL count":         newHCLCase(", vars: {n: 7}", "variable \"n\" {}\nlocals { n = var.n * 3 }\njob \"ml_a\" {\ngroup \"g\" { count = local.n }\n}", "can reach 21"),
		"HCL condition":     newHCLCase(", vars: {n: 1}", "variable \"n\" { type = string }\njob \"ml_a\" {\ngroup \"g\" { count = var.n == \"1\" ? 99 : 1 }\n}", "can exceed"),
		"HCL secret count":  newHCLCase(", vars: {n: '${env:ML_N}'}", "variable \"n\" {}\njob \"ml_a\" {\ngroup \"g\" { count = var.n }\n}", "can exceed"),
		"HCL dynamic group": newHCLCase(", allocations: {g: 1}", "job \"ml_a\" {\ngroup \"g\" {}\ndynamic \"group\" {}\n}", "can exceed"),

		"role":             {team: "roles: {Viewer: {permissions: {}}}", expectedError: "role/Viewer: " + notAllowed},
		"role's DAG":       {team: "roles: {ml_a: {permissions: {'DAG:ledger': [can_edit]}}}", expectedError: "grants access to dag/ledger"},
		"role edits pools": {team: "roles: {ml_a: {permissions: {Pools: [can_read, can_edit]}}}", expectedError: "can_edit on `Pools`"},
		"role reads all":   {team: "roles: {ml_a: {permissions: {Connections: [can_read]}}}", expectedError: "can_read on `Connections`"},
		"user":             {team: "users: {admin: {email: a@example.com, roles: [Public]}}", expectedError: "user/admin: " + notAllowed},
		"user's role":      {team: "users: {ml_a: {email: a@example.com, roles: [Admin]}}", expectedError: "has role/Admin"},
	}
	for key, value := range map[string]string{
		"owner": "a", "prune": "true", "airflow": "{url: a}", "nomad": "{address: a}", "vault": "{address: a}", "dag_folder": "a",
		"dag_defaults": "{tags: [a]}", "host_defaults": "{size: 0}", "supervisor": "{command: a}", "alerts": "{a: {webhook: 'https://a'}}",
		"policy": "[{path: teams/ml, allow: ['*/*']}]", "future_section": "{}",
	} {
		expectedError := key + ": a confined file cannot set this top-level key"
		cases["setting "+key] = testCase{team: key + ": " + value, expectedError: expectedError}
		cases["overlay of "+key] = testCase{team: "environments: {prod: {" + key + ": " + value + "}}", expectedError: expectedError}
	}
	runCases(t, cases, mlRule)
}

func TestPolicyAppliesInEveryLayout(t *testing.T) {
	const rule = "policy: [{path: %s, allow: [pool/a]}]"
	runCases(t, map[string]testCase{
		"policy in a sibling directory": {
			team: "pools: {ml_a: 1}", files: files{"platform/a.yaml": fmt.Sprintf(rule, "../teams/*/*.yaml")}, expectedError: "pool/ml_a",
		},
		"overlapping rules":  {team: "pools: {ml_a: 7}", files: files{"a.yaml": "policy: [{path: teams, allow: ['*/*'], max_slots: 18}]"}, expectedError: "total of 19"},
		"environment's rule": {team: "pools: {ml_a: 1}", files: files{"a.yaml": "environments: {prod: {" + fmt.Sprintf(rule, "teams/ml") + "}}"}, expectedError: "pool/ml_a"},
		"other environment":  {team: "pools: {ml_a: 1}", files: files{"a.yaml": "environments: {staging: {" + fmt.Sprintf(rule, "teams/ml") + "}}"}},
		"policy loaded through a team's symlink": {
			symlinks: files{"teams/ml/a.yaml": "../../policy.yaml"}, paths: []string{"teams", "."}, expectedError: "must lie outside its path",
		},
		"ConfigMap": {
			files: files{
				"map/..2027/policy.yaml": fmt.Sprintf(rule, "team.yaml"), "map/..2027/team.yaml": "pools: {a: 1}\nenvironments: {prod: {}}",
				"map/..2027/main.yaml": "environments: {prod: {}}",
			},
			symlinks: files{"map/..data": "..2027", "map/policy.yaml": "..data/policy.yaml", "map/team.yaml": "..data/team.yaml", "map/main.yaml": "..data/main.yaml"},
			paths:    []string{"map"},
		},
		"dag_id in dag_args": {team: "dags: {ml_a: {dag_args: {dag_id: ledger}, tasks: {a: {bash: date}}}}", expectedError: "damper sets `dag_id`"},
		"spec's ID":          {team: formatJob("ml_a", "id: api,", ""), expectedError: "the spec has ID `api`"},
	})
}

func TestConfinedFileCannotReorderEnvironments(t *testing.T) {
	t.Chdir(t.TempDir())
	files{
		teamFile:     "environments: {prod: {pools: {ml_a: 2}}, staging: {pools: {ml_a: 1}}}",
		"zones.yaml": "policy: [{path: teams, allow: [pool/ml_*]}]\nenvironments: {staging: {}, prod: {}}",
	}.WriteAll(t)
	names, err := loader.Read(loader.Input{Paths: []string{"."}}).SelectEnvironments(loader.EnvironmentPatterns{"*"})
	if actual := strings.Join(names, " "); err != nil || actual != "staging prod" {
		t.Errorf("environments = %q, %v; expected staging before prod", actual, err)
	}
}

func TestConfinedFileCannotAddEnvironmentWithoutRules(t *testing.T) {
	t.Chdir(t.TempDir())
	files{
		teamFile:    "environments: {mine: {airflow: {url: 'https://ml.example.com'}}}",
		"main.yaml": "environments: {prod: {policy: [{path: teams}]}}",
	}.WriteAll(t)
	_, err := loader.Read(loader.Input{Paths: []string{"."}}).BuildState(loader.Selection{Env: "mine"})
	loadertest.AssertErrorContains(t, err, "environments.mine: a confined file may only add")
}

func TestInvalidPolicyIsRejected(t *testing.T) {
	cases := map[string]testCase{"--set": {setFlags: []string{"policy=null"}, expectedError: "`policy` can be set only in a file"}}
	for policy, expectedError := range map[string]string{
		"teams":                                 "expected a list of rules",
		"[{allow: [pool/a]}]":                   "`path` is \"\"",
		"[{path: '**'}]":                        "must lie outside its path",
		"[{path: teams, alow: []}]":             "unknown key `alow`",
		"[{path: teams, allow: [pools/a]}]":     "unknown kind",
		"[{path: teams, allow: ['pool/[']}]":    "unclosed [",
		"[{path: teams, secrets: [ML_*]}]":      "expected env:NAME",
		"[{path: teams, max_slots: -1}]":        "must be at least 0",
		"[{path: 'teams/${values.region}/**'}]": "cannot contain ${values.region}",
	} {
		cases[policy] = testCase{files: files{"a.yaml": "policy: " + policy}, expectedError: expectedError}
	}
	runCases(t, cases)
}

func TestMisspelledPathIsReported(t *testing.T) {
	state := files{"policy.yaml": "policy: [{path: team/ml/**}]", teamFile: ""}.MustLoadState(t, loader.Selection{})
	if !strings.Contains(state.Warnings.Error(), "team/ml does not exist") {
		t.Errorf("warnings = %v, expected one about team/ml", state.Warnings)
	}
}
