package importer

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

var (
	cronLinePattern      = regexp.MustCompile(`(?m)^[ \t]*(?:@[a-z]+|[\d*][\d*,/~-]*(?:[ \t]+[\w*,/~-]+){4})[ \t]+\S`)
	packageHeaderPattern = regexp.MustCompile(`(?m)^#[ \t]*@package\s`)
)

// DetectFormat returns the probable format of a file that failed to load as damper
// configuration, or "". sections lists the top-level keys of a damper file.
func DetectFormat(path string, data []byte, sections []string) string {
	converter := convert.New(path, Options{})
	file, ok := converter.DecodeFile(path, data)
	if !ok {
		return ""
	}
	root := parseAirflowExport(converter, file)
	airflow := root.Get("airflow")
	hasDamperSection := slices.ContainsFunc(root.Fields, func(field yamlnode.Field) bool {
		return resemblesSection(field, sections) || strings.HasPrefix(field.Key, "x-")
	})
	switch {
	case (len(converter.Errors) > 0 || root.IsScalar()) && cronLinePattern.MatchString(file.Text) && !strings.Contains(file.Text, ":\n"):
		return "crontab"
	case len(converter.Errors) > 0:
		return ""
	case isLaminarConfig(file, root):
		return "laminar"
	case hasChildWithKey(airflow.Get("connections"), "id") || airflow.Has("executor") || airflow.Has("image") || airflow.Has("config"):
		return "helm"
	case hasChildWithKey(airflow.Get("connections"), "conn_id", "connection_id") ||
		hasChildWithKey(airflow.Get("pools"), "pool_name") || hasChildWithKey(airflow.Get("variables"), "variable_name"):
		return "astro"
	case hasChildWithKey(airflow.Get("pools"), "name") || hasChildWithKey(airflow.Get("variables"), "key"):
		return "helm"
	case hasDamperSection:
		return ""
	case hasChildWithKey(root, "conn_type") || isEnvFile(file) && hasOnlyConnections(root):
		return "airflow-connections"
	case hasChildWithKey(root, "slots"):
		return "airflow-pools"
	case hasChildWithKey(root, "key") && root.Kind == yamlnode.List || isEnvFile(file) ||
		strings.EqualFold(filepath.Ext(path), ".json") && root.Kind == yamlnode.Map:
		return "airflow-variables"
	}
	return ""
}

// requiredKeyBySection has a key that each entry must have, for the sections whose names are also common names of
// variables and connections.
var requiredKeyBySection = map[string]string{"roles": "permissions", "users": "email"}

// resemblesSection reports whether field is probably one of sections, or a misspelling of one.
func resemblesSection(field yamlnode.Field, sections []string) bool {
	section := textutil.FindClosestMatch(field.Key, sections)
	if requiredKey := requiredKeyBySection[section]; requiredKey != "" {
		return hasChildWithKey(field.Value, requiredKey)
	}
	return section != ""
}

func isLaminarConfig(file convert.File, root *yamlnode.Node) bool {
	hasHydraTask := func(dag *yamlnode.Node) bool { return hasChildWithKey(dag.Get("tasks"), "_target_") }
	return packageHeaderPattern.MatchString(file.Text) || root.Has("_target_") || root.Has("default_dag_args") ||
		hasChildWithKey(root.Get("job"), "schedule") || slices.ContainsFunc(nodes.ListChildren(root.Get("dags")), hasHydraTask)
}

// hasOnlyConnections reports whether every value of root is a connection URI or a connection in JSON.
func hasOnlyConnections(root *yamlnode.Node) bool {
	return !slices.ContainsFunc(nodes.ListChildren(root), func(value *yamlnode.Node) bool {
		text := nodes.GetText(value)
		return !strings.Contains(text, "://") && !strings.Contains(text, `"conn_type"`)
	})
}

func hasChildWithKey(node *yamlnode.Node, keys ...string) bool {
	return slices.ContainsFunc(nodes.ListChildren(node), func(child *yamlnode.Node) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return child.Get(key) != nil })
	})
}
