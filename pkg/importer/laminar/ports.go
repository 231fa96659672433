package laminar

import (
	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// hostPorts contains the ports of one host.
type hostPorts struct {
	numbersByPool *yamlnode.Node
	hasNamedPort  bool
}

// convertPorts adds each of a balancer's Port models to its host.
func (im *importer) convertPorts(list *yamlnode.Node) {
	var hostNames []string // in order of first use
	portsByHost := map[string]*hostPorts{}
	im.forEachModel(list, func(record *convert.Record) {
		record.WarnUnsupported("a task selects a port by its pool name", "tags")
		host := record.ReadNonEmpty("host_name")
		if hostModel := record.ReadNonEmpty("host"); hostModel != nil {
			host = im.ensureHost(hostModel)
		}
		hostName := nodes.GetText(host)
		number := record.ReadRequired("port")
		if im.hostsByName[hostName] == nil {
			im.converter.Errors.Add(record.Node.Pos, "the port needs a `host`, or a `host_name` that is in `hosts`")
			return
		}
		if portsByHost[hostName] == nil {
			hostNames = append(hostNames, hostName)
			portsByHost[hostName] = &hostPorts{numbersByPool: nodes.NewMap(record.Node.Pos)}
		}
		poolName := hostName + "-" + nodes.GetText(number)
		if record.ReadNonEmpty("name") != nil {
			poolName = nodes.GetText(record.ReadRequired("name"))
			portsByHost[hostName].hasNamedPort = true
		}
		if im.poolNames[poolName] {
			im.converter.Errors.Add(record.Node.Pos, "the port maps to the pool `%s`, which another host or port already uses", poolName)
		}
		im.poolNames[poolName] = true
		nodes.SetField(portsByHost[hostName].numbersByPool, poolName, number)
	})
	for _, hostName := range hostNames {
		ports := portsByHost[hostName].numbersByPool
		if !portsByHost[hostName].hasNamedPort {
			ports = nodes.NewList(ports.Pos, nodes.ListChildren(ports)...)
		}
		if im.hostsByName[hostName].Has("ports") {
			im.converter.Errors.Add(ports.Pos, "another balancer already declares ports for `%s`; list them in one balancer", hostName)
		}
		nodes.SetField(im.hostsByName[hostName], "ports", ports)
	}
}
