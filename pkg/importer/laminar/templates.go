package laminar

import (
	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

func (im *importer) convertTemplates(record *convert.Record) {
	defer record.WarnUnreadFields()
	for _, field := range im.converter.ListFields(record.ReadValue("dag", "dags")) {
		if field.Value.Has("tasks") || field.Value.Has("template") {
			continue // a damper template supports neither key, so each DAG inlines this template
		}
		im.dagTemplateNames[field.Value] = field.Key
		im.converter.DeclareObject("dag_templates", field.Key, field.Pos, im.convertDAGArgs(im.newModel(field.Value), findTimeZone(im.dagDefaults)))
	}
	for _, field := range im.converter.ListFields(record.ReadValue("task", "tasks")) {
		im.convertTaskTemplate(field)
	}
}

// convertTaskTemplate declares a task template, unless each task must inline the template.
func (im *importer) convertTaskTemplate(field yamlnode.Field) {
	kind := getTaskKind(field.Value)
	if getClassName(field.Value) == "" || field.Value.Has("template") || needsInlineTemplate(kind) {
		return
	}
	record := im.newModel(field.Value)
	defer record.WarnUnreadFields()
	record.WarnUnsupported("a task template cannot have dependencies", "dependencies")
	im.taskTemplateNames[field.Value] = field.Key
	im.converter.DeclareObject("task_templates", field.Key, field.Pos, im.convertOperatorTask(field.Key, kind, record))
}

// needsInlineTemplate reports whether the conversion of a task of kind depends on its DAG, or on several of its settings together.
func needsInlineTemplate(kind string) bool { return isWorkload(kind) || isHighAvailability(kind) }

// inlineDAGTemplates merges the chain of templates into dag, up to the first template that is declared in
// `dag_templates`.
func (im *importer) inlineDAGTemplates(dag *yamlnode.Node) *yamlnode.Node {
	for dag.Has("template") && im.dagTemplateNames[dag.Get("template")] == "" {
		dag = applyDefaults(nodes.OmitKeys(dag, "template"), im.newModel(dag.Get("template")).Node, true)
	}
	return dag
}

// inlineTaskTemplates merges the chain of templates into task, up to the first template that task can refer to in
// `task_templates`.
func (im *importer) inlineTaskTemplates(task *yamlnode.Node) *yamlnode.Node {
	for task.Has("template") {
		template := im.newModel(task.Get("template")).Node
		kind := getTaskKind(task)
		templateKind := getTaskKind(template)
		if im.taskTemplateNames[template] != "" && !needsInlineTemplate(kind) && (templateKind == kind || templateKind == "") {
			break
		}
		task = applyDefaults(nodes.OmitKeys(task, "template"), nodes.OmitKeys(template, "_target_", "dependencies"), true)
	}
	return task
}
