package desired

import (
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// jinjaTagPrefix matches a Jinja tag up to the start of a variable's name.
const jinjaTagPrefix = `\{[{%](?:[^}]*[^}\w.$"'])?`

var (
	// templateVariablePattern matches a Jinja tag that reads one of Airflow's template
	// variables. A template without such a tag is constant, so its braces are intended for another program.
	templateVariablePattern = regexp.MustCompile(jinjaTagPrefix + `(?:(?:var|conn|conf|macros)[.[]|(?:` +
		`(?:(?:prev|next|yesterday|tomorrow)_)?(?:ds|ts)(?:_nodash(?:_with_tz)?)?|(?:prev_|next_)?(?:logical|execution|start|end)_date(?:_success)?|` +
		`(?:prev_)?data_interval_(?:start|end)(?:_success)?|dag|dag_run|run_id|task|ti|task_instance(?:_key_str)?|params|try_number|` +
		`test_mode|(?:in|out)let(?:s|_events)|triggering_(?:asset|dataset)_events)\b)`)
	jinjaExpressionPattern = regexp.MustCompile(`\{\{-?\s*[A-Za-z_]`)
)

// IsTemplate reports whether Airflow must render text, one of the task's strings, as a Jinja template.
func (t *Task) IsTemplate(text string) bool {
	if t.Jinja != nil {
		return *t.Jinja
	}
	return templateVariablePattern.MatchString(text) || t.macroPattern != nil && t.macroPattern.MatchString(text)
}

// compileMacroPattern returns the pattern of a Jinja tag that uses one of the DAG's own macros, or nil if it has none.
func (a *DAGArgs) compileMacroPattern() *regexp.Regexp {
	names := a.ExtraArgs.Node.Get("user_defined_macros").Keys()
	names = slices.DeleteFunc(names, func(name string) bool { return !IsPythonName(name) })
	if len(names) == 0 {
		return nil
	}
	return regexp.MustCompile(jinjaTagPrefix + `(?:` + strings.Join(names, "|") + `)\b`)
}

// Texts returns the strings that the task passes to its command, function or operator.
func (t *Task) Texts() []string {
	texts := []string{t.Bash, t.SSH, t.Cwd}
	for _, values := range []map[string]TextValue{t.Env, t.With} {
		for _, value := range values {
			texts = append(texts, value.Text)
		}
	}
	for _, text := range slices.Concat(t.Args.Node.Texts(), t.Expand.Node.Texts()) {
		texts = append(texts, text.String())
	}
	return texts
}

// warnAboutAmbiguousJinja warns about a {{ }} that is not rendered, because it may contain a misspelled variable.
func (t *Task) warnAboutAmbiguousJinja(decoder *yamlnode.Decoder) {
	isAmbiguous := func(text string) bool { return jinjaExpressionPattern.MatchString(text) && !t.IsTemplate(text) }
	if t.Jinja == nil && slices.ContainsFunc(t.Texts(), isAmbiguous) {
		decoder.Warnf(t.node.Pos, "task `%s` has a {{ }} that uses none of Airflow's template variables, so it is left as text; "+
			"set `jinja: true` or `jinja: false` explicitly", t.name)
	}
}
