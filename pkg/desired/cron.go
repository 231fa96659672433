package desired

import (
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const cronTaskID = "run"

// CronEntry is a DAG with one Bash task, whose ID is `run`.
type CronEntry struct {
	Origin `yaml:",inline"`
	// Command is run by Bash on a worker.
	Command string `yaml:"command"`
	// Env is added to the command's environment.
	Env Env `yaml:"env"`
	// Cwd is the command's working directory on the worker. The default is a new, empty directory.
	Cwd string `yaml:"cwd"`
	// Paused is the DAG's pause state. By default the DAG is created unpaused, and its pause state is not managed.
	Paused *bool `yaml:"paused"`
	// Template names the entry of `dag_templates` that provides defaults for this entry.
	Template     string `yaml:"template"`
	DAGArgs      `yaml:",inline"`
	TaskOnlyArgs `yaml:",inline"`

	node *yamlnode.Node // nil if the entry is invalid
}

// DecodeNode decodes and validates an entry.
func (c *CronEntry) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if node.Kind != yamlnode.Map {
		decoder.Errorf(node.Pos, `expected a map such as {schedule: "@daily", command: COMMAND}`)
		return
	}
	if !decodeAirflowArgs(decoder, node, c) {
		return
	}
	if strings.TrimSpace(c.Command) == "" {
		decoder.Errorf(findValuePos(node, "command"), "`command` is required")
		return
	}
	decoder.Require(node, "schedule")
	c.node = node
}

// SetKey records and validates the entry's name, which is the ID of its DAG.
func (c *CronEntry) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	c.setAirflowName(decoder, field, maxIDLength)
	if !isValidAirflowID(c.Name) {
		decoder.Errorf(field.Pos, "the name is a DAG ID, so it may contain only letters, digits, _, . and -")
		c.node = nil
	}
}

// UsesCronTrigger reports whether the DAG is a cron entry whose schedule is a cron expression or a cron preset.
func (m *Model) UsesCronTrigger() bool {
	return m.isCronEntry && !slices.Contains([]string{"", "@once", continuousSchedule}, m.Schedule.Cron)
}

// addCronDAGs adds a DAG for each valid cron entry.
func (s *State) addCronDAGs(decoder *yamlnode.Decoder) {
	for _, name := range slices.Sorted(maps.Keys(s.Cron)) {
		entry := s.Cron[name]
		if existingDAG := s.DAGs[name]; existingDAG != nil {
			decoder.Errorf(entry.Pos, "`%s` is also in `dags`, at %s; set `paused` in the cron entry instead", name, existingDAG.Pos)
		} else if entry.node != nil {
			putObject(&s.DAGs, name, entry.buildDAG())
		}
	}
}

func (c *CronEntry) buildDAG() *DAG {
	task := &Task{
		Bash: c.Command,
		Env:  c.Env,
		Cwd:  c.Cwd,
		// cron treats exit code 99 as a failure, whereas Airflow's default is to skip the task.
		SkipOnExitCode: []int{},
		TaskOnlyArgs:   c.TaskOnlyArgs,
		name:           cronTaskID,
		node:           c.node.Get("command").Wrap("bash"),
	}
	node := task.node.Wrap(cronTaskID).Wrap("tasks")
	node.Fields = append(node.Fields, c.node.Fields...)
	return &DAG{
		Origin:      c.Origin,
		Paused:      c.Paused,
		Tasks:       map[string]*Task{cronTaskID: task},
		Template:    c.Template,
		DAGArgs:     c.DAGArgs,
		node:        node,
		isCronEntry: true,
	}
}
