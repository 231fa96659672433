package desired

import (
	"maps"
	"regexp"
	"slices"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// runSettingPattern matches the environment variables that configure the `damper run` process or its libraries.
var runSettingPattern = regexp.MustCompile(`^(?:(?:AIRFLOW|NOMAD|DAMPER|VAULT|SOPS|AWS|GOOGLE|AZURE|SSH|SSL|XDG|LC)_\w+|` +
	`(?i:(?:https?|all|no)_proxy)|PATH|HOME|USER|TZ|TMPDIR|LANG|TERM|NO_COLOR|GNUPGHOME|GODEBUG|GOGC|GOMAXPROCS|GOMEMLIMIT)$`)

// validateRunTask checks that the task's `run` is an on-demand job or program, which accepts the task's values.
func (s *State) validateRunTask(decoder *yamlnode.Decoder, task *Task) {
	pos := findValuePos(task.node, "run")
	isDeclared, isOnDemand := s.findJobOrProgram(task.Run)
	switch {
	case task.Run.Kind != resource.KindJob && task.Run.Kind != resource.KindProgram:
		decoder.Errorf(pos, "`run` takes job/NAME or program/NAME")
	case !isDeclared:
		decoder.Errorf(pos, "`%s` has no `%s`", task.Run.Kind.Info().Section, task.Run.Name)
	case !isOnDemand:
		decoder.Errorf(pos, "%s needs `on_demand: true`: either the controller or `run` manages a workload, never both", task.Run)
	default:
		validateRunParams(decoder, task, s.FindParams(task.Run))
		s.validateRunEnv(decoder, task)
	}
}

// ListParamNames returns the sorted names of the parameters that a `run` task passes.
func (t *Task) ListParamNames() []string {
	names := slices.AppendSeq(t.Expand.Node.Keys(), maps.Keys(t.With))
	slices.Sort(names)
	return names
}

func validateRunParams(decoder *yamlnode.Decoder, task *Task, params Params) {
	names := task.ListParamNames()
	for _, name := range names {
		key := "with"
		if task.Expand.Node.Get(name) != nil {
			key = "expand"
		}
		if err := params.CheckName(name); err != nil {
			decoder.Errorf(findValuePos(task.node, key), "task `%s` runs %s: %v", task.name, task.Run, err)
			return // a misspelled name would also be reported as missing
		}
	}
	if err := params.CheckRequired(names); err != nil {
		decoder.Errorf(task.node.Pos, "task `%s` runs %s: %v; use `with` or `expand`", task.name, task.Run, err)
	}
}

// validateRunEnv rejects a variable that neither `damper run` nor the workload would read.
func (s *State) validateRunEnv(decoder *yamlnode.Decoder, task *Task) {
	if len(task.Env) == 0 {
		return
	}
	referencedNames := s.ListEnvReferences(task.Run)
	for _, name := range slices.Sorted(maps.Keys(task.Env)) {
		if !runSettingPattern.MatchString(name) && !slices.Contains(referencedNames, name) {
			decoder.Errorf(findValuePos(task.node, "env"), "the `env` of task `%s` reaches only the `damper run` process, so %s would not receive `%s`; "+
				"declare it in the workload's `params`, and pass it in `with`", task.name, task.Run, name)
		}
	}
}
