package desired

import (
	"fmt"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const (
	defaultScaleDownDelay = 5 * time.Minute
	// maxAutoscaledCount is Nomad's default job_max_count. Its product with maxSlotsPerAllocation fits a pool's slots.
	maxAutoscaledCount    = 50000
	maxSlotsPerAllocation = 10000
)

// Autoscaling makes the count of a task group follow the demand for an Airflow pool or queue.
type Autoscaling struct {
	// Min is the lowest count. The default is 0.
	Min int `yaml:"min"`
	// Max is the highest count.
	Max int `yaml:"max"`
	// Pool is the Airflow pool whose occupied and waiting slots are the demand.
	Pool string `yaml:"pool"`
	// Queue is the Airflow queue whose queued and running tasks are the demand.
	Queue string `yaml:"queue"`
	// PerAllocation is the demand that one allocation serves.
	PerAllocation int `yaml:"per_allocation"`
	// ScaleDownDelay is how long the demand must fit a lower count before the count is lowered. The default is 5m.
	ScaleDownDelay time.Duration `yaml:"scale_down_delay"`
	// DrainsOnStop declares that an allocation finishes its tasks after SIGTERM, so that it may be stopped while they run.
	DrainsOnStop bool `yaml:"drains_on_stop"`
}

// DemandSource identifies an Airflow pool or queue. Exactly one field is set.
type DemandSource struct {
	Pool  string
	Queue string
}

// String returns "pool/NAME" or "queue/NAME".
func (s DemandSource) String() string {
	if s.Pool != "" {
		return "pool/" + s.Pool
	}
	return "queue/" + s.Queue
}

// Source returns the pool or queue whose demand the count follows.
func (a *Autoscaling) Source() DemandSource { return DemandSource{Pool: a.Pool, Queue: a.Queue} }

// DecodeNode decodes and validates the settings.
func (a *Autoscaling) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	a.ScaleDownDelay = defaultScaleDownDelay
	if !decoder.DecodeFields(node, a) {
		return
	}
	decoder.Require(node, "max", "per_allocation")
	validateRange(decoder, node, "min", a.Min, 0, maxAutoscaledCount)
	validateRange(decoder, node, "max", a.Max, 1, maxAutoscaledCount)
	validateRange(decoder, node, "per_allocation", a.PerAllocation, 1, maxSlotsPerAllocation)
	if a.Max > 0 && a.Min > a.Max {
		decoder.Errorf(node.Get("min").Pos, "`min` is %d, which exceeds `max` of %d", a.Min, a.Max)
	}
	switch {
	case a.Pool != "" && a.Queue != "":
		decoder.Errorf(node.Pos, "set `pool` or `queue`, not both")
	case a.Pool != "":
		validateAirflowName(decoder, yamlnode.Field{Key: a.Pool, Pos: node.Get("pool").Pos}, maxPoolNameLength)
	case a.Queue == "":
		decoder.Errorf(node.Pos, "`pool` or `queue` is required, as the source of the demand")
	case strings.Contains(a.Queue, ","):
		decoder.Errorf(node.Get("queue").Pos, "`queue` is %q, but must name a single queue", a.Queue)
	default:
		validateAirflowName(decoder, yamlnode.Field{Key: a.Queue, Pos: node.Get("queue").Pos}, maxPoolNameLength)
	}
}

// String returns all settings as text. Records and fingerprints depend on this format.
func (a *Autoscaling) String() string {
	text := fmt.Sprintf("%d..%d(%s, per_allocation %d, scale_down_delay %s", a.Min, a.Max, a.Source(), a.PerAllocation, a.ScaleDownDelay)
	if a.DrainsOnStop {
		text += ", drains_on_stop"
	}
	return text + ")"
}

// validateRange checks the value of key, if node has that key.
func validateRange(decoder *yamlnode.Decoder, node *yamlnode.Node, key string, value, lowest, highest int) {
	if node.Has(key) && (value < lowest || value > highest) {
		decoder.Errorf(node.Get(key).Pos, "`%s` is %d, but must be between %d and %d", key, value, lowest, highest)
	}
}
