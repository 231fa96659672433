package policy

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// checkDAG checks a pause rule or a generated DAG. posByEntry has the positions of the templates.
func (c *Checker) checkDAG(state *desired.State, dag *desired.DAG, posByEntry map[entryKey]yamlnode.Pos) {
	declaration := c.newObjectScope(resource.KindDAG, dag.Origin)
	message := "the ID is not in `allow`"
	if dag.IsPattern() {
		message = "the rule can match DAGs that are not in `allow`"
	}
	declaration.requirePermission(func(rule *Rule) bool { return rule.allowsDAGs(dag.Name) }, "%s", message)
	declaration.requireTrusted(posByEntry[entryKey{"dag_templates", dag.Template}], "this template")
	checkedQueries := map[*desired.HostQuery]bool{} // the steps of one `fan_out` share their query
	for _, step := range dag.Steps {
		declaration.requireTrusted(posByEntry[entryKey{"task_templates", step.Template}], "this template")
		if step.Run != (resource.ID{}) {
			declaration.requireID("task "+step.ID+" runs", step.Run)
		}
		if !checkedQueries[step.Host] {
			checkedQueries[step.Host] = true
			declaration.checkHostQuery(state, step.Host)
		}
	}
}

// allowsDAGs reports whether the rule allows every DAG that key, which is an ID, a glob or tag:GLOB, can match.
// Any DAG can carry any tag, so a tag needs its own entry in `allow`, such as dag/tag:ml.
func (r *Rule) allowsDAGs(key string) bool {
	return slices.ContainsFunc(r.Allow, func(allowed resource.ID) bool {
		isSameSelector := allowed.Name == "*" || strings.HasPrefix(allowed.Name, resource.TagPrefix) == strings.HasPrefix(key, resource.TagPrefix)
		return resource.MatchGlob(string(allowed.Kind), string(resource.KindDAG)) && isSameSelector && includesGlob(allowed.Name, key)
	})
}

// includesGlob reports whether outer matches every name that inner matches. If it cannot prove that, it returns false.
func includesGlob(outer, inner string) bool {
	if outer == inner || !resource.IsGlob(inner) {
		return resource.MatchGlob(outer, inner)
	}
	if strings.ContainsAny(outer, `?[\`) {
		return false
	}
	if index := strings.IndexAny(inner, `[\`); index >= 0 {
		inner = inner[:index] + "*"
	}
	// The only wildcard of outer is *, so nothing else in it can match a wildcard of inner.
	return resource.MatchGlob(outer, inner)
}
