package jobspec

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"
	"golang.org/x/text/unicode/norm"
	"pgregory.net/rapid"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

func TestKeyStylesDecodeToSameJob(t *testing.T) {
	snakeCaseSpec := loadInlineSpec(t, formatJobWithTask("kill_timeout: 30s, resources: {memory_mb: 64}, templates: [{embedded_tmpl: x}]"))
	for _, text := range []string{
		"Job: {TaskGroups: [{Name: g, Tasks: [{Name: t, Driver: exec, KillTimeout: 30000000000, Resources: {MemoryMB: 64}, Templates: [{EmbeddedTmpl: x}]}]}], Version: 7}",
		"group: {name: g, task: {driver: exec, name: t, kill_timeout: 0.5m, resources: {memory: 64}, template: {data: x}}}",
	} {
		if loadInlineSpec(t, text).Digest() != snakeCaseSpec.Digest() {
			t.Errorf("digest of %s differs from that of the snake case spec", text)
		}
	}
	job, err := snakeCaseSpec.BuildJob(t.Context(), nil, "team", "api")
	if err != nil || *job.TaskGroups[0].Tasks[0].KillTimeout != 30*time.Second || *job.ID != "api" {
		t.Errorf("Job = %+v, %v", job, err)
	}
}

func TestInlineSpecDecodesEveryAPIField(t *testing.T) {
	var populateValue func(target reflect.Value)
	populateValue = func(target reflect.Value) {
		switch target.Kind() {
		case reflect.Pointer:
			target.Set(reflect.New(target.Type().Elem()))
			populateValue(target.Elem())
		case reflect.Struct:
			for _, field := range getStructKeys(target.Type()).fields {
				populateValue(target.FieldByIndex(field.Index))
			}
			applyHCLDefaults(target)
		case reflect.Slice:
			target.Set(reflect.MakeSlice(target.Type(), 1, 1))
			populateValue(target.Index(0))
		case reflect.Map:
			element := reflect.New(target.Type().Elem()).Elem()
			populateValue(element)
			target.Set(reflect.MakeMap(target.Type()))
			target.SetMapIndex(reflect.ValueOf("key"), element)
		case reflect.Interface, reflect.String:
			target.Set(reflect.ValueOf("text").Convert(target.Type()))
		case reflect.Bool:
			target.SetBool(true)
		case reflect.Int64:
			target.SetInt(int64(time.Second))
		default:
			target.Set(reflect.ValueOf(7).Convert(target.Type()))
		}
	}
	var expected api.Job
	populateValue(reflect.ValueOf(&expected).Elem())
	text, _ := json.Marshal(expected)
	var nodeDecoder yamlnode.Decoder
	actual := jobDecoder{nodeDecoder: &nodeDecoder, formatText: secret.Text.Reveal}.decodeJob(parseNode(t, strings.ReplaceAll(string(text), `"DynamicPorts":[]`, `"DynamicPorts":null`)))
	ignoreEmptyPorts := cmp.FilterValues(func(a, b []api.Port) bool { return len(a)+len(b) == 0 }, cmp.Ignore())
	if diff := cmp.Diff(&expected, actual, ignoreEmptyPorts); diff != "" || len(nodeDecoder.Errors) > 0 {
		t.Error(nodeDecoder.Errors, diff)
	}
}

func TestDriverConfigMapsDecodeAsHCLBlocks(t *testing.T) {
	job, _ := loadInlineSpec(t, formatJobWithTask("config: {tag: 1.10, n: 2, on: true, labels: {a: b}, mount: [{opts: {c: d}}]}")).BuildJob(t.Context(), nil, "", "")
	actual, _ := json.Marshal(job.TaskGroups[0].Tasks[0].Config)
	if expected := `{"labels":[{"a":"b"}],"mount":[{"opts":[{"c":"d"}]}],"n":2,"on":true,"tag":"1.10"}`; string(actual) != expected {
		t.Errorf("config = %s, expected %s", actual, expected)
	}
}

func TestInlineSpecErrors(t *testing.T) {
	for text, expected := range map[string]string{
		formatJobWithTask("kill_timout: 1s"):                     "state.yaml:1:57: unknown key `kill_timout`; did you mean `kill_timeout`?",
		formatJobWithTask("kill_timeout: 30"):                    "1:71: expected a duration such as 30s",
		formatJobWithTask("resources: {memory: 1, MemoryMB: 2}"): "are the same field",
		formatJobWithTask("resources: {cpu: SECRET}"):            "cannot come from ${env:}",
		formatJobWithTask("affinities: [{weight: 300}]"):         "out of range",
		formatJobWithTask("env: [a]"):                            "expected a map, found a list",
		"name: SECRET":                                           "cannot be a secret",
		"type: bach\n" + formatJobWithTask("user: x"):            "did you mean `batch`?",
		"task_groups: [{tasks: [{name: t, driver: d}]}]":         "needs a `name`",
		"type: batch": "needs `task_groups`",
	} {
		var nodeDecoder yamlnode.Decoder
		LoadInline(&nodeDecoder, parseNode(t, text))
		if !strings.Contains(nodeDecoder.Errors.Error(), expected) {
			t.Errorf("%s\n  actual: %v\nexpected: %s", text, nodeDecoder.Errors, expected)
		}
	}
}

func TestFileCallsAreResolved(t *testing.T) {
	spec, errorText := loadJobFile(t, map[string]string{
		"job.hcl": "\ufeffvariable \"env\" {}\r\nlocals {\r\n path = \"${var.env}.conf\"\r\n}\r\n" +
			"job \"api\" {\r\n namespace = var.env\r\n a = file(local.path)\r\n b = fileexists(\"no\")\r\n group \"web\" {}\r\n}\r\n",
		"prod.conf": "x=${HOME}\r\n",
	}, "env: prod")
	if errorText != "" || !strings.Contains(spec.HCL, `a = ("x=\u0024{HOME}\n")`+"\n b = (false)") {
		t.Errorf("file calls were not replaced by their results; errors: %s\nHCL: %s", errorText, spec.HCL)
	}
	if diff := cmp.Diff(Outline{ID: "api", Namespace: "prod", Type: "service", Groups: []string{"web"}, CountsByGroup: map[string]GroupCounts{"web": {Count: 1}}}, spec.Outline); diff != "" {
		t.Error(diff)
	}
}

func TestLoadErrors(t *testing.T) {
	const tag = "variable \"tag\" {}\n"
	for _, testCase := range []struct{ text, vars, expected string }{
		{tag + `job "a" {}`, "{tag: 1, tags: 2}", "state.yaml:1:10: job.hcl declares no variable `tags`; did you mean `tag`?"},
		{tag + `job "a" {}`, "", "job.hcl:1:1: variable `tag` has no default"},
		{tag + `job "a" { x = file(var.tag) }`, "tag: SECRET", "job.hcl:2:15: file(): the path must use only"},
		{"locals { a = local.a }\n" + `job "a" { x = file(local.a) }`, "", "the path must use only"},
		{`job "a" { x = file("gone") }`, "", "no such file"},
		{`job "a" { x = file("../outside") }`, "", "--root"},
		{`job "a" { x = uuidv4() }`, "", "never be in sync"},
		{`job "a" {`, "", "job.hcl:1:9: invalid HCL"},
		{"", "", "expected one job block, found 0"},
		{"x = " + strings.Repeat("(", 5000), "", "nested more than 100"},
		{"{\n\t\"Job\": {\"Typ\": \"batch\"}}", "", "job.hcl:2:10: unknown key `Typ`"},
		{"{}", "a: 1", "`vars` requires an HCL jobspec"},
	} {
		if _, actual := loadJobFile(t, map[string]string{"job.hcl": testCase.text}, testCase.vars); !strings.Contains(actual, testCase.expected) {
			t.Errorf("%.60s\n  actual: %s\nexpected: %s", testCase.text, actual, testCase.expected)
		}
	}
}

func TestQuoteHCLStringRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune("$%{}\"\\\n~u")))).Draw(t, "text")
		expr, diagnostics := hclsyntax.ParseExpression([]byte(quoteHCLString(text)), "", hcl.InitialPos)
		if diagnostics.HasErrors() {
			t.Fatal(diagnostics)
		}
		if value, _ := expr.Value(nil); value.AsString() != norm.NFC.String(text) {
			t.Fatalf("parsed %q, expected %q", value.AsString(), text)
		}
	})
}

func TestDigestIgnoresFormattingAndSecretValues(t *testing.T) {
	computeDigest := func(text, vars string) string {
		spec, _ := loadJobFile(t, map[string]string{"job.hcl": "variable \"v\" {}\n" + text}, vars)
		return spec.Digest()
	}
	base := computeDigest(`job "a" { priority = 1 }`, "v: 1")
	if computeDigest("# why\njob \"a\" {\n  priority=1 // low\n}\n", "v: 1") != base {
		t.Error("comments changed the digest")
	}
	if computeDigest(`job "a" { priority = 2 }`, "v: 1") == base || computeDigest(`job "a" { priority = 1 }`, "v: 2") == base {
		t.Error("a changed attribute or variable did not change the digest")
	}
	rotated := loadInlineSpec(t, formatJobWithTask("user: SECRET"))
	originalDigest := rotated.Digest()
	rotated.Tree.Get("task_groups").Items[0].Get("tasks").Items[0].Get("user").Text = secret.FromReference("${env:SECRET}", "")
	if rotated.Digest() != originalDigest {
		t.Error("digest depends on a secret's value")
	}
}

// reversingParser is a Parser that simulates HCL functions that transform a variable.
type reversingParser struct{}

func (reversingParser) ParseJob(_ context.Context, _, _, variables string) (*api.Job, error) {
	reversed := []byte(variables)
	slices.Reverse(reversed)
	return &api.Job{Meta: map[string]string{"mangled": string(reversed), "plain": "x"}}, nil
}

func TestDraftFindsKeysThatDependOnSecrets(t *testing.T) {
	spec := loadInlineSpec(t, formatJobWithTask("user: x, config: {args: [a, SECRET], auth: {password: UNKNOWN}}"))
	draft, err := spec.BuildDraft(t.Context(), nil, "", "")
	if err != nil || !slices.Equal(draft.SecretKeys, []string{"args", "password"}) || !cmp.Equal(draft.PlaceholderValues, map[string][]string{"password": {placeholder}}) {
		t.Errorf("Draft = %+v, %v", draft, err)
	}
	if _, err := spec.BuildJob(t.Context(), nil, "", "api"); err == nil || !strings.Contains(err.Error(), "${env:UNKNOWN}") {
		t.Errorf("Job returned %v, expected an error that names ${env:UNKNOWN}", err)
	}
	fromHCL := &Spec{Vars: parseNode(t, "v: SECRET")}
	if draft, _ := fromHCL.BuildDraft(t.Context(), reversingParser{}, "", ""); !slices.Equal(draft.SecretKeys, []string{"mangled"}) {
		t.Errorf("SecretKeys = %v, expected [mangled]", draft.SecretKeys)
	}
	for _, submitted := range []*Spec{spec, fromHCL} {
		if text, _ := json.Marshal(submitted.BuildSubmission(draft.Job)); strings.Contains(string(text), "hunter22") || !strings.Contains(string(text), "omit") {
			t.Errorf("Submission is not redacted: %s", text)
		}
	}
}

func TestDigestIgnoresUnsetAPIFields(t *testing.T) {
	type oldJob struct{ Count, Priority *int }
	type newJob struct {
		Added           string
		Priority, Count *int
	}
	formatFields := func(job any) string {
		var builder strings.Builder
		writeNonZeroFields(&builder, reflect.ValueOf(job))
		return builder.String()
	}
	expected := formatFields(oldJob{new(0), new(1)})
	if actual := formatFields(newJob{Count: new(0), Priority: new(1)}); actual != expected {
		t.Errorf("digest input with a new API field = %s, expected %s", actual, expected)
	}
	if formatFields(oldJob{nil, new(1)}) == expected {
		t.Error("an unset field has the same digest input as a field set to 0")
	}
}

func TestDigestDistinguishesDriverArguments(t *testing.T) {
	seenDigests := map[string]bool{}
	for _, args := range []string{"[a, b]", "[b, a]", "[ab]", "[1]", "[2]", "['1']", "[null]", "[]"} {
		digest := loadInlineSpec(t, formatJobWithTask("config: {args: "+args+"}")).Digest()
		if seenDigests[digest] {
			t.Errorf("args %s have the same digest as an earlier case", args)
		}
		seenDigests[digest] = true
	}
}

func TestReuseSubmissionDropsSourceWithPlaceholder(t *testing.T) {
	job := &api.Job{ID: new("api")}
	plain := &api.JobSubmission{Format: "hcl2", Source: "job", Variables: `tag = "1"`}
	if actual := ReuseSubmission(job, plain); actual != plain {
		t.Errorf("submission = %+v, expected the stored one", actual)
	}
	for _, stored := range []*api.JobSubmission{nil, {Format: "hcl2", Source: "job", Variables: `password = "(secret)"`}} {
		if actual := ReuseSubmission(job, stored); !strings.Contains(actual.Source, "cannot be run") || actual.Variables != "" {
			t.Errorf("submission for %+v = %+v, expected one that Nomad rejects", stored, actual)
		}
	}
}

func TestEnvValuesFromFilesAreSecretKeys(t *testing.T) {
	spec, errorText := loadJobFile(t, map[string]string{"key": "k", "job.hcl": `
locals {
  key   = trimspace(file("key"))
  alias = local.key
  mode  = "fast"
}
job "a" {
  task "t" {
    env {
      DIRECT   = filebase64("key")
      INDIRECT = "x${local.alias}"
      MODE     = local.mode
    }
    template { data = file("key") }
  }
}`}, "")
	draft, err := spec.BuildDraft(t.Context(), reversingParser{}, "", "")
	if expected := []string{"DIRECT", "INDIRECT"}; errorText != "" || err != nil || !slices.Equal(draft.SecretKeys, expected) {
		t.Errorf("SecretKeys = %v, expected %v; errors: %s %v", draft.SecretKeys, expected, errorText, err)
	}
}
