package desired

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// maxIDLength is Airflow's length limit for DAG IDs and task IDs.
const maxIDLength = 250

// SettingsModuleName is the name of the Python module from which hand-written DAGs read their settings.
const SettingsModuleName = "damper_settings"

// Model is the part of a DAG declaration from which damper generates a Python file.
type Model struct {
	// Tasks are the DAG's tasks, by ID. If there are any, damper generates the DAG's file.
	Tasks map[string]*Task `yaml:"tasks"`
	// Template names the entry of `dag_templates` that provides defaults for this DAG.
	Template string `yaml:"template"`
	DAGArgs  `yaml:",inline"`

	// Steps are the resolved tasks, in topological order.
	Steps []Step `yaml:"-"`
	// Groups are the task groups, each after the group that contains it.
	Groups []Group `yaml:"-"`
	// Edges are the dependencies. An edge of a group follows the edges among its members.
	Edges []Edge `yaml:"-"`

	node         *yamlnode.Node
	isCronEntry  bool
	hasSettings  bool           // true if the declaration is more than a pause rule
	macroPattern *regexp.Regexp // see DAGArgs.compileMacroPattern
}

// GeneratedDAGs returns the DAGs that have tasks, including cron entries, sorted by ID.
func (s *State) GeneratedDAGs() []*DAG { return s.generatedDAGs }

// HandWrittenDAGs returns the DAGs that have settings but no tasks, sorted by ID.
func (s *State) HandWrittenDAGs() []*DAG { return s.handWrittenDAGs }

// CountDAGFiles returns the number of Python files that damper generates.
func (s *State) CountDAGFiles() int { return len(s.generatedDAGs) + min(len(s.handWrittenDAGs), 1) }

// finalizeGeneratedDAGs resolves the arguments and tasks of each DAG that damper generates Python for.
func (s *State) finalizeGeneratedDAGs(decoder *yamlnode.Decoder) {
	dagsByLowercaseID := map[string]*DAG{}
	for _, id := range slices.Sorted(maps.Keys(s.DAGs)) {
		dag := s.DAGs[id]
		switch {
		case len(dag.Tasks) > 0:
			validateGeneratedDAGID(decoder, dag, dagsByLowercaseID[strings.ToLower(id)])
			dagsByLowercaseID[strings.ToLower(id)] = dag
			s.generatedDAGs = append(s.generatedDAGs, dag)
			s.resolveDAGArgs(decoder, dag)
			dag.macroPattern = dag.compileMacroPattern()
			s.resolveSteps(decoder, dag)
		case dag.hasSettings && dag.IsPattern():
			decoder.Errorf(dag.Pos, "DAG settings need an ID, not a glob or a tag; share settings with `dag_defaults` or `dag_templates`")
		case dag.hasSettings:
			s.handWrittenDAGs = append(s.handWrittenDAGs, dag)
			s.resolveDAGArgs(decoder, dag)
		}
		if s.generatedDAGBytes > yamlnode.MaxExpansion {
			decoder.Errorf(dag.Pos, "with their defaults, templates and `fan_out`, the DAGs expand to more than %d MiB", yamlnode.MaxExpansion>>20)
			return
		}
	}
}

// validateGeneratedDAGID checks that the ID of dag can name its file. similarDAG has the same ID in another case, or is nil.
func validateGeneratedDAGID(decoder *yamlnode.Decoder, dag, similarDAG *DAG) {
	switch {
	case dag.IsPattern():
		decoder.Errorf(dag.Pos, "a DAG with tasks needs an ID, not a glob or a tag")
	case strings.HasPrefix(dag.Name, ".") || len(dag.Name) > maxIDLength:
		decoder.Errorf(dag.Pos, "the DAG ID is used as a file name, so it cannot start with a dot or be longer than %d bytes", maxIDLength)
	case dag.Name == SettingsModuleName:
		decoder.Errorf(dag.Pos, "the DAG ID `%s` is reserved for the module with the settings of hand-written DAGs", dag.Name)
	case similarDAG != nil:
		decoder.Errorf(dag.Pos, "`%s` and `%s` at %s would be the same file on a case-insensitive filesystem", dag.Name, similarDAG.Name, similarDAG.Pos)
	}
}

// defaultStartDate is constant, because a changing start date makes Airflow skip runs.
var defaultStartDate = Date{parsedTime: time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)}

// HasDefaultStartDate reports whether the configuration omits the DAG's start date.
func (m *Model) HasDefaultStartDate() bool { return m.StartDate == &defaultStartDate }

// resolveDAGArgs applies the DAG's template and `dag_defaults`. It also sets
// the arguments whose defaults differ between Airflow 2 and 3.
func (s *State) resolveDAGArgs(decoder *yamlnode.Decoder, dag *DAG) {
	if dag.Template != "" {
		if template := findTemplate(decoder, dag.node.Get("template"), "dag_templates", s.DAGTemplates); template != nil {
			inheritDefaults(&dag.DAGArgs, *template)
			s.generatedDAGBytes += template.sourceBytes
		}
	}
	inheritDefaults(&dag.DAGArgs, s.DAGDefaults)
	s.generatedDAGBytes += s.DAGDefaults.sourceBytes

	dag.Schedule = cmp.Or(dag.Schedule, Schedule{None: true})
	dag.Catchup = cmp.Or(dag.Catchup, new(false))
	dag.StartDate = cmp.Or(dag.StartDate, dag.DefaultArgs.StartDate, &defaultStartDate)
	switch {
	case dag.HasDefaultStartDate() && *dag.Catchup:
		decoder.Errorf(findValuePos(dag.node, "catchup"), "DAG `%s` needs a `start_date` to catch up from", dag.Name)
	case dag.EndDate != nil && dag.EndDate.In(dag.Timezone).Before(dag.StartDate.In(dag.Timezone)):
		decoder.Errorf(findValuePos(dag.node, "end_date"), "DAG `%s` ends before its `start_date`", dag.Name)
	}
	if dag.Schedule.Cron == continuousSchedule {
		dag.MaxActiveRuns = cmp.Or(dag.MaxActiveRuns, new(1))
		if *dag.MaxActiveRuns > 1 {
			decoder.Errorf(findValuePos(dag.node, "schedule"), "Airflow accepts %s only with `max_active_runs: 1`", continuousSchedule)
		}
	}
	if dag.PausedUponCreation == nil {
		dag.PausedUponCreation = s.computeInitialPauseState(dag)
	}
}

// computeInitialPauseState returns `is_paused_upon_creation` for dag, or nil for Airflow's default.
func (s *State) computeInitialPauseState(dag *DAG) *bool {
	matchingRules := slices.DeleteFunc(append([]*DAG{dag}, s.patternRules...), func(rule *DAG) bool {
		return !rule.Matches(dag.Name, dag.Tags) || rule == dag && dag.Paused == nil
	})
	switch {
	case len(matchingRules) == 0 && dag.isCronEntry:
		return new(false) // like a crontab line, the entry runs without being enabled
	case len(matchingRules) == 0:
		return nil
	case len(dag.During) == 0 && !slices.ContainsFunc(matchingRules, func(rule *DAG) bool { return len(rule.During) > 0 }):
		// With `drift: keep`, the controller does not change the pause state after the DAG is created.
		if rule, isPaused := s.FindDAGRule(dag.Name, dag.Tags); rule != nil && rule.Drift == Keep {
			return &isPaused
		}
	}
	return new(true) // the DAG must not run before the controller has applied its pause rule
}

// TaskPools maps each pool that declared tasks use to a description of the first such task.
func (s *State) TaskPools() map[string]string {
	taskByPool := map[string]string{}
	for _, dag := range s.generatedDAGs {
		for _, step := range dag.Steps {
			pool := cmp.Or(step.Pool, step.Defaults.Pool)
			if pool != "" && taskByPool[pool] == "" {
				taskByPool[pool] = fmt.Sprintf("task %s of %s", step.ID, resource.KindDAG.ID(dag.Name))
			}
		}
	}
	return taskByPool
}
