package desired

import (
	"path"
	"strconv"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// ConnectionID returns the ID of the host's Airflow SSH connection. The prefix
// avoids a collision with the connection of a database on the same machine.
func (h *Host) ConnectionID() string { return "ssh_" + h.Name }

// addHostConnection adds the SSH connection of host to the state. It is idempotent.
func (s *State) addHostConnection(decoder *yamlnode.Decoder, host *Host) {
	id := host.ConnectionID()
	if existingConnection := s.Connections[id]; existingConnection != nil {
		if existingConnection.Pos != host.Pos {
			decoder.Errorf(host.Pos, "host %s would create the connection `%s`, which is already declared at %s; "+
				"remove that declaration, or set it as the `connection` of the host's tasks", host.Name, id, existingConnection.Pos)
		}
		return
	}
	// Some versions of Airflow's SSH provider accept any host key by default.
	extra := yamlnode.NewScalar(host.Pos, "false").Wrap("no_host_key_check")
	if keyPath := host.KeyFile.DeclaredPath; keyPath != "" {
		if !path.IsAbs(keyPath) {
			decoder.Errorf(host.KeyFile.Pos, "Airflow's workers open this `key_file` for the connection `%s`, so it must be an absolute path", id)
		}
		extra.Fields = append(extra.Fields, yamlnode.Field{Key: "key_file", Value: &yamlnode.Node{Kind: yamlnode.String, Text: secret.Plain(keyPath)}})
	}
	connection := &Connection{
		Name:  id,
		Pos:   host.Pos,
		Drift: host.Drift,
		Type:  secret.Plain("ssh"),
		Host:  secret.Plain(host.Address),
		Port:  secret.Plain(strconv.Itoa(host.SSHPort)),
		Login: secret.Plain(host.Username),
		Extra: extra,
	}
	if !host.Password.IsZero() {
		connection.Password = &host.Password
	}
	connection.decodeExtra(decoder)
	putObject(&s.Connections, id, connection)
}
