package loader_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

func TestAllErrorsAreReportedWithPositions(t *testing.T) {
	_, err := loadertest.Files{"a.yaml": `prune: true
pols: {}
pools:
  etl: {slot: 8}
  big: many
  low: -2
  who: ${values.sise}
variables:
  damper.x: 1
  none:
  typo: {value: 1, descripton: x}
connections:
  a b: {type: http, port: hunter2}
  c: {uri: "postgres://u:hunter2/x@h"}
dags:
  nightly: {paused: maybe}
values: {size: 1}
`, "b.yml": "pools: {etl: 1}"}.LoadState(t)
	loadertest.AssertErrorContains(t, err,
		"a.yaml:1:8: `prune` needs an `owner`",
		"a.yaml:2:1: unknown key `pols`; did you mean `pools`?",
		"a.yaml:4:9: pools.etl: unknown key `slot`; did you mean `slots`?",
		"a.yaml:5:8: pools.big.slots: expected a whole number",
		"a.yaml:6:8: pools.low: slots must be",
		"a.yaml:7:8: `values` has no `sise`; did you mean `size`?",
		"a.yaml:9:3: variables.damper.x: keys that start with",
		"a.yaml:10:8: variables.none: the variable has no value",
		"a.yaml:11:20: variables.typo: unknown key `descripton`; did you mean `description`?",
		"a.yaml:13:3: connections.a b: Airflow accepts only",
		"a.yaml:13:27: connections.a b: the port must be",
		"a.yaml:14:12: connections.c: expected a URI",
		"a.yaml:16:21: dags.nightly.paused: expected true or false",
		"b.yml:1:9: `pools.etl` is declared twice; the first is at a.yaml:4:3",
	)
	if errorCount := strings.Count(err.Error(), "\n") + 1; errorCount != 14 {
		t.Errorf("error count = %d, expected 14:\n%v", errorCount, err)
	}
}

func TestComposeRedactsAllSecrets(t *testing.T) {
	document, err := loadertest.Files{"a.yaml": `
values: {pw: hunter2}
airflow: {password: "${values.pw}", headers: {X-Key: hunter2}}
pools: {token_pool: 7}
variables:
  api_key: hunter2
  marked: {value: {hunter2: hunter2}, secret: true}
  nested: {db: {password: hunter2, user: visible}}
  json: '{"token": "hunter2"}'
  env: ${env:SET}
connections:
  a: {uri: "postgres://u:hunter2@h"}
  b: {type: http, password: hunter2, extra: {api_key: hunter2}}
`}.ReadTree(t).Compose(loader.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	text := string(yamlnode.Encode(document))
	if strings.Contains(text, "hunter2") || !strings.Contains(text, "visible") || !strings.Contains(text, "token_pool: 7") {
		t.Errorf("expected only the secrets to be redacted:\n%s", text)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("owner: a\nprune: true\npools: {a: 1, b: {slots: 2, during: [{from: '@daily', until: '0 7 * * *', slots: 1}]}}")
	f.Add("values: {a: {b: 1}}\nvariables: {a: '${values.a}', b: {value: '${env:SET}', secret: true}}\nenvironments: {e: {variables: {a: {b: ~}}}}")
	f.Add("x-a: &a {type: http}\nconnections: {a: {<<: *a, extra: {k: v}}, b: {uri: 'a://b:c@d:1/e?f=g'}}\ndags: {'a*': {paused: true}}")
	f.Add("jobs: {a: {spec: {task_groups: [{name: g, tasks: [{name: t, driver: d}]}]}, allocations: {g: auto}}}")
	f.Add("hosts: {h: {ports: {p: 1}}}\ndags: {a: {tasks: {t: {bash: x}, u: {ssh: y, host: h, after: [t]}}}}\nprograms: {p: {command: c}}")
	f.Chdir(f.TempDir())
	f.Fuzz(func(t *testing.T, yaml string) {
		if strings.Contains(yaml, "file:/") {
			t.Skip("the input references an absolute path")
		}
		tree := loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader(yaml), Getenv: loadertest.Getenv})
		for _, env := range append(tree.Environments(), "") {
			document, err := tree.Compose(loader.Selection{Env: env})
			output := fmt.Sprint(err)
			if err == nil {
				output = string(yamlnode.Encode(document))
			}
			if strings.Contains(output, "hunter2") && !strings.Contains(yaml, "hunter2") {
				t.Fatalf("output contains the secret: %s", output)
			}
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	for _, variableCount := range []int{5_000, 50_000} {
		var yaml strings.Builder
		yaml.WriteString("variables:\n")
		for i := range variableCount {
			fmt.Fprintf(&yaml, "  variable_%d: {value: value %d, description: Read by the DAG of that number}\n", i, i)
		}
		b.Run(fmt.Sprint(variableCount), func(b *testing.B) {
			for b.Loop() {
				if _, err := loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader(yaml.String())}).BuildState(loader.Selection{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// Records on the servers store the digest, so an upgrade must not change the digest.
func TestDigestIsStableAcrossReleases(t *testing.T) {
	state := loadertest.Files{
		"a.yaml": "include: [{path: v.json, format: airflow-variables}]\npools: {a: 1}\nvariables: {b: {file: b.txt}, c: '${file:token}'}\nenvironments: {prod: {}}",
		"b.yaml": "pools: {b: 2}",
		"b.txt":  "content",
		"token":  "excluded",
		"v.json": `{"d": "1"}`,
	}.MustLoadState(t, loader.Selection{Env: "prod", SetFlags: []string{"pools.a=3"}})
	const expectedLegacy = "178c7d94d4c92827573e24a93404ed6ba4b509b35dd0e8867d91ac68afc4a99f"
	if state.LegacyDigest != expectedLegacy {
		t.Errorf("LegacyDigest = %s, expected %s", state.LegacyDigest, expectedLegacy)
	}
	const expected = "14d87fb6d7c53b9f3aee63a89c20f28ea875a6f947de57b3e505524b5e4af6dd"
	if state.Digest != expected {
		t.Errorf("Digest = %s, expected %s", state.Digest, expected)
	}
}
