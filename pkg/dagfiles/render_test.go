package dagfiles

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/damper-ctl/damper/pkg/desired"
)

func TestRenderMatchesGoldenFile(t *testing.T) {
	files := Render(loadState(t, readTestFile(t, "testdata/report.yaml")))
	if diff := cmp.Diff(readTestFile(t, "testdata/report.py"), files[0].Source); diff != "" {
		t.Error(diff)
	}
}

func TestModuleAllocatesUniqueNames(t *testing.T) {
	m := newPythonModule("dag")
	actual := []string{m.addImport("a.f"), m.addImport("b.f"), m.addImport("a.f"), m.addImport("a.dag")}
	for _, id := range []string{"f_2", "f", "a-b", "a.b", "class", "1st", "__builtins__", "é"} {
		actual = append(actual, m.allocateName(id))
	}
	const expected = "f f_2 f dag_2 f_2_2 f_3 a_b a_b_2 task_class task_1st task___builtins__ _"
	if strings.Join(actual, " ") != expected {
		t.Errorf("names = %v, expected %s", actual, expected)
	}
}

func TestEscapeJinjaPreservesLiteralText(t *testing.T) {
	for text, expected := range map[string]string{
		"echo ${HOME}": "echo ${HOME}",
		"./a.sh":       "./a.sh{# not a template file #}",
		"${#a} b.sh":   "{% raw %}${#a} b.sh{% endraw %}",
		"a\n":          "{% raw %}a\n{% endraw %}",
		"a\r\n":        `{{ "a\r\n" }}`,
		"{% endraw %}": `{{ "{% endraw %}" }}`,
	} {
		if actual := escapeJinja(text, false); actual != expected {
			t.Errorf("escapeJinja(%q) = %q, expected %q", text, actual, expected)
		}
	}
}

// BenchmarkRender measures loading and rendering 1,000 DAGs of five tasks.
func BenchmarkRender(b *testing.B) {
	var yaml strings.Builder
	yaml.WriteString("hosts: {a: 8, b: 8, c: 16}\ndag_defaults: {default_args: {retries: 2}}\ndags:\n")
	for i := range 1000 {
		fmt.Fprintf(&yaml, `  dag_%d: {schedule: "0 6 * * *", tasks: {a: {bash: ./a.sh}, b: {ssh: ./b.sh, host: "*", after: a}, `+
			`c: {python: etl.c, args: {day: "{{ ds }}"}, after: a}, d: {empty: true, after: [b, c]}, e: {bash: make, after: d}}}`+"\n", i)
	}
	for b.Loop() {
		Render(loadState(b, yaml.String()))
	}
}

func TestEscapeJinjaPreservesNonJinjaTagsInTemplate(t *testing.T) {
	for text, expected := range map[string]string{
		"n=${#a[@]} {{ ds }}; ./b.sh":             "n={% raw %}${#{% endraw %}a[@]} {{ ds }}; ./b.sh{# not a template file #}",
		"{{range .A}}{{end}} {{ ds }}":            "{% raw %}{{range .{% endraw %}A}}{% raw %}{{end}}{% endraw %} {{ ds }}",
		"{% raw %}{{.A}}{% endraw %} {{ ds }}":    "",
		"{{ '${#' ~ ds }} {{ var.value.a }} {##}": "",
	} {
		if expected == "" {
			expected = text
		}
		if actual := escapeJinja(text, true); actual != expected {
			t.Errorf("escapeJinja(%q) = %q, expected %q", text, actual, expected)
		}
	}
}

func TestSSHCommandOmitsSecretVariables(t *testing.T) {
	exportLines, sessionEnv := splitSSHEnvironment(new(desired.Task), map[string]string{"A": "it's", "TOKEN": "{{ var.value.t }}"})
	const expected = `export A='it'\''s'` + "\n" + `: "${TOKEN?sshd dropped it; add it to AcceptEnv}"` + "\n"
	if exportLines != expected || len(sessionEnv) != 1 || sessionEnv["TOKEN"] == "" {
		t.Errorf("exports = %q, session environment = %v; expected %q and only TOKEN", exportLines, sessionEnv, expected)
	}
}

func TestRenderImportsEachCallbackInList(t *testing.T) {
	python := Render(loadState(t, "dags: {d: {tasks: {t: {operator: a.B, args: {sla_callback: [a.f, a.g]}}}}}"))[0].Source
	if !strings.Contains(python, "sla_callback=[f, g]") {
		t.Errorf("expected sla_callback=[f, g] in:\n%s", python)
	}
}
