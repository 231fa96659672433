package desired

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/hosts"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const (
	defaultHostSize   = 8
	defaultSSHPort    = 22
	maxHostNameLength = 190
)

// Host is a machine that runs tasks and programs. A number is short for its `size`.
type Host struct {
	Origin       `yaml:",inline"`
	HostSettings `yaml:",inline"`
	// Address is the hostname or IP address to connect to. The default is the host's name.
	Address string `yaml:"address"`
	// Pool overrides the name or the description of the host's pool.
	Pool HostPool `yaml:"pool"`
	// Ports declares a single-slot pool for each port: a map of pool names to ports, or a list of ports.
	Ports Ports `yaml:"ports"`
}

// HostSettings are the settings that `host_defaults` can provide. In a loaded
// Host, the defaults have been applied and Size is not nil.
type HostSettings struct {
	// Size is the slot count of the host's pool, and its weight in host selection. The default is 8; 0 drains the host.
	Size *int `yaml:"size"`
	// OS is the operating system, which host queries can match.
	OS string `yaml:"os"`
	// Queues are queue names that host queries can match.
	Queues []string `yaml:"queues"`
	// Tags are labels that host queries can match.
	Tags []string `yaml:"tags"`

	// SSHPort is the port of sshd. The default is 22.
	SSHPort int `yaml:"ssh_port"`
	// Username is the SSH account. The default is the user that the SSH client runs as.
	Username string `yaml:"username"`
	// KeyFile is the path of the SSH private key.
	KeyFile SSHFile `yaml:"key_file"`
	// Password is the password of `username`.
	Password secret.Text `yaml:"password,secret"`
	// KnownHosts is the file against which damper verifies the host key. The default is ~/.ssh/known_hosts.
	KnownHosts SSHFile `yaml:"known_hosts"`
	// Connection creates the Airflow connection ssh_NAME for the host. By default it is created only if a task needs it.
	Connection *bool `yaml:"connection"`
}

// DecodeNode decodes and validates `host_defaults`.
func (h *HostSettings) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if decoder.DecodeFields(node, h) {
		h.validateSettings(decoder, node)
	}
}

func (h *HostSettings) validateSettings(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if h.Size != nil && (*h.Size < 0 || *h.Size > math.MaxInt32) {
		decoder.Errorf(node.Get("size").Pos, "the size must be between 0 and %d", math.MaxInt32)
	}
	if node.Has("ssh_port") {
		validatePort(decoder, node.Get("ssh_port").Pos, h.SSHPort)
	}
}

// DecodeNode decodes the short or the long form of a host.
func (h *Host) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	node = expandHostShortForm(node)
	if !decoder.DecodeFields(node, h) {
		return
	}
	h.validateSettings(decoder, node)
	if strings.ContainsAny(h.Address, " \t\r\n@/[") || strings.Count(h.Address, ":") == 1 {
		decoder.Errorf(node.Get("address").Pos, "`address` must be only a hostname or an IP address; set the user and the port in `username` and `ssh_port`")
	}
}

func expandHostShortForm(node *yamlnode.Node) *yamlnode.Node {
	switch {
	case node.IsScalar():
		return node.Wrap("size")
	case node.Kind == yamlnode.Null:
		return &yamlnode.Node{Kind: yamlnode.Map, Pos: node.Pos}
	}
	return node
}

// SetKey records and validates the host's name, which becomes part of connection IDs and task IDs.
func (h *Host) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	h.setAirflowName(decoder, field, maxHostNameLength)
	if !isValidAirflowID(h.Name) {
		decoder.Errorf(field.Pos, "a host name may contain only letters, digits, _, . and -; set any other address in `address`")
	}
}

// finalizeHosts applies `host_defaults`, builds the inventory, and adds the pools and connections of hosts.
func (s *State) finalizeHosts(decoder *yamlnode.Decoder) {
	poolBuilder := hostPoolBuilder{state: s, decoder: decoder, sourceByPool: map[string]string{}}
	var sortedHosts []hosts.Host
	for _, name := range slices.Sorted(maps.Keys(s.Hosts)) {
		host := s.Hosts[name]
		inheritDefaults(&host.HostSettings, s.HostDefaults)
		host.Size = cmp.Or(host.Size, new(defaultHostSize))
		host.Address = cmp.Or(host.Address, name)
		host.SSHPort = cmp.Or(host.SSHPort, defaultSSHPort)
		sortedHosts = append(sortedHosts, hosts.Host{Name: name, OS: host.OS, Queues: host.Queues, Tags: host.Tags, Size: *host.Size})
		poolBuilder.addHostPools(host)
		if host.Connection != nil && *host.Connection {
			s.addHostConnection(decoder, host)
		}
	}
	s.hostInventory = hosts.NewInventory(sortedHosts)
}
