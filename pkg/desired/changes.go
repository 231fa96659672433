package desired

import (
	"reflect"

	"github.com/damper-ctl/damper/pkg/resource"
)

// ListChangedKeys returns keys that cover each object whose declaration differs from that in previous, removed ones included.
// A key without a name is a whole kind, and the zero key is all objects. previous may be nil.
func (s *State) ListChangedKeys(previous *State) []resource.ID {
	if previous == nil || !isSameDeclaration(s.copySettings(), previous.copySettings()) {
		return []resource.ID{{}}
	}
	var keys []resource.ID
	addKeys := func(kind resource.Kind, names []string) {
		for _, name := range names {
			keys = append(keys, kind.ID(name))
		}
	}
	addKeys(resource.KindPool, listChangedNames(s.Pools, previous.Pools))
	addKeys(resource.KindVariable, listChangedNames(s.Variables, previous.Variables))
	addKeys(resource.KindConnection, listChangedNames(s.Connections, previous.Connections))
	addKeys(resource.KindRole, listChangedNames(s.Roles, previous.Roles))
	addKeys(resource.KindUser, listChangedNames(s.Users, previous.Users))
	for _, name := range listChangedNames(s.DAGs, previous.DAGs) {
		keys = append(keys, s.DAGs[name].listAffectedKeys()...)
		keys = append(keys, previous.DAGs[name].listAffectedKeys()...)
	}
	for _, name := range listChangedNames(s.Jobs, previous.Jobs) {
		job, previousJob := s.Jobs[name], previous.Jobs[name]
		keys = append(keys, resource.KindJob.ID(name))
		if previousJob != nil && (job == nil || job.ID != previousJob.ID || job.Namespace != previousJob.Namespace) {
			keys = append(keys, resource.KindJob.ID("")) // the orphan's ID depends on the client's namespace
		}
		if job != nil && job.OnDemand || previousJob != nil && previousJob.OnDemand {
			keys = append(keys, workloadKeys...)
		}
	}
	for _, name := range listChangedNames(s.Programs, previous.Programs) {
		program, previousProgram := s.Programs[name], previous.Programs[name]
		keys = append(keys, resource.KindProgram.ID(name))
		if program != nil && program.OnDemand || previousProgram != nil && previousProgram.OnDemand {
			keys = append(keys, workloadKeys...)
		}
	}
	return keys
}

// workloadKeys cover what derives from an on-demand job or program: its published definition, and the DAG files that run it.
var workloadKeys = []resource.ID{resource.KindWorkload.ID(""), resource.KindDAGFile.ID("")}

// copySettings returns the configured fields of s that may affect any object. A new section counts as such until it is listed here.
func (s *State) copySettings() *State {
	settings := &State{Env: s.Env, EnvironmentNames: s.EnvironmentNames}
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		if field.IsExported() && field.Tag.Get("yaml") != "-" {
			reflect.ValueOf(settings).Elem().FieldByIndex(field.Index).Set(value)
		}
	}
	settings.Pools, settings.Variables, settings.Connections, settings.Roles, settings.Users = nil, nil, nil, nil, nil
	settings.DAGs, settings.Cron, settings.Jobs, settings.Programs, settings.Alerts = nil, nil, nil, nil, nil
	return settings
}

// listAffectedKeys accepts a nil DAG.
func (d *DAG) listAffectedKeys() []resource.ID {
	switch {
	case d == nil:
		return nil
	case d.IsPattern():
		return []resource.ID{resource.KindDAG.ID("")}
	case len(d.Tasks) == 0 && d.hasSettings:
		return []resource.ID{resource.KindDAG.ID(d.Name), resource.KindDAGFile.ID(SettingsModuleName)}
	}
	return []resource.ID{resource.KindDAG.ID(d.Name), resource.KindDAGFile.ID(d.Name)}
}

func listChangedNames[T any](section, previous map[string]*T) []string {
	var names []string
	for name, object := range section {
		if !isSameDeclaration(object, previous[name]) {
			names = append(names, name)
		}
	}
	for name := range previous {
		if section[name] == nil {
			names = append(names, name)
		}
	}
	return names
}
