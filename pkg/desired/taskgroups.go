package desired

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// maxGroupNameLength is Airflow's length limit for the name of a task group.
const maxGroupNameLength = 200

// Group is a resolved task group.
type Group struct {
	// ID is the group's ID in Airflow, which starts with the IDs of its parents.
	ID string
	// ParentID is the ID of the group that contains this group, or "".
	ParentID string
	// DefaultArgs are the group's own `default_args`, or nil.
	DefaultArgs *DefaultArgs
}

func (t *Task) getGroupID() string {
	if t.parent == nil {
		return ""
	}
	return t.parent.name
}

func (t *Task) listMembers() []*Task { return listTasksInOrder(t.Group, t.node.Get("group")) }

// validateGroup checks the keys of a task that sets `group`, and reports whether they are valid.
func validateGroup(decoder *yamlnode.Decoder, node *yamlnode.Node) bool {
	if len(node.Get("group").Fields) == 0 {
		decoder.Errorf(node.Get("group").Pos, "`group` needs at least one task")
		return false
	}
	for _, field := range node.Fields {
		if !slices.Contains([]string{"group", "after", "default_args"}, field.Key) {
			decoder.Errorf(field.Pos, "`%s` is not valid for a group, which takes only `after` and `default_args`", field.Key)
			return false
		}
	}
	return true
}

// indexTasks gives tasks, which are the members of parent or else of the DAG, their full IDs and their defaults.
// It adds the groups to the DAG, each before its members.
func (g *taskGraph) indexTasks(tasks []*Task, parent *Task, defaults *DefaultArgs) {
	for _, task := range tasks {
		task.parent = parent
		task.defaults = defaults
		g.assignID(task)
		if task.node == nil || task.Group == nil {
			continue
		}
		g.dag.Groups = append(g.dag.Groups, Group{ID: task.name, ParentID: task.getGroupID(), DefaultArgs: task.DefaultArgs})
		memberDefaults := defaults
		if task.DefaultArgs != nil {
			memberDefaults = new(*task.DefaultArgs)
			inheritDefaults(memberDefaults, *defaults)
		}
		g.indexTasks(task.listMembers(), task, memberDefaults)
	}
}

// assignID prefixes the name of task with the ID of its group. It marks the task as invalid if Airflow would reject the ID.
func (g *taskGraph) assignID(task *Task) {
	name := task.name
	if task.parent != nil {
		task.name = task.parent.name + "." + name
	}
	switch {
	case task.node == nil:
	case task.Group != nil && (strings.Contains(name, ".") || utf8.RuneCountInString(name) > maxGroupNameLength):
		g.decoder.Errorf(task.node.Pos, "the name of group `%s` cannot contain a dot or be longer than %d characters", name, maxGroupNameLength)
		task.node = nil
	case task.parent != nil && utf8.RuneCountInString(task.name) > maxIDLength:
		g.decoder.Errorf(task.node.Pos, "with its groups, the ID of task `%s` is longer than Airflow's limit of %d characters", name, maxIDLength)
		task.node = nil
	case g.tasksByID[task.name] != nil:
		g.decoder.Errorf(task.node.Pos, "DAG `%s` has two tasks with the ID `%s`; rename one", g.dag.Name, task.name)
		task.node = nil
		return
	}
	g.tasksByID[task.name] = task
}

// visitGroup visits the members of group. It adds the group's edge after theirs,
// because Airflow connects an edge to the tasks that are the group's roots at that time.
func (g *taskGraph) visitGroup(group *Task, referencePos yamlnode.Pos) []string {
	upstreamIDs := g.visitNode(graphNode{task: group, isGroupStart: true}, referencePos)
	for _, member := range group.listMembers() {
		g.visitNode(graphNode{task: member}, referencePos)
	}
	g.addEdge(upstreamIDs, group.name)
	return []string{group.name}
}

// resolveTaskName returns the task or group that name refers to in the declaration of task, or nil after
// recording an error. It searches the task's own group first, and then each enclosing one.
func (g *taskGraph) resolveTaskName(task *Task, name string, pos yamlnode.Pos) *Task {
	for scope := task.parent; scope != nil; scope = scope.parent {
		if candidate := g.tasksByID[scope.name+"."+name]; candidate != nil && candidate != task {
			return candidate
		}
	}
	if candidate := g.tasksByID[name]; candidate != nil {
		return candidate
	}
	if task.parent != nil && task.name == task.parent.name+"."+name {
		return task // the caller reports the cycle
	}
	suggestion := suggestKey(g.decoder, name, g.tasksByID)
	if task.parent != nil {
		suggestion = suggestKey(g.decoder, task.parent.name+"."+name, g.tasksByID)
	}
	g.decoder.Errorf(pos, "DAG `%s` has no task `%s`%s", g.dag.Name, name, suggestion)
	return nil
}
