package jobspec

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// parseNode parses YAML, and replaces the scalar SECRET with a secret and UNKNOWN with an unresolved reference.
func parseNode(t *testing.T, text string) *yamlnode.Node {
	t.Helper()
	documents, errs := yamlnode.Parse("state.yaml", []byte(text))
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	var replacePlaceholders func(*yamlnode.Node)
	replacePlaceholders = func(node *yamlnode.Node) {
		switch node.Text.Reveal() {
		case "SECRET":
			node.Text = secret.FromReference("${env:SECRET}", "hunter22")
		case "UNKNOWN":
			node.Text = secret.FromReference("${env:UNKNOWN}", "")
		}
		for _, item := range node.Items {
			replacePlaceholders(item)
		}
		for _, field := range node.Fields {
			replacePlaceholders(field.Value)
		}
	}
	replacePlaceholders(documents[0])
	return documents[0]
}

func loadInlineSpec(t *testing.T, text string) *Spec {
	t.Helper()
	var nodeDecoder yamlnode.Decoder
	spec := LoadInline(&nodeDecoder, parseNode(t, text))
	if len(nodeDecoder.Errors) > 0 {
		t.Fatal(nodeDecoder.Errors)
	}
	return spec
}

func formatJobWithTask(fields string) string {
	return "task_groups: [{name: g, tasks: [{name: t, driver: exec, " + fields + "}]}]"
}

// loadJobFile writes files to a temporary directory and loads job.hcl from it. It also returns the errors as text.
func loadJobFile(t *testing.T, files map[string]string, vars string) (*Spec, string) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var varsNode *yamlnode.Node
	if vars != "" {
		varsNode = parseNode(t, vars)
	}
	var nodeDecoder yamlnode.Decoder
	spec := Load(&nodeDecoder, fileset.NewReader(dir), yamlnode.Pos{}, filepath.Join(dir, "job.hcl"), varsNode)
	spec.CheckReconcilable(&nodeDecoder)
	return spec, strings.ReplaceAll(nodeDecoder.Errors.Sorted().Error(), dir+"/", "")
}
