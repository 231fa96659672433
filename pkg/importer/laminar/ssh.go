package laminar

import (
	"cmp"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const sshHookPrecedenceReason = "Airflow ignores it when `ssh_hook` is set"

// setSSHTarget sets the host or the connection of an SSH task.
func (im *importer) setSSHTarget(record *convert.Record, task, extraArgs *yamlnode.Node) {
	hook := record.ReadNonEmpty("ssh_hook")
	if hook != nil && (isHost(hook) || isHostQuery(hook)) {
		host, isFanOut := im.convertHostQuery(hook)
		nodes.SetField(task, "host", host)
		if isFanOut {
			nodes.SetField(task, "fan_out", nodes.NewBool(hook.Pos, true))
		}
		record.WarnUnsupported(sshHookPrecedenceReason, "ssh_conn_id")
		return
	}
	connection := record.ReadNonEmpty("ssh_conn_id")
	if hook != nil {
		// The hook takes precedence over the connection, so any connection ID is sufficient.
		connection = cmp.Or(connection, nodes.NewString(hook.Pos, "ssh_default"))
		nodes.SetField(extraArgs, "ssh_hook", im.convertSSHHook(hook))
	}
	nodes.SetField(task, "connection", connection)
}

// convertSSHHook converts the name of a function that returns an SSH hook, or a map of SSHHook arguments.
func (im *importer) convertSSHHook(node *yamlnode.Node) *yamlnode.Node {
	if node.IsScalar() {
		return node.Wrap("$call")
	}
	record := im.newModel(node)
	record.WarnUnsupported("DAG files must not contain secrets; store the password in a connection, and set `ssh_conn_id`", "password")
	call := newPythonCall(node.Pos, "airflow.providers.ssh.hooks.ssh.SSHHook")
	call.Fields = append(call.Fields, record.ListUnreadFields()...)
	return call
}

// setOperatorSSHConnection converts the `ssh_hook` of a generic `operator` task. A Host model is converted to that
// host's connection ID.
func (im *importer) setOperatorSSHConnection(record *convert.Record, args *yamlnode.Node) {
	hook := record.ReadNonEmpty("ssh_hook")
	switch {
	case hook == nil:
	case isHostQuery(hook):
		im.converter.Errors.Add(hook.Pos, "only an SSH task accepts a host query; set a host or an `ssh_conn_id` on this operator")
	case isHost(hook):
		name := im.ensureHost(hook)
		if host := im.hostsByName[nodes.GetText(name)]; !host.Has("connection") {
			nodes.SetField(host, "connection", nodes.NewBool(hook.Pos, true))
		}
		record.WarnUnsupported(sshHookPrecedenceReason, "ssh_conn_id")
		nodes.SetField(args, "ssh_conn_id", nodes.NewString(name.Pos, "ssh_"+nodes.GetText(name)))
	default:
		nodes.SetField(args, "ssh_hook", im.convertSSHHook(hook))
	}
}
