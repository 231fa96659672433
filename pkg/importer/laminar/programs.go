package laminar

import (
	"cmp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/importer/internal/secretscan"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const supervisorSocketReason = "damper connects to supervisord through its Unix socket"

// convertStandalonePrograms converts a Supervisor configuration that no imported task refers to.
func (im *importer) convertStandalonePrograms(config *yamlnode.Node) {
	host := im.resolveProgramHost(nil, config)
	if host == nil && strings.Contains(getClassName(config), "SSH") {
		im.converter.Warnings.Add(config.Pos, "no task specifies a host for these programs; set `host` on each, or it runs on the same host as `damper run`")
	}
	im.convertPrograms(config, "extension", host, findTimeZone(im.dagDefaults))
}

// resolveProgramHost returns the host that taskHost, a Host or a HostQuery, selects.
// Otherwise it returns the remote host that config connects to, or nil.
func (im *importer) resolveProgramHost(taskHost, config *yamlnode.Node) *yamlnode.Node {
	sshArgs := config.Get("ssh_operator_args")
	if selector := cmp.Or(taskHost, sshArgs.Get("ssh_hook")); isHost(selector) || isHostQuery(selector) {
		host, _ := im.convertHostQuery(selector)
		return host
	}
	address := cmp.Or(sshArgs.Get("remote_host"), config.Get("host"))
	name := nodes.GetText(address)
	if name == "" || name == "localhost" || name == "127.0.0.1" {
		return nil
	}
	if im.hostsByName[name] == nil {
		im.hostsByName[name] = nodes.NewMap(address.Pos)
		im.converter.DeclareObject("hosts", name, address.Pos, im.hostsByName[name])
		im.converter.Warnings.Add(address.Pos, "damper connects to `%s` over SSH itself; set its `username` and `key_file` under `hosts`", name)
	}
	return address
}

// convertPrograms declares the programs of a Supervisor configuration, and returns their IDs. Each source
// configuration has a separate supervisord, so names can collide; a duplicate gets namePrefix.
func (im *importer) convertPrograms(config *yamlnode.Node, namePrefix string, host, timeZone *yamlnode.Node) []*yamlnode.Node {
	im.converted[config] = true
	record := im.newModel(config)
	defer record.WarnUnreadFields()
	record.IgnoreKeys("host", "local_or_remote")
	record.WarnUnsupported(supervisorSocketReason, "port", "username", "password", "protocol", "rpcpath")
	record.WarnUnsupported("damper uses the SSH settings in `hosts`", "ssh_operator_args")
	record.WarnUnsupported("`supervisor.command` sets the path of supervisord, and a program's `command` sets up its own environment", "command_prefix")
	lifecycle := im.convertLifecycle(record, timeZone)

	var ids []*yamlnode.Node
	for _, field := range im.converter.ListFields(record.ReadValue("program")) {
		source := im.newModel(field.Value)
		// The configuration's settings override the settings of each program.
		readSetting := func(key string) *yamlnode.Node { return cmp.Or(record.ReadNonEmpty(key), source.ReadNonEmpty(key)) }
		source.IgnoreKeys("autostart", "autorestart", "stopasgroup", "killasgroup", "stdout_logfile", "stderr_logfile")

		program := nodes.NewMap(field.Pos)
		nodes.SetField(program, "command", im.convertProgramCommand(source))
		nodes.SetField(program, "host", host)
		copyFields(source, program, "directory", "user")
		if env := source.ReadNonEmpty("environment"); env != nil {
			nodes.SetField(program, "env", secretscan.MarkSecrets("env", env))
		}
		nodes.SetField(program, "start_time", im.convertDuration(readSetting("startsecs")))
		nodes.SetField(program, "stop_signal", readSetting("stopsignal"))
		nodes.SetField(program, "stop_timeout", im.convertDuration(readSetting("stopwaitsecs")))
		nodes.SetField(program, "exit_codes", readSetting("exitcodes"))
		nodes.SetField(program, "on_demand", nodes.NewBool(field.Pos, true))
		nodes.SetFieldIfNotEmpty(program, "lifecycle", lifecycle)
		source.WarnUnreadFields()

		name := field.Key
		if im.converter.IsDeclared("programs", name) {
			name = namePrefix + "-" + name
		}
		im.converter.DeclareObject("programs", name, field.Pos, program)
		ids = append(ids, nodes.NewString(field.Pos, "program/"+name))
	}
	if len(ids) == 0 {
		record.ReportMissing("program")
	}
	return ids
}

// convertProgramCommand returns the command as a string if a shell would parse it as
// supervisord does, and otherwise as a list of arguments.
func (im *importer) convertProgramCommand(record *convert.Record) *yamlnode.Node {
	command := record.ReadNonEmpty("command")
	if command == nil {
		return record.ReadRequired("command")
	}
	if !command.IsScalar() {
		return secretscan.MarkSecrets("command", command)
	}
	if _, hasTemplate := command.Text.Template(); !hasTemplate { // the positions of its references are unknown
		return nodes.ReplaceText(command, secret.Derive(strings.ReplaceAll(command.Text.Reveal(), "%%", "%"), command.Text))
	}
	text, masks := maskReferences(command.Text)
	if strings.Contains(strings.ReplaceAll(text, "%%", ""), "%(") {
		im.converter.Warnings.Add(command.Pos, "supervisord's %%(name)s is no longer expanded; write the literal value")
	}
	text = strings.ReplaceAll(text, "%%", "%")
	if !strings.ContainsAny(text, "$`;|&<>*?~#(){}[\n") {
		return secretscan.MarkSecrets("command", nodes.ReplaceText(command, masks.restoreReferences(text)))
	}
	hasLiteralSecret := secretscan.IsSecret([]string{"command"}, command)
	arguments := nodes.NewList(command.Pos)
	for _, word := range splitShellWords(text) {
		argument := masks.restoreReferences(word.Reveal())
		if word.IsSecret() && (hasLiteralSecret || !argument.IsSecret()) {
			argument = secret.Derive(argument.Reveal(), argument.AsSecret())
		}
		arguments.Items = append(arguments.Items, nodes.ReplaceText(command, argument))
	}
	return arguments
}
