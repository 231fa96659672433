package desired

import (
	"math"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/schedule"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// DefaultPool is Airflow's built-in pool. It cannot store an ownership marker and is never deleted.
const DefaultPool = "default_pool"

// LockPoolPrefix is the name prefix of the pools that are damper's apply locks.
const LockPoolPrefix = RecordPrefix + "lock."

const maxPoolNameLength = 256

// Pool is an Airflow pool. A number is short for its `slots`.
type Pool struct {
	Origin `yaml:",inline"`
	// Slots is the maximum number of concurrent tasks; -1 means unlimited, on Airflow 3. A map makes it follow a job's allocations.
	Slots int `yaml:"slots"`
	// SlotSource is set, and Slots is 0, if `slots` is a map.
	SlotSource *SlotSource `yaml:"-"`
	// Description is left unchanged if omitted, and cleared by "".
	Description *string `yaml:"description"`
	// Team is the team that the pool belongs to, on Airflow 3.2 and later. It is left unchanged if omitted, and cleared by "".
	Team *Team `yaml:"team"`
	// IncludeDeferred makes deferred tasks occupy slots.
	IncludeDeferred bool `yaml:"include_deferred"`
	// During overrides the slots in time windows. The first open window takes precedence.
	During []PoolWindow `yaml:"during"`
}

// PoolWindow is a time window that overrides a pool's slots.
type PoolWindow struct {
	schedule.Window `yaml:",inline"`
	// Slots is the pool's slot count while the window is open.
	Slots int `yaml:"slots"`
	// SlotSource is set, and Slots is 0, if `slots` is a map.
	SlotSource *SlotSource `yaml:"-"`
}

// SlotsAt returns the declared slot count at now. It applies only if SlotSourceAt returns nil.
func (p *Pool) SlotsAt(now time.Time) int {
	if window, ok := schedule.FindOpenWindow(p.During, now); ok {
		return window.Slots
	}
	return p.Slots
}

// SlotSourceAt returns the task group that the slots follow at now, or nil.
func (p *Pool) SlotSourceAt(now time.Time) *SlotSource {
	if window, ok := schedule.FindOpenWindow(p.During, now); ok {
		return window.SlotSource
	}
	return p.SlotSource
}

// DecodeNode decodes the short or the long form of a pool.
func (p *Pool) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	node = expandPoolShortForm(node)
	source, remainingFields := splitSlotSource(decoder, node)
	p.SlotSource = source
	if decoder.DecodeFields(remainingFields, p) {
		decoder.Require(node, "slots")
	}
	validateSlots(decoder, node, p.Slots)
}

// SetKey records and validates the pool's name.
func (p *Pool) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	p.setAirflowName(decoder, field, maxPoolNameLength)
	if strings.HasPrefix(p.Name, LockPoolPrefix) {
		decoder.Errorf(field.Pos, "names that start with %q are reserved for damper's apply locks; choose another", LockPoolPrefix)
	}
	if p.Name == DefaultPool && p.Team != nil {
		decoder.Errorf(field.Pos, "`team` cannot be set, because all teams share %s", DefaultPool)
	}
	if p.Name == DefaultPool && p.Description != nil {
		decoder.Warnf(field.Pos, "`description` is ignored, because Airflow does not allow changing it for %s", DefaultPool)
		p.Description = nil
	}
}

// DecodeNode decodes and validates a window.
func (w *PoolWindow) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	source, remainingFields := splitSlotSource(decoder, node)
	w.SlotSource = source
	if decoder.DecodeFields(remainingFields, w) {
		validateWindow(decoder, node, w.Window, "slots")
	}
	validateSlots(decoder, node, w.Slots)
}

func expandPoolShortForm(node *yamlnode.Node) *yamlnode.Node {
	if node.IsScalar() {
		return node.Wrap("slots")
	}
	return node
}

func validateSlots(decoder *yamlnode.Decoder, node *yamlnode.Node, slots int) {
	if slots < -1 || slots > math.MaxInt32 {
		decoder.Errorf(node.Get("slots").Pos, "slots must be between 0 and %d, or -1 for no limit", math.MaxInt32)
	}
}

func (s *State) collectPoolWindows() {
	for _, pool := range s.Pools {
		for _, window := range pool.During {
			s.windows = append(s.windows, window.Window)
		}
	}
}
