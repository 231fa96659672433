package desired

import (
	"cmp"
	"fmt"
	"math"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// HostPool configures the pool of a host. A string is short for its `name`.
type HostPool struct {
	// Name is the pool's name. The default is the host's name.
	Name string `yaml:"name"`
	// Description is the pool's description. The default is "Balancer pool for host(NAME)".
	Description *string `yaml:"description"`
	// IncludeDeferred makes deferred tasks occupy slots.
	IncludeDeferred bool `yaml:"include_deferred"`
}

// DecodeNode decodes the short or the long form of a host's pool.
func (p *HostPool) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if node.IsScalar() {
		node = node.Wrap("name")
	}
	decoder.DecodeFields(node, p)
}

// Ports are a host's ports, in declaration order.
type Ports []Port

// Port is a host port. A task gets exclusive use of it through its single-slot pool.
type Port struct {
	Pool   string
	Number int
	pos    yamlnode.Pos
}

// DecodeNode decodes a map of pool names to ports, a list of ports, or one port.
func (p *Ports) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	fields := node.Fields
	if node.IsScalar() {
		fields = []yamlnode.Field{{Pos: node.Pos, Value: node}}
	}
	for _, item := range node.Items {
		if item.Kind != yamlnode.Null {
			fields = append(fields, yamlnode.Field{Pos: item.Pos, Value: item})
		}
	}
	posByNumber := map[int]yamlnode.Pos{}
	for _, field := range fields {
		port := Port{Pool: field.Key, pos: field.Pos}
		priorErrorCount := len(decoder.Errors)
		decoder.Decode(field.Value, &port.Number)
		if len(decoder.Errors) > priorErrorCount {
			continue
		}
		validatePort(decoder, field.Value.Pos, port.Number)
		if firstPos, isDuplicate := posByNumber[port.Number]; isDuplicate {
			decoder.Errorf(field.Pos, "port %d is declared twice; the first is at %s", port.Number, firstPos)
			continue
		}
		posByNumber[port.Number] = field.Pos
		*p = append(*p, port)
	}
}

func (h *Host) getPortPoolName(port Port) string {
	return cmp.Or(port.Pool, fmt.Sprintf("%s-%d", h.Name, port.Number))
}

func validatePort(decoder *yamlnode.Decoder, pos yamlnode.Pos, port int) {
	if port < 1 || port > math.MaxUint16 {
		decoder.Errorf(pos, "the port must be a number between 1 and 65535")
	}
}

// hostPoolBuilder adds the pools of hosts and ports to a state. It uses the names and
// descriptions of airflow-balancer, so that pools created by that tool are adopted unchanged.
type hostPoolBuilder struct {
	state        *State
	decoder      *yamlnode.Decoder
	sourceByPool map[string]string // the host or port of each added pool, for error messages
}

func (b hostPoolBuilder) addHostPools(host *Host) {
	host.Pool.Name = cmp.Or(host.Pool.Name, host.Name)
	description := fmt.Sprintf("Balancer pool for host(%s)", host.Name)
	b.addPool("host "+host.Name, &Pool{
		Name:            host.Pool.Name,
		Pos:             host.Pos,
		Drift:           host.Drift,
		Slots:           *host.Size,
		Description:     cmp.Or(host.Pool.Description, &description),
		IncludeDeferred: host.Pool.IncludeDeferred,
	})
	for i := range host.Ports {
		port := &host.Ports[i]
		port.Pool = host.getPortPoolName(*port)
		b.addPool(fmt.Sprintf("port %d of %s", port.Number, host.Name), &Pool{
			Name:            port.Pool,
			Pos:             cmp.Or(port.pos, host.Pos),
			Drift:           host.Drift,
			Slots:           1,
			Description:     new(fmt.Sprintf("%s port(%d)", description, port.Number)),
			IncludeDeferred: true,
		})
	}
}

// addPool adds pool unless its name is in use. source describes the host or port that declares it.
func (b hostPoolBuilder) addPool(source string, pool *Pool) {
	existingPool := b.state.Pools[pool.Name]
	switch {
	case pool.Name == DefaultPool:
		b.decoder.Errorf(pool.Pos, "%s needs a pool of its own, not `%s`", source, DefaultPool)
	case existingPool != nil:
		b.decoder.Errorf(pool.Pos, "%s would create the pool `%s`, which is already declared by %s at %s; rename one of them",
			source, pool.Name, cmp.Or(b.sourceByPool[pool.Name], "`pools`"), existingPool.Pos)
	default:
		pool.SetKey(b.decoder, yamlnode.Field{Key: pool.Name, Pos: pool.Pos})
		putObject(&b.state.Pools, pool.Name, pool)
		b.sourceByPool[pool.Name] = source
	}
}
