// Package docs_test validates the docs and the examples against the built binary.
package docs_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/yamlnode"
	"github.com/damper-ctl/damper/test/harness"
)

// readFiles returns the content of each file that matches globs, by its path in the repository.
func readFiles(t *testing.T, globs ...string) map[string]string {
	t.Helper()
	contentByPath := map[string]string{}
	for _, glob := range globs {
		paths, _ := filepath.Glob(filepath.Join(harness.FindRepoRoot(t), glob))
		if len(paths) == 0 {
			t.Fatalf("glob %s matches no file", glob)
		}
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			contentByPath[strings.TrimPrefix(path, harness.FindRepoRoot(t)+"/")] = string(data)
		}
	}
	return contentByPath
}

// readPages returns every page of the manual, with the README and the changelog.
func readPages(t *testing.T) map[string]string {
	t.Helper()
	return readFiles(t, "*.md", "docs/*.md", "docs/*/*.md")
}

var yamlBlockPattern = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")

func extractYAMLExamples(t *testing.T) map[string]string {
	examples := map[string]string{}
	for page, text := range readPages(t) {
		for i, match := range yamlBlockPattern.FindAllStringSubmatch(text, -1) {
			examples[fmt.Sprintf("%s, example %d", page, i+1)] = match[1]
		}
	}
	return examples
}

func TestExamplesAreValid(t *testing.T) {
	for name, yaml := range extractYAMLExamples(t) {
		t.Run(name, func(t *testing.T) {
			damper := harness.New(t)
			// testdata contains the files that the examples reference.
			if err := os.CopyFS(damper.Dir, os.DirFS("testdata")); err != nil {
				t.Fatal(err)
			}
			damper.WriteFile("main.yaml", yaml)
			if result := damper.ExpectExit(0, "validate", "-f", "main.yaml"); result.Stderr != "" {
				t.Errorf("validate printed warnings:\n%s", result.Stderr)
			}
		})
	}
}

func TestSchemaAcceptsExamplesAndRejectsTypos(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(harness.New(t).ExpectExit(0, "schema").Stdout))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("damper.json", document); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("damper.json")
	validateYAML := func(yaml string) error {
		nodes, errs := yamlnode.Parse("example", []byte(yaml))
		if len(errs) > 0 {
			return errs
		}
		value, _ := jsonschema.UnmarshalJSON(bytes.NewReader([]byte(nodes[0].JSON().Reveal())))
		return schema.Validate(value)
	}
	for _, documents := range []map[string]string{extractYAMLExamples(t), readFiles(t, "config/example/*.yaml"), readFiles(t, "config/pipeline/*.yaml")} {
		for name, yaml := range documents {
			if err := validateYAML(yaml); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	for _, yaml := range []string{
		"pols: {}", "pools: {a: {slot: 1}}", "pools: {a: many}", "variables: {a: {value: 1, descripton: x}}",
		"dags: {a: {paused: maybe}}", "environments: {a: {pools: {b: [1]}}}", "drift: ignore",
	} {
		if validateYAML(yaml) == nil {
			t.Errorf("the schema accepts the invalid document %s", yaml)
		}
	}
}

var damperCommandPattern = regexp.MustCompile(`(?m)(?:run:|entry:|-) damper ([^>\n]*)`)

func TestCIExamplesIgnoreAddressInConfig(t *testing.T) {
	for path, text := range readFiles(t, "config/ci/*") {
		t.Run(path, func(t *testing.T) {
			damper := harness.New(t)
			flagServer := airflowtest.New(t, 3)
			configServer := airflowtest.New(t, 3)
			damper.Setenv("AIRFLOW_USERNAME", "damper")
			damper.Setenv("AIRFLOW_PASSWORD", "damper")
			damper.WriteFile("state/main.yaml", "airflow: {url: "+configServer.URL+"}\npools: {etl: 1}")
			commands := damperCommandPattern.FindAllStringSubmatch(text, -1)
			for _, command := range commands {
				args := strings.Fields(command[1])
				for i, arg := range args { // NOMAD_ADDR is empty, as in a deployment without Nomad
					args[i] = strings.NewReplacer(`"$AIRFLOW_URL"`, flagServer.URL, `"$NOMAD_ADDR"`, "", `"$VAULT_ADDR"`, "", `"$RUNNER_TEMP/plan.json"`, "plan.json").Replace(arg)
				}
				damper.ExpectExit(0, args...)
			}
			_, isApplied := flagServer.Pool("etl")
			if len(commands) == 0 || len(configServer.Requests()) > 0 || isApplied != strings.Contains(text, "--once") {
				t.Errorf("%d commands, applied: %v, requests to the address in the configuration: %v", len(commands), isApplied, configServer.Requests())
			}
		})
	}
}
