package programs

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/supervisor"
	"github.com/damper-ctl/damper/pkg/supervisor/programspec"
)

func (s hostSet) buildObjectState(ctx context.Context, state *desired.State, programName string) reconcile.ObjectState {
	object := reconcile.ObjectState{ID: resource.KindProgram.ID(programName)}
	staleHosts := s.findStaleHosts(state, programName)
	if len(staleHosts) > 0 {
		object.Exists = true
		object.Marker = staleHosts[0].parseMarker(programName)
	}
	program := state.Programs[programName]
	switch {
	case program == nil:
		object.Effects = []string{"stops the program on " + formatHostNames(staleHosts) + "; its logs are kept"}
	case program.OnDemand:
		object.Desired = reconcile.NewDeclaration(state, program.Origin)
		object.Desired.Unmarked = true
		object.Exists = true
		object.Marker = nil
		if len(staleHosts) > 0 {
			object.Repair = "on_demand is true; stopping the program on " + formatHostNames(staleHosts)
		}
	default:
		host := s[getHostName(program)]
		host.compareProgram(&object, state, program, staleHosts)
		host.evaluateHealth(ctx, &object)
	}
	return object
}

// compareProgram fills in the desired and live fields of object for a program that is assigned to this host.
func (s *hostState) compareProgram(object *reconcile.ObjectState, state *desired.State, program *desired.Program, staleHosts []*hostState) {
	desiredSettings, err := programspec.NewProgram(program).ListSettings()
	object.Desired = reconcile.NewDeclaration(state, program.Origin, buildFingerprintInput(program)...)
	object.Err = err
	if s.readErr != nil {
		object.Err = s.readErr
	}
	file, fileExists := s.inventory.Files[program.Name]
	_, startedByRun := programspec.ParseRunComment(file.Comment)
	liveHosts := staleHosts
	switch {
	case s.hasActiveRun(program.Name):
		object.WaitReason = "`damper run` is running the program; the controller takes over when it exits"
	case fileExists && !startedByRun:
		object.Exists = true
		object.Marker = s.parseMarker(program.Name)
		liveHosts = append(liveHosts, s)
	case len(staleHosts) > 0:
		file = staleHosts[0].inventory.Files[program.Name]
	}

	hostField := reconcile.Field{Name: "host", Typed: true, Desired: reconcile.PlainValue(s.String())}
	var liveSettings []supervisor.Setting
	if object.Exists {
		hostField.Live = reconcile.PlainValue(formatHostNames(liveHosts))
		liveSettings = supervisor.ParseSettings(file.Config)
		object.ListLiveSpecs = func() (specs [][]secret.Text) {
			for _, host := range liveHosts {
				specs = append(specs, buildLiveSpec(program, host.name, file.Config))
			}
			return specs
		}
	}
	object.Fields = append(buildFields(object, desiredSettings, liveSettings), hostField)
	if slices.ContainsFunc(object.Fields, isFieldChanged) || !object.Exists {
		object.NeedsHealthCheck = true
		if s.inventory.Processes[program.Name].State.IsActive() {
			object.Effects = []string{"restarts the program"}
		}
	}
}

// buildFingerprintInput returns the Declaration.Spec of program. It does not depend on whether the secrets are resolved.
func buildFingerprintInput(program *desired.Program) []secret.Text {
	optionsOnly := programspec.NewProgram(program)
	optionsOnly.Args = nil
	optionsOnly.Env = nil
	options, _ := optionsOnly.RenderConfig() // only Args and Env can exceed the size limit
	return joinFingerprintInput(getHostName(program), options, program.Command, program.Env)
}

func joinFingerprintInput(hostName, options string, command []secret.Text, env map[string]secret.Text) []secret.Text {
	input := append([]secret.Text{secret.Plain(hostName), secret.Plain(options)}, command...)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		input = append(input, secret.Plain("\x00"+name), env[name])
	}
	return input
}

// isUserSetting reports whether the setting holds user-supplied text, as opposed to a supervisord option.
func isUserSetting(name string) bool {
	return name == "command" || name == "directory" || name == "user" || strings.HasPrefix(name, "env.")
}

func buildFields(object *reconcile.ObjectState, desiredSettings, liveSettings []supervisor.Setting) []reconcile.Field {
	var fields []reconcile.Field
	for _, setting := range desiredSettings {
		if object.Exists || isUserSetting(setting.Name) {
			fields = append(fields, reconcile.Field{Name: setting.Name, Desired: &setting.Value})
		}
	}
	for _, setting := range liveSettings {
		i := slices.IndexFunc(fields, func(field reconcile.Field) bool { return field.Name == setting.Name })
		// An undeclared or manually edited value may be a secret.
		if i < 0 || setting.Name == "other" || secret.IsSensitiveName(object.ID.Name+" "+setting.Name) && isUserSetting(setting.Name) {
			setting.Value = setting.Value.AsSecret()
		}
		if i < 0 {
			fields = append(fields, reconcile.Field{Name: setting.Name, Live: &setting.Value})
		} else {
			fields[i].Live = &setting.Value
		}
	}
	return fields
}

func isFieldChanged(field reconcile.Field) bool {
	return field.Desired == nil || field.Live == nil || field.Desired.Reveal() != field.Live.Reveal()
}
