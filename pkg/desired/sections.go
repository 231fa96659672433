package desired

import (
	"slices"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// These sections have no corresponding resource kind: their entries become DAGs, pools and connections.
const (
	cronSection  = "cron"
	hostsSection = "hosts"
)

// shortFormExpanders converts an object's short form to a map, for each section that has a short form.
var shortFormExpanders = map[string]func(*yamlnode.Node) *yamlnode.Node{
	resource.KindPool.Info().Section:     expandPoolShortForm,
	resource.KindVariable.Info().Section: expandVariableShortForm,
	resource.KindProgram.Info().Section:  expandProgramShortForm,
	hostsSection:                         expandHostShortForm,
}

// IsObjectSection reports whether the entries under the top-level key are objects, which embed Origin.
func IsObjectSection(key string) bool {
	isKindSection := key != "" && slices.ContainsFunc(resource.Kinds, func(kind resource.Kind) bool { return kind.Info().Section == key })
	return isKindSection || key == cronSection || key == hostsSection
}

// ExpandShortForm returns the long form of an entry of section, such as
// {slots: 8} for the pool 8. It returns any other entry unchanged.
func ExpandShortForm(section string, entry *yamlnode.Node) *yamlnode.Node {
	if expandEntry := shortFormExpanders[section]; expandEntry != nil {
		return expandEntry(entry)
	}
	return entry
}
