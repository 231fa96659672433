package params

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"text/template"
)

// generateValues returns fixed values and seeded random ones that consist of shell and template syntax.
func generateValues() []string {
	fragments := []string{"'", `"`, "`", `\`, "$", "${X}", "$(echo x)", "{{", "}}", "{", "%{", "\n", " ", ";", "#", "*", "EOF", "é", "a", "${params.v}"}
	random := rand.New(rand.NewPCG(19, 19))
	values := []string{"", "2026-01-05", "-n"}
	for range 20 {
		var value strings.Builder
		for range 1 + random.IntN(8) {
			value.WriteString(fragments[random.IntN(len(fragments))])
		}
		values = append(values, value.String())
	}
	return values
}

func TestSplitReplacesEachReferenceOnce(t *testing.T) {
	values := map[string]string{"a": "${params.b}", "b": "2"}
	const text = "${params.a} ${params.b} $${params.a} ${params.c} ${other} ${params.a"
	if actual, expected := Join(Split(text, values)), "${params.b} 2 ${params.a} ${params.c} ${other} ${params.a"; actual != expected {
		t.Errorf("Join(Split) = %q, expected %q", actual, expected)
	}
	if actual, expected := ListReferences(text), []string{"a", "b", "c", ""}; !slices.Equal(actual, expected) {
		t.Errorf("ListReferences = %q, expected %q", actual, expected)
	}
}

func TestFindScriptIndex(t *testing.T) {
	for command, expected := range map[string]int{
		"/bin/sh -c X": 2, "bash -euo pipefail -c X arg": 4, "env A=1 bash --login -ec -- X": 6, "bash -c -x X": 3,
		"sh file -c X": -1, "python3 -c X": -1, "sh -c": -1, "bash --norc file": -1,
	} {
		if actual := FindScriptIndex(strings.Fields(command)); actual != expected {
			t.Errorf("FindScriptIndex(%s) = %d, expected %d", command, actual, expected)
		}
	}
}

func TestShellReadsValueAsText(t *testing.T) {
	// Each line prints <VALUE_>.
	lines := []string{
		`printf '<%s_>' ${params.v}`,
		`printf %s "<${params.v}_>"`,
		`printf %s '<${params.v}_>'`,
		`printf %s "$(printf '<%s_>' ${params.v})"`,
		"printf %s \"`printf '<%s_>' ${params.v}`\"",
		`prefix='<'; printf %s "$prefix${params.v}_>"`,
		`printf %s "<${UNSET:-${params.v}}_>" # it's ${params.v}`,
		"printf %s \"$(cat <<EOF\n<${params.v}_>\nEOF\n)\"",
	}
	for _, shell := range []string{"sh", "bash"} {
		for _, value := range generateValues() {
			script, err := FormatScript(Split(strings.Join(lines, "\n"), map[string]string{"v": value}))
			if err != nil {
				t.Fatal(err)
			}
			cmd := exec.CommandContext(t.Context(), shell, "-c", script)
			cmd.Env = append(cmd.Environ(), "DAMPER_PARAM_v="+value)
			actual, err := cmd.CombinedOutput()
			if expected := strings.Repeat("<"+value+"_>", len(lines)); string(actual) != expected {
				t.Errorf("%s printed %q, %v; expected %q from:\n%s", shell, actual, err, expected, script)
			}
		}
	}
}

func TestValueDoesNotCombineWithAdjacentShellSyntax(t *testing.T) {
	for _, testCase := range []struct{ script, value, expected string }{
		{`echo ${params.v}>file; cat file`, "2", "2\n"},
		{"cat <<EOF\n${params.v}\nrest\nEOF", "EOF", "EOF\nrest\n"},
		{`printf '%s|' "a\${params.v}" a\${params.v} 'a\${params.v}' a\\${params.v}`, "b c", `a\b c|a\b c|a\b c|a\b c|`},
		{`printf '%s|' "a\${params.v}" a\${params.v} 'a\${params.v}' a\\${params.v}`, "b", `a\b|a\b|a\b|a\b|`},
		{"cat <<EOF\nE${params.v}\nrest\nEOF", "OF", "EOF\nrest\n"},
		{`echo x{1,${params.v}}`, "a,b", "x1 xa,b\n"},
		{`echo {${params.v}}`, "1..3", "{1..3}\n"},
		{`echo ~${params.v}`, "root", "~root\n"},
		{`touch b; echo [${params.v}]`, "a-c", "[a-c]\n"},
		{`${params.v} 2>/dev/null; echo "$? $A"`, "A=b", "127 \n"},
		{`${params.v}=b 2>/dev/null; echo "$? $A"`, "A", "127 \n"},
		{`${params.v} 2>/dev/null; echo $?`, "if", "127\n"},
		{`x=a/b.c; echo "${x/${params.v}/d}"`, "a/b", "d.c\n"},
		{`x=abc; echo "${x:${params.v}}" $((5-${params.v}))`, "-1", "c 6\n"},
		{`x=(a b); x[${params.v}]=c; echo "${x[${params.v}]}"`, "1", "c\n"},
	} {
		script, err := FormatScript(Split(testCase.script, map[string]string{"v": testCase.value}))
		if err != nil {
			t.Fatal(err)
		}
		cmd := exec.CommandContext(t.Context(), "bash", "-c", script)
		cmd.Dir = t.TempDir()
		cmd.Env = append(cmd.Environ(), "DAMPER_PARAM_v="+testCase.value)
		if actual, err := cmd.CombinedOutput(); string(actual) != testCase.expected {
			t.Errorf("%s printed %q, %v; expected %q", script, actual, err, testCase.expected)
		}
	}
	if script, err := FormatScript(Split("cat <<'EOF'\n${params.v}\nEOF", map[string]string{"v": "EOF"})); err == nil {
		t.Errorf("FormatScript = %q, expected an error for a value that is the quoted delimiter", script)
	}
}

func TestFormatScriptRejectsValueThatCannotBeQuoted(t *testing.T) {
	for script, expectedError := range map[string]string{
		`echo $((${params.v} + 1))`:     "is not an integer",
		"cat <<'EOF'\n${params.v}\nEOF": "quoted delimiter",
	} {
		if _, err := FormatScript(Split(script, map[string]string{"v": "a b"})); err == nil || !strings.Contains(err.Error(), expectedError) {
			t.Errorf("%s: error = %v, expected %q", script, err, expectedError)
		}
		if actual, err := FormatScript(Split(script, map[string]string{"v": "7"})); actual != strings.ReplaceAll(script, "${params.v}", "7") {
			t.Errorf("%s: with an integer, FormatScript = %q, %v", script, actual, err)
		}
	}
}

func TestFormatScriptRejectsValueInUnparsableScript(t *testing.T) {
	const script = `echo "${params.v}`
	if _, err := FormatScript(Split(script, map[string]string{"v": "7"})); err == nil || !strings.Contains(err.Error(), "parse the script") {
		t.Errorf("error = %v, expected a parse error", err)
	}
	if actual, err := FormatScript(Split(script, nil)); actual != script {
		t.Errorf("without values, FormatScript = %q, %v", actual, err)
	}
}

func TestTemplateEngineReadsValueAsText(t *testing.T) {
	const text = "${params.v}|{${params.v}}|{{ print ${params.v} }}|{{/* \" */}}{{ print \"\\\"${params.v}-${params.v}\" }}|{{ `${params.v}` -}}  ${params.v}"
	for _, delimiters := range [][2]string{{"{{", "}}"}, {"[[", "]]"}} {
		source := strings.NewReplacer("{{", delimiters[0], " }}", " "+delimiters[1], "/}}", "/"+delimiters[1], "-}}", "-"+delimiters[1]).Replace(text)
		for _, value := range generateValues() {
			formatted, err := Template{LeftDelimiter: delimiters[0], RightDelimiter: delimiters[1]}.Format(Split(source, map[string]string{"v": value}))
			if err != nil {
				t.Fatal(err)
			}
			functions := template.FuncMap{"env": func(string) string { return value }}
			parsed, err := template.New("").Delims(delimiters[0], delimiters[1]).Funcs(functions).Parse(formatted)
			if err != nil {
				t.Fatalf("parse %s: %v", formatted, err)
			}
			var actual strings.Builder
			err = parsed.Execute(&actual, nil)
			if expected := fmt.Sprintf(`%[1]s|{%[1]s}|%[1]s|"%[1]s-%[1]s|%[1]s%[1]s`, value); actual.String() != expected {
				t.Errorf("%s rendered %q, %v; expected %q", formatted, &actual, err, expected)
			}
		}
	}
}
