package desired

import (
	"cmp"
	"strings"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// ListDeclaredIDs returns the ID of each object that the entry of section declares or can generate. It needs neither a
// valid entry nor the rest of the configuration. A job's ID has no namespace, which the entry's spec may provide.
func ListDeclaredIDs(section string, entry yamlnode.Field) []resource.ID {
	switch section {
	case hostsSection:
		return listHostIDs(entry)
	case cronSection, resource.KindDAG.Info().Section:
		ids := []resource.ID{resource.KindDAG.ID(entry.Key), resource.KindDAGFile.ID(entry.Key)}
		if section != cronSection && !entry.Value.Has("tasks") && declaresSettings(entry.Value) {
			ids = append(ids, resource.KindDAGFile.ID(SettingsModuleName))
		}
		return ids
	}
	for _, kind := range resource.Kinds {
		if section != "" && kind.Info().Section == section {
			return []resource.ID{NormalizeDeclaredID(kind.ID(entry.Key))}
		}
	}
	return nil
}

// NormalizeDeclaredID returns id in the form that ListDeclaredIDs uses. A published definition becomes its job or program.
func NormalizeDeclaredID(id resource.ID) resource.ID {
	if id.Kind == resource.KindWorkload {
		kind, name, _ := strings.Cut(id.Name, "/")
		id = resource.Kind(kind).ID(name)
	}
	if id.Kind == resource.KindJob {
		id.Name = id.Name[strings.LastIndex(id.Name, "/")+1:]
	}
	return id
}

func listHostIDs(entry yamlnode.Field) []resource.ID {
	var host Host
	new(yamlnode.Decoder).Decode(entry.Value, &host) // decode errors are ignored: only the valid fields are needed
	host.Name = entry.Key
	ids := []resource.ID{resource.KindPool.ID(cmp.Or(host.Pool.Name, host.Name)), resource.KindConnection.ID(host.ConnectionID())}
	for _, port := range host.Ports {
		ids = append(ids, resource.KindPool.ID(host.getPortPoolName(port)))
	}
	return ids
}
