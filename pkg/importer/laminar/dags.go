package laminar

import (
	"cmp"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/importer/internal/secretscan"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

func (im *importer) convertDAGDefaults(root *convert.Record) {
	im.dagDefaults = nodes.OmitKeys(im.newModel(root.ReadValue("default_dag_args")).Node)
	if args := root.ReadNonEmpty("default_args", "default_task_args"); args != nil {
		taskDefaults := nodes.OmitKeys(im.newModel(args).Node, "_target_")
		im.dagDefaults = applyDefaults(im.dagDefaults, taskDefaults.Wrap("default_args"), true)
	}
	nodes.SetFieldIfNotEmpty(im.converter.Output, "dag_defaults", im.convertDAGArgs(im.newModel(im.dagDefaults), nil))
}

// convertDAGArgs converts DAG settings and warns about unread fields. inheritedZone is
// the time zone of the template or defaults that the settings override.
func (im *importer) convertDAGArgs(record *convert.Record, inheritedZone *yamlnode.Node) *yamlnode.Node {
	defer record.WarnUnreadFields()
	record.IgnoreKeys("enabled") // convertDAG resolves `enabled` for each DAG
	record.WarnUnsupported("Airflow 3 has no such setting", "default_view", "orientation")
	args := nodes.NewMap(record.Node.Pos)
	copyFields(record, args, "description", "dag_display_name")
	record.IgnoreKeys("schedule") // read from the node, because null is a valid schedule
	if schedule := record.Node.Get("schedule"); schedule != nil {
		nodes.SetField(args, "schedule", im.convertSchedule(schedule))
	}
	if zone := findTimeZone(record.Node); zone != nil && nodes.GetText(zone) != cmp.Or(nodes.GetText(inheritedZone), "UTC") {
		nodes.SetField(args, "timezone", zone)
	}
	startDate, _ := splitDate(record.ReadValue("start_date"))
	nodes.SetField(args, "start_date", startDate)
	nodes.SetField(args, "end_date", im.convertDate(record.ReadValue("end_date")))
	copyFields(record, args, "catchup", "tags", "max_active_runs", "max_active_tasks", "max_consecutive_failed_dag_runs", "is_paused_upon_creation", "doc_md")
	nodes.SetField(args, "dagrun_timeout", im.convertDuration(record.ReadValue("dagrun_timeout")))
	nodes.SetFieldIfNotEmpty(args, "params", im.convertParams(record.ReadNonEmpty("params")))
	taskDefaults := im.newModel(record.ReadValue("default_args"))
	defaultArgs := nodes.NewMap(record.Node.Pos)
	im.convertTaskArgs(taskDefaults, defaultArgs)
	nodes.SetFieldIfNotEmpty(args, "default_args", defaultArgs)
	taskDefaults.WarnUnreadFields()
	return args
}

func (im *importer) convertParams(node *yamlnode.Node) *yamlnode.Node {
	if node == nil {
		return nil
	}
	if node.Has("_target_") {
		im.converter.Warnings.Add(node.Pos, "`params` derived from a model are not imported; list them by name")
		return nil
	}
	params := nodes.NewMap(node.Pos)
	for _, field := range im.converter.ListFields(node) {
		defaultValue := cmp.Or(field.Value.Get("value"), field.Value.Get("default"))
		switch {
		case nodes.HasMatchingScalar(field.Key, field.Value, secretscan.IsTaskSecret) ||
			nodes.HasMatchingScalar(field.Key, cmp.Or(defaultValue, field.Value), secretscan.IsTaskSecret):
			im.converter.Warnings.Add(field.Pos, "the param `%s` is not imported: DAG files must not contain secrets", field.Key)
			continue
		case getClassName(field.Value) == "Param":
			param := newPythonCall(field.Pos, "airflow.models.param.Param")
			nodes.SetField(param, "default", defaultValue)
			param.Fields = append(param.Fields, nodes.OmitKeys(field.Value, "_target_", "value", "default").Fields...)
			field.Value = param
		}
		params.Fields = append(params.Fields, field)
	}
	return params
}

func (im *importer) convertDAG(field yamlnode.Field) {
	settings := im.inlineDAGTemplates(im.newModel(field.Value).Node)
	record := im.newModel(settings)
	id := field.Key
	if record.ReadValue("dag_id") != nil {
		id = nodes.GetText(record.ReadRequired("dag_id"))
	}
	template := cmp.Or(record.ReadValue("template"), nodes.NewMap(field.Pos))
	dag := nodes.NewMap(field.Pos)
	nodes.SetField(dag, "paused", im.resolvePaused(settings, template, im.dagDefaults))

	if name := im.dagTemplateNames[template]; name != "" {
		nodes.SetField(dag, "template", nodes.NewString(template.Pos, name))
	}
	scope := &dagScope{id: id, timeZone: findTimeZone(settings, template, im.dagDefaults)}
	for _, layer := range []*yamlnode.Node{settings, template, im.dagDefaults} {
		scope.triggerRule = cmp.Or(scope.triggerRule, layer.Get("default_args").Get("trigger_rule"))
	}
	var tasks *yamlnode.Node
	if sourceTasks := im.converter.ListFields(record.ReadValue("tasks")); len(sourceTasks) > 0 {
		tasks = im.convertTaskGraph(scope, sourceTasks)
	}
	args := im.convertDAGArgs(record, findTimeZone(template, im.dagDefaults))
	if tasks == nil {
		im.converter.Warnings.Add(field.Pos, "`%s` has no tasks; in its Python file, replace airflow-config with `DAG(**damper_settings.get_dag_kwargs(%q))`", id, id)
		if len(args.Fields) == 0 && !dag.Has("template") {
			nodes.SetField(args, "dag_args", nodes.NewMap(field.Pos)) // without any setting, the entry would be only a pause rule
		}
	}
	if scope.workloadCount > 0 {
		// airflow-nomad and airflow-supervisor force these settings. Each workload occupies one task for as long as it runs.
		args = nodes.OmitKeys(args, "catchup", "max_active_runs", "max_active_tasks")
		nodes.SetField(args, "catchup", nodes.NewBool(field.Pos, false))
		nodes.SetField(args, "max_active_runs", nodes.NewNumber(field.Pos, 1))
		nodes.SetField(args, "max_active_tasks", nodes.NewNumber(field.Pos, scope.workloadCount))
	}
	dag.Fields = append(dag.Fields, args.Fields...)
	nodes.SetField(dag, "tasks", tasks)
	im.converter.DeclareObject("dags", id, field.Pos, dag)
}

// resolvePaused returns the negation of the first `enabled` value in layers, or nil if no layer sets `enabled`.
func (im *importer) resolvePaused(layers ...*yamlnode.Node) *yamlnode.Node {
	for _, layer := range layers {
		enabledNode := layer.Get("enabled")
		if nodes.IsTrue(enabledNode) || nodes.IsFalse(enabledNode) {
			return nodes.NewBool(enabledNode.Pos, nodes.IsFalse(enabledNode))
		}
		if !nodes.IsEmpty(enabledNode) {
			im.converter.Errors.Add(enabledNode.Pos, "`enabled`: expected true or false")
		}
	}
	return nil
}
