package importertest

import (
	"maps"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/importer"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// FuzzFormat fuzzes format detection and conversion, with the inputs of cases as the seed corpus.
func FuzzFormat(f *testing.F, format string, cases []Case) {
	files := map[string]string{}
	for _, testCase := range cases {
		f.Add(testCase.Input)
		maps.Copy(files, testCase.Files)
	}
	f.Fuzz(func(t *testing.T, input string) {
		importer.DetectFormat("in", []byte(input), nil)
		assertErrorOrValidOutput(t, format, input, files)
	})
}

// RunKindMutations replaces each node of each case, in turn, with a node of every
// kind. Byte-level fuzzing rarely produces such inputs, for example a list instead of a map.
func RunKindMutations(t *testing.T, format string, cases []Case) {
	t.Helper()
	replacements, _ := yamlnode.Parse("replacements", []byte(`[null, a, [a, b], {}, "${oc.env:SET}"]`))
	for _, testCase := range cases {
		documents, _ := yamlnode.Parse("in", []byte(testCase.Input))
		for _, root := range documents {
			for _, replacement := range replacements[0].Items {
				forEachMutation(root, replacement, func(mutatedNode *yamlnode.Node) {
					assertErrorOrValidOutput(t, format, mutatedNode.JSON().Reveal(), testCase.Files)
				})
			}
		}
	}
}

func forEachMutation(node, replacement *yamlnode.Node, visit func(*yamlnode.Node)) {
	visit(replacement)
	for _, child := range nodes.ListChildren(node) {
		forEachMutation(child, replacement, func(mutatedNode *yamlnode.Node) {
			visit(node.Rewrite(func(_ string, candidate *yamlnode.Node) *yamlnode.Node {
				if candidate == child {
					return mutatedNode
				}
				return candidate
			}))
		})
	}
}

// assertErrorOrValidOutput asserts that converting input does not panic, and returns
// either errors or a tree that parses and has a reference for every secret.
func assertErrorOrValidOutput(t *testing.T, format, input string, files map[string]string) {
	t.Helper()
	defer func() {
		if panicValue := recover(); panicValue != nil {
			t.Errorf("panic: %v; input:\n%s\n%s", panicValue, input, debug.Stack())
		}
	}()
	result, errs := Convert(format, input, files)
	if errs != nil {
		return
	}
	tree, _ := importer.ExternalizeSecrets(result.Tree)
	isLiteralSecret := func(_ string, scalar *yamlnode.Node) bool {
		_, ok := scalar.Text.Template()
		return !ok
	}
	if nodes.HasMatchingScalar("", tree, isLiteralSecret) {
		t.Errorf("a secret has no reference; input:\n%s", input)
	}
	output := yamlnode.Encode(tree)
	if _, errs := yamlnode.Parse("out", output); errs != nil && !strings.Contains(errs.Error(), "nested more than") {
		t.Errorf("output does not parse: %v\n%s", errs, output)
	}
}
