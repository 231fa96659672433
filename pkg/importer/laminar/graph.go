package laminar

import (
	"cmp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// dagScope is the state of converting the tasks of one DAG.
type dagScope struct {
	id            string
	timeZone      *yamlnode.Node // nil for UTC
	triggerRule   *yamlnode.Node // the default of the DAG's tasks, or nil
	workloadCount int
}

// convertTaskGraph converts sourceTasks and their dependencies to a `tasks` map.
func (im *importer) convertTaskGraph(dag *dagScope, sourceTasks []yamlnode.Field) *yamlnode.Node {
	tasks := nodes.NewMap(sourceTasks[0].Pos)
	// A dependency is a task's key, its ID or the task node. One source task may convert to several tasks.
	taskIDsByName := map[string][]*yamlnode.Node{}
	taskIDsByNode := map[*yamlnode.Node][]*yamlnode.Node{}
	var dependencyLists []*yamlnode.Node // parallel to tasks.Fields
	var triggerRules []string            // parallel to tasks.Fields
	for _, field := range sourceTasks {
		record := im.newModel(im.inlineTaskTemplates(im.newModel(field.Value).Node))
		id := nodes.NewString(field.Pos, field.Key)
		if record.ReadValue("task_id") != nil {
			id = record.ReadRequired("task_id")
		}
		if existingIDs := taskIDsByName[nodes.GetText(id)]; existingIDs != nil {
			im.converter.Errors.Add(id.Pos, "the task `%s` is declared twice; the first is at %s", nodes.GetText(id), existingIDs[0].Pos)
		}
		dependencies := record.ReadNonEmpty("dependencies")
		for _, task := range im.convertTask(dag, nodes.GetText(id), record) {
			taskIDsByNode[field.Value] = append(taskIDsByNode[field.Value], nodes.NewString(field.Pos, task.Key))
			tasks.Fields = append(tasks.Fields, task)
			dependencyLists = append(dependencyLists, dependencies)
			triggerRules = append(triggerRules, nodes.GetText(cmp.Or(task.Value.Get("trigger_rule"), record.Node.Get("template").Get("trigger_rule"), dag.triggerRule)))
		}
		taskIDsByName[field.Key] = taskIDsByNode[field.Value]
		taskIDsByName[nodes.GetText(id)] = taskIDsByNode[field.Value]
		record.WarnUnreadFields()
	}
	for i, dependencies := range dependencyLists {
		if dependencies == nil {
			continue
		}
		if dependencies.Kind != yamlnode.List {
			dependencies = nodes.NewList(dependencies.Pos, dependencies)
		}
		upstream := nodes.NewList(dependencies.Pos)
		for _, dependency := range dependencies.Items {
			ids := taskIDsByNode[dependency]
			isFailureBranch := false
			if ids == nil {
				ids, isFailureBranch = im.resolveDependencyByName(dependency, taskIDsByName)
			}
			switch rule := triggerRules[i]; {
			case !isFailureBranch || rule == "one_failed" || rule == "all_failed":
			case len(dependencies.Items) == 1 && rule == "" && !tasks.Fields[i].Value.Has("trigger_rule"):
				nodes.SetField(tasks.Fields[i].Value, "trigger_rule", nodes.NewString(dependency.Pos, "one_failed"))
			default:
				ids = []*yamlnode.Node{declareFailureTask(tasks, ids, taskIDsByName)}
			}
			upstream.Items = append(upstream.Items, ids...)
		}
		nodes.SetField(tasks.Fields[i].Value, "after", upstream)
	}
	return tasks
}

// declareFailureTask adds to tasks an empty task that succeeds if one of upstreamIDs fails, and is otherwise skipped. It returns the
// task's ID. A trigger rule applies to all dependencies of a task, so it cannot itself require one failure and one success.
func declareFailureTask(tasks *yamlnode.Node, upstreamIDs []*yamlnode.Node, taskIDsByName map[string][]*yamlnode.Node) *yamlnode.Node {
	pos := upstreamIDs[0].Pos
	id := nodes.GetText(upstreamIDs[0]) + "-failed"
	for taskIDsByName[id] != nil {
		id += "_"
	}
	if !tasks.Has(id) {
		task := nodes.NewMap(pos)
		nodes.SetField(task, "empty", nodes.NewBool(pos, true))
		nodes.SetField(task, "trigger_rule", nodes.NewString(pos, "one_failed"))
		nodes.SetField(task, "after", nodes.NewList(pos, upstreamIDs...))
		nodes.SetField(tasks, id, task)
	}
	return nodes.NewString(pos, id)
}

// resolveDependencyByName returns the task IDs of dependency, and whether it names a failure branch
// of airflow-ha. It returns an unknown name unchanged, for validation to report.
func (im *importer) resolveDependencyByName(dependency *yamlnode.Node, taskIDsByName map[string][]*yamlnode.Node) (ids []*yamlnode.Node, isFailureBranch bool) {
	if ids = taskIDsByName[cmp.Or(nodes.GetText(dependency.Get("task_id")), nodes.GetText(dependency))]; ids != nil {
		return ids, false
	}
	taskName, attribute, _ := strings.Cut(nodes.GetText(dependency), ".")
	if len(dependency.Items) > 0 {
		taskName = nodes.GetText(dependency.Items[0])
		attribute = nodes.GetText(dependency.Items[len(dependency.Items)-1])
	}
	ids = taskIDsByName[taskName]
	switch {
	case ids == nil:
		return []*yamlnode.Node{dependency}, false
	case attribute == "stop_fail" || attribute == "retrigger_fail":
		im.converter.Warnings.Add(dependency.Pos, "the dependency on `%s` is now met by any failure of `%s`, whether or not a next run is triggered", attribute, taskName)
		return ids, true
	}
	im.converter.Warnings.Add(dependency.Pos, "a dependency on a task's attribute is not supported; the task now depends on `%s` itself", taskName)
	return ids, false
}

// convertTask returns the damper tasks for one source task.
func (im *importer) convertTask(dag *dagScope, id string, record *convert.Record) []yamlnode.Field {
	kind := getTaskKind(record.Node)
	if isWorkload(kind) {
		return im.convertWorkloadTask(dag, id, kind, record)
	}
	if isHighAvailability(kind) {
		return []yamlnode.Field{{Key: id, Pos: record.Node.Pos, Value: im.convertHighAvailabilityTask(dag, id, record)}}
	}
	task := nodes.NewMap(record.Node.Pos)
	if template := record.ReadValue("template"); template != nil {
		nodes.SetField(task, "template", nodes.NewString(template.Pos, im.taskTemplateNames[template]))
	}
	if kind == "" {
		im.converter.Errors.Add(record.Node.Pos, "the task `%s` needs a `_target_` that names its class", id)
	}
	task.Fields = append(task.Fields, im.convertOperatorTask(dag.id+"_"+id, kind, record).Fields...)
	return []yamlnode.Field{{Key: id, Pos: record.Node.Pos, Value: task}}
}
