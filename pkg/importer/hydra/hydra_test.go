package hydra

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

var configFiles = map[string]string{
	"config/db/small.yaml":   "size: 1\nzones: [a]",
	"config/db/large.yaml":   "defaults: [small@_here_]\nsize: 9\nzones: [b]",
	"config/db/placed.yaml":  "\n# A header may follow other comments.\n# @package extensions.db\nsize: 2",
	"config/db/global.yaml":  "# @package _global_\nowner: ops",
	"config/site/eu.yaml":    "defaults: [{/db: small}]\nname: eu",
	"config/loop/first.yaml": "defaults: [next]",
	"config/loop/next.yaml":  "defaults: [first]",
}

func loadConfig(text string, overrides ...string) (*yamlnode.Node, yamlnode.Errors) {
	loader := Loader{Overrides: overrides, Getenv: func(name string) string { return map[string]string{"SET": "from-env"}[name] }}
	loader.Open = func(path string) (Config, error) {
		text, ok := configFiles[path]
		if !ok {
			return Config{}, fmt.Errorf("read %s: %w", path, fs.ErrNotExist)
		}
		documents, _ := yamlnode.Parse(path, []byte(text))
		return Config{path, text, documents[0]}, nil
	}
	documents, errs := yamlnode.Parse("main", []byte(text))
	if len(documents) == 0 {
		return nil, errs
	}
	root := loader.Load(Config{"config/main.yaml", text, documents[0]})
	return root, loader.Errors
}

var loadCases = []struct{ input, overrides, expected string }{
	{input: "defaults: [{db: small}]\ndb: {size: 3}", expected: `{"db":{"size":3,"zones":["a"]}}`},
	{input: "defaults: [_self_, {db: small}]\ndb: {size: 3}", expected: `{"db":{"size":1,"zones":["a"]}}`},
	{input: "defaults: [db/large]", expected: `{"db":{"size":9,"zones":["b"]}}`},
	{input: "defaults: [{db: [placed, global]}]", expected: `{"extensions":{"db":{"size":2}},"owner":"ops"}`},
	{input: "defaults: [db/placed@other.db]", expected: `{"other":{"db":{"size":2}}}`},
	{input: "defaults: [{optional db: absent}, {site: null}]", expected: `{}`},
	{input: "defaults: [{site: eu}, {override db: large}]", expected: `{"site":{"db":{"size":9,"zones":["b"]},"name":"eu"}}`},
	{input: "defaults: [{db: small}]", overrides: "db=placed", expected: `{"extensions":{"db":{"size":2}}}`},
	{input: "defaults: [{db: small}]", overrides: "~db", expected: `{}`},
	{input: "{}", overrides: "+db=[small,global] db.zones.0=z ~db.size +a.b='1'", expected: `{"db":{"zones":["z"]},"owner":"ops","a":{"b":"1"}}`},
	{input: "{}", overrides: "+config/db=global", expected: `{"owner":"ops"}`},
	{input: "a: ???\nb: ${a}", overrides: "a=2", expected: `{"a":2,"b":2}`},
	{input: "a: [{x: 1}]\nb: {c: '${..a[0]}', d: '${.c.x}', e: 'n${b.d} ${t}'}\nt: true", expected: `{"a":[{"x":1}],"b":{"c":{"x":1},"d":1,"e":"n1 True"},"t":true}`},
	{input: "a: &x {n: 1, m: '${.n}'}\nb: {<<: *x, n: 2}", expected: `{"a":{"n":1,"m":1},"b":{"n":2,"m":2}}`},
	{input: "k: a\nm: {a: 1}\nv: ${m.${k}}", expected: `{"k":"a","m":{"a":1},"v":1}`},
	{input: "m: {a: '\\${HOME}'}\nb: ${m}\nc: ${b.a}\nd: \\\\${c}", expected: `{"m":{"a":"${HOME}"},"b":{"a":"${HOME}"},"c":"${HOME}","d":"\\${HOME}"}`},
	{input: "e: prod\na: ${eq:${e},\"prod\"}\nb: ${neq:${e}, prod}\nc: ${eq:1,'1'}", expected: `{"e":"prod","a":true,"b":false,"c":false}`},
	{input: "a: ${oc.env:SET,x}\nb: ${oc.env:UNSET,'x,y'}\nc: ${oc.env:UNSET,null}", expected: `{"a":"from-env","b":"x,y","c":null}`},

	{input: "defaults: [db/absent]", expected: "main:1:12: defaults: read config/db/absent.yaml"},
	{input: "defaults: [loop/first]", expected: "config/loop/first.yaml -> config/loop/next.yaml -> config/loop/first.yaml"},
	{input: "defaults: [{db: '???'}]", expected: "the override db=OPTION"},
	{input: "a: 1", overrides: "b=2", expected: "override b: the config has no `b`"},
	{input: "a: ???", expected: "mandatory value ??? is not set"},
	{input: "a: ${b}\nb: ${a}", expected: "depends on itself"},
	{input: "a: {b: '${a}'}", expected: "depends on itself"},
	{input: "a: echo ${HOME}", expected: `main:1:4: ${...} refers to an undefined key; for literal text, write \${`},
	{input: "a: ${...b}", expected: "undefined key"},
	{input: "a: ${now:%Y}", expected: "unsupported resolver"},
	{input: "a: ${eq:${oc.env:UNSET},x}", expected: "${env:UNSET} has no value"},
	{input: "a: ${b", expected: "unterminated ${"},
}

func TestLoad(t *testing.T) {
	for _, testCase := range loadCases {
		root, errs := loadConfig(testCase.input, strings.Fields(testCase.overrides)...)
		if errs != nil && !strings.Contains(errs.Error(), testCase.expected) || errs == nil && root.JSON().Reveal() != testCase.expected {
			t.Errorf("%s %s\n  actual: %s %v\nexpected: %s", testCase.input, testCase.overrides, root.JSON().Reveal(), errs, testCase.expected)
		}
	}
}

func TestEnvResolverReturnsSecret(t *testing.T) {
	root, _ := loadConfig("a: x-${oc.env:SET}")
	if actual := string(yamlnode.Encode(root)); actual != "a: x-${env:SET}\n" {
		t.Errorf("Encode = %q, expected the unexpanded reference", actual)
	}
}

func TestExpansionIsBounded(t *testing.T) {
	text := "k0: " + strings.Repeat("x", 1<<20)
	for i := range 40 {
		text += fmt.Sprintf("\nk%d: ['${k%d}', '${k%[2]d}']", i+1, i)
	}
	if _, errs := loadConfig(text); len(errs) != 1 || !strings.Contains(errs.Error(), "64 MiB") {
		t.Error(errs)
	}
}

func FuzzLoad(f *testing.F) {
	for _, testCase := range loadCases {
		f.Add(testCase.input, testCase.overrides)
	}
	f.Fuzz(func(t *testing.T, input, overrides string) {
		if root, errs := loadConfig(input, strings.Fields(overrides)...); root != nil && errs == nil && root.Kind != yamlnode.Map {
			t.Errorf("Load returned %s, expected a map", root.Kind)
		}
	})
}
