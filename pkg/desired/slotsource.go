package desired

import (
	"fmt"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// SlotSource makes the slots of a pool follow the healthy allocations of a Nomad task group.
type SlotSource struct {
	// Job is the job's ID, or namespace/ID. The job need not be declared.
	Job string `yaml:"job"`
	// Group is the name of the task group.
	Group string `yaml:"group"`
	// PerAllocation is the number of slots for each healthy allocation.
	PerAllocation int `yaml:"per_allocation"`

	// Target is the declared job that Job names. For an undeclared job, it has only Name, ID and Namespace.
	Target *Job `yaml:"-"`

	groupPos yamlnode.Pos
}

// DecodeNode decodes and validates the settings.
func (s *SlotSource) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if !decoder.DecodeFields(node, s) {
		return
	}
	decoder.Require(node, "job", "group", "per_allocation")
	validateRange(decoder, node, "per_allocation", s.PerAllocation, 1, maxSlotsPerAllocation)
	if !node.Has("job") || !node.Has("group") {
		return
	}
	s.groupPos = node.Get("group").Pos
	if s.Group == "" {
		decoder.Errorf(s.groupPos, "`group` is empty")
	}
	s.Target = &Job{}
	s.Target.SetKey(decoder, yamlnode.Field{Key: s.Job, Pos: node.Get("job").Pos})
}

// String returns all settings as text. Fingerprints depend on this format.
func (s *SlotSource) String() string {
	return fmt.Sprintf("%d per healthy allocation of job/%s, group %s", s.PerAllocation, s.Job, s.Group)
}

// splitSlotSource decodes the `slots` of a pool or a window if that is a map. It returns the node that remains to be decoded.
func splitSlotSource(decoder *yamlnode.Decoder, node *yamlnode.Node) (*SlotSource, *yamlnode.Node) {
	slots := node.Get("slots")
	if slots == nil || slots.Kind != yamlnode.Map {
		return nil, node
	}
	var section struct {
		Slots SlotSource `yaml:"slots"`
	}
	decoder.Decode(slots.Wrap("slots"), &section)
	return &section.Slots, node.Without(func(key string) bool { return key == "slots" })
}

// ListSlotSources returns the pool's slot sources, inside and outside its windows.
func (p *Pool) ListSlotSources() []*SlotSource {
	sources := []*SlotSource{p.SlotSource}
	for _, window := range p.During {
		sources = append(sources, window.SlotSource)
	}
	return slices.DeleteFunc(sources, func(source *SlotSource) bool { return source == nil })
}

// resolveSlotSources sets the Target of each slot source that names a declared job.
func (s *State) resolveSlotSources(decoder *yamlnode.Decoder, jobsByKey map[jobKey]*Job) {
	for _, name := range slices.Sorted(maps.Keys(s.Pools)) {
		for _, source := range s.Pools[name].ListSlotSources() {
			if source.Target == nil {
				continue // DecodeNode has recorded an error
			}
			job := s.Jobs[source.Job]
			if job == nil {
				job = jobsByKey[s.buildJobKey(source.Target)]
			}
			if job == nil {
				continue
			}
			source.Target = job
			if slices.ContainsFunc(job.ListAutoscaling()[source.Group], func(settings *Autoscaling) bool { return settings.Queue != "" }) {
				decoder.Warnf(source.groupPos, "group `%s` follows a queue, and a task that waits for a slot of pool `%s` is not queued, so it adds no allocation; use `pool` instead of `queue`", source.Group, name)
			}
			if job.Definition != nil {
				job.validateGroupExists(decoder, yamlnode.Field{Key: source.Group, Pos: source.groupPos}, job.Definition.Outline)
			}
		}
	}
}

// UsesDemand reports whether a count follows Airflow's demand, inside or outside a window.
func (s *State) UsesDemand() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Jobs)), (*Job).HasAutoscaling)
}

// UsesSlotSources reports whether the slots of a pool follow allocations, inside or outside a window.
func (s *State) UsesSlotSources() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Pools)), func(pool *Pool) bool { return len(pool.ListSlotSources()) > 0 })
}
