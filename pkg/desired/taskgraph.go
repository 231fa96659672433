package desired

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/hosts"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Step is a resolved task: its template is applied and its host is selected. A task with `fan_out` has one Step for each host.
type Step struct {
	Task
	// ID is the task's ID in Airflow, which starts with the IDs of its groups.
	ID string
	// GroupID is the ID of the innermost group that contains the task, or "".
	GroupID string
	// Defaults are the `default_args` of the task's groups and DAG.
	Defaults *DefaultArgs
	// OutputStepIDs maps the name in each `$output` of the task to the ID of a step.
	OutputStepIDs map[string]string
	// Address, if not empty, overrides the host of the task's own `connection`.
	Address string
}

// Edge makes a step or a group depend on other steps and groups.
type Edge struct {
	UpstreamIDs  []string
	DownstreamID string
}

// graphNode is a task, the start of a group, or the end of a group. The members of a group
// depend on its start, and its end depends on its members.
type graphNode struct {
	task         *Task
	isGroupStart bool
}

// taskGraph sorts the tasks of one DAG topologically, by a depth-first search in declaration order.
type taskGraph struct {
	state     *State
	decoder   *yamlnode.Decoder
	dag       *DAG
	tasksByID map[string]*Task // includes the groups
	// idsByNode has an entry for each fully visited node: the steps of a task, the upstream
	// steps and groups of a group's start, or the group itself for its end.
	idsByNode map[graphNode][]string
	stack     []graphNode // the nodes being visited; each is downstream of the next
	isOnStack map[graphNode]bool
}

// resolveSteps sets the steps, groups and edges of dag.
func (s *State) resolveSteps(decoder *yamlnode.Decoder, dag *DAG) {
	graph := taskGraph{
		state: s, decoder: decoder, dag: dag,
		tasksByID: map[string]*Task{}, idsByNode: map[graphNode][]string{}, isOnStack: map[graphNode]bool{},
	}
	tasks := listTasksInOrder(dag.Tasks, dag.node.Get("tasks"))
	graph.indexTasks(tasks, nil, &dag.DefaultArgs)
	for _, task := range tasks {
		graph.visitNode(graphNode{task: task}, dag.Pos)
	}
	graph.validateGeneratedIDs()
}

// listTasksInOrder returns tasks in the order of node, which declares them.
func listTasksInOrder(tasks map[string]*Task, node *yamlnode.Node) []*Task {
	var orderedTasks []*Task
	for _, name := range node.Keys() {
		orderedTasks = append(orderedTasks, tasks[name])
	}
	return orderedTasks
}

// validateGeneratedIDs checks the task IDs that `fan_out` and `lifecycle` add.
func (g *taskGraph) validateGeneratedIDs() {
	generatedIDs := map[string]bool{}
	validateID := func(step *Step, key, id string) {
		if g.tasksByID[id] != nil || generatedIDs[id] || utf8.RuneCountInString(id) > maxIDLength {
			g.decoder.Errorf(step.node.Pos, "with `%s`, the task ID `%s` is not unique or is longer than %d characters; rename the task", key, id, maxIDLength)
		}
		generatedIDs[id] = true
	}
	for _, step := range g.dag.Steps {
		if step.ID != step.name {
			validateID(&step, "fan_out", step.ID)
		}
		if step.Lifecycle != nil {
			validateID(&step, "lifecycle", step.ID+RetriggerTaskSuffix)
			validateID(&step, "lifecycle", step.ID+DoneTaskSuffix)
		}
	}
}

// visitNode visits node after the nodes that it depends on, and returns its entry of idsByNode.
// referencePos is the position of the dependency on node.
func (g *taskGraph) visitNode(node graphNode, referencePos yamlnode.Pos) []string {
	if ids, isVisited := g.idsByNode[node]; isVisited || node.task.node == nil || g.state.generatedDAGBytes > yamlnode.MaxExpansion {
		return ids
	}
	if g.isOnStack[node] {
		g.reportCycle(node, referencePos)
		return nil
	}
	g.stack = append(g.stack, node)
	g.isOnStack[node] = true
	if node.task.parent != nil {
		g.visitNode(graphNode{task: node.task.parent, isGroupStart: true}, referencePos)
	}
	switch {
	case node.isGroupStart:
		g.idsByNode[node] = g.visitUpstreamTasks(node.task)
	case node.task.Group != nil:
		g.idsByNode[node] = g.visitGroup(node.task, referencePos)
	default:
		g.idsByNode[node] = g.visitTask(node.task)
	}
	g.stack = g.stack[:len(g.stack)-1]
	g.isOnStack[node] = false
	return g.idsByNode[node]
}

func (g *taskGraph) reportCycle(node graphNode, pos yamlnode.Pos) {
	if len(g.decoder.Errors) > maxDetailedErrors {
		return
	}
	var names []string
	for _, cycleNode := range g.stack[slices.Index(g.stack, node):] {
		names = append(names, cycleNode.task.name)
	}
	g.decoder.Errorf(pos, "the tasks of DAG `%s` form a cycle: %s after %s", g.dag.Name, strings.Join(slices.Compact(names), " after "), node.task.name)
}

// visitTask appends the steps of task to the DAG, after those of its upstream tasks, and returns their IDs.
func (g *taskGraph) visitTask(task *Task) []string {
	if !g.state.finalizeTask(g.decoder, task) {
		return nil
	}
	task.Jinja = cmp.Or(task.Jinja, task.defaults.Jinja)
	task.macroPattern = g.dag.macroPattern
	task.warnAboutAmbiguousJinja(g.decoder)

	upstreamIDs := g.visitUpstreamTasks(task)
	outputStepIDs := g.visitOutputTasks(task)
	for _, output := range task.listOutputs() {
		if id := outputStepIDs[GetOutputName(output)]; id != "" && !slices.Contains(upstreamIDs, id) {
			upstreamIDs = append(upstreamIDs, id)
		}
	}
	steps := g.buildSteps(task)
	g.state.generatedDAGBytes += len(steps) * g.estimateStepBytes(task, upstreamIDs)
	var stepIDs []string
	for _, step := range steps {
		step.GroupID = task.getGroupID()
		step.Defaults = task.defaults
		step.OutputStepIDs = outputStepIDs
		g.dag.Steps = append(g.dag.Steps, step)
		g.addEdge(upstreamIDs, step.ID)
		stepIDs = append(stepIDs, step.ID)
	}
	return stepIDs
}

func (g *taskGraph) addEdge(upstreamIDs []string, downstreamID string) {
	if len(upstreamIDs) > 0 {
		g.dag.Edges = append(g.dag.Edges, Edge{UpstreamIDs: upstreamIDs, DownstreamID: downstreamID})
	}
}

// estimateStepBytes estimates the size of the generated Python for one step of task.
func (g *taskGraph) estimateStepBytes(task *Task, upstreamIDs []string) int {
	byteCount := task.node.ExpandedSize()
	if task.Template != "" {
		byteCount += g.state.TaskTemplates[task.Template].node.ExpandedSize()
	}
	for _, id := range upstreamIDs {
		byteCount += len(id)
	}
	return byteCount
}

// visitUpstreamTasks visits the tasks and groups in task.After, and returns the IDs of their steps or their own IDs.
func (g *taskGraph) visitUpstreamTasks(task *Task) []string {
	var upstreamIDs []string
	pos := findValuePos(task.node, "after")
	for _, name := range slices.Compact(slices.Sorted(slices.Values(task.After))) {
		if upstreamTask := g.resolveTaskName(task, name, pos); upstreamTask != nil {
			upstreamIDs = append(upstreamIDs, g.visitNode(graphNode{task: upstreamTask}, pos)...)
		}
	}
	return upstreamIDs
}

func (g *taskGraph) buildSteps(task *Task) []Step {
	if task.Type() != SSHTask || task.Host == nil {
		return []Step{{Task: *task, ID: task.name}}
	}
	var steps []Step
	if task.hasFanOut() {
		for _, host := range hosts.FilterSchedulable(g.state.requireMatchingHosts(g.decoder, task.Host)) {
			steps = append(steps, g.buildHostStep(task, task.name+"."+host.Name, g.state.Hosts[host.Name]))
		}
	} else if host := g.state.selectHost(g.decoder, task.Host, g.dag.Name+"/"+task.name); host != nil {
		steps = append(steps, g.buildHostStep(task, task.name, host))
	}
	return steps
}

// buildHostStep returns the step that runs task on host, and adds the host's connection if the step needs it.
func (g *taskGraph) buildHostStep(task *Task, id string, host *Host) Step {
	step := Step{Task: *task, ID: id}
	step.Pool = cmp.Or(task.Pool, host.Pool.Name)
	switch {
	case task.Connection != "":
		step.Address = host.Address
	case host.Connection != nil && !*host.Connection:
		g.decoder.Errorf(task.Host.Pos, "host %s has `connection: false`, so task `%s` needs a `connection` of its own", host.Name, task.name)
	default:
		g.state.addHostConnection(g.decoder, host)
		step.Connection = host.ConnectionID()
	}
	return step
}
