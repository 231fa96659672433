package desired

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/schedule"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Count is the declared count of a task group: a number, `auto`, or autoscaling settings.
type Count struct {
	// Number applies only if IsFixed returns true.
	Number int
	// IsAuto keeps the live count.
	IsAuto      bool
	Autoscaling *Autoscaling
}

// IsFixed reports whether the count is a number.
func (c Count) IsFixed() bool { return !c.IsAuto && c.Autoscaling == nil }

// DecodeNode decodes a count. An empty count is an error, because defaulting to 0 would stop the group.
func (c *Count) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	text := strings.TrimSpace(node.Text.String())
	number, err := strconv.Atoi(text)
	switch {
	case node.Kind == yamlnode.Map:
		decoder.Decode(node, &c.Autoscaling)
	case strings.EqualFold(text, "auto"):
		c.IsAuto = true
	case err != nil || number < 0 || number > math.MaxInt32:
		decoder.Errorf(node.Pos, "expected a whole number from 0, or auto, or a map of autoscaling settings")
	default:
		c.Number = number
	}
}

func (c Count) String() string {
	switch {
	case c.IsAuto:
		return "auto"
	case c.Autoscaling != nil:
		return c.Autoscaling.String()
	}
	return strconv.Itoa(c.Number)
}

// JobWindow is a time window that overrides a job's counts.
type JobWindow struct {
	schedule.Window `yaml:",inline"`
	// Allocations overrides the counts of task groups while the window is open.
	Allocations map[string]Count `yaml:"allocations"`
}

// DecodeNode decodes and validates a window.
func (w *JobWindow) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if decoder.DecodeFields(node, w) {
		validateWindow(decoder, node, w.Window, "allocations")
	}
}

// AllocationsAt returns the declared count of each task group at now.
func (j *Job) AllocationsAt(now time.Time) map[string]Count {
	counts := map[string]Count{}
	maps.Copy(counts, j.Allocations)
	if window, ok := schedule.FindOpenWindow(j.During, now); ok {
		maps.Copy(counts, window.Allocations)
	}
	return counts
}

// ListCounts returns the counts that are declared for group, inside and outside the windows.
func (j *Job) ListCounts(group string) []Count {
	var counts []Count
	for _, allocations := range j.listAllocations() {
		if count, isDeclared := allocations[group]; isDeclared {
			counts = append(counts, count)
		}
	}
	return counts
}

// MaxCount returns the highest count that `allocations` and `during` can give group, or 0 if they give it none.
// It ignores `auto` and the count in the spec.
func (j *Job) MaxCount(group string) int {
	maxCount := 0
	for _, count := range j.ListCounts(group) {
		maxCount = max(maxCount, count.Number)
		if count.Autoscaling != nil {
			maxCount = max(maxCount, count.Autoscaling.Max)
		}
	}
	return maxCount
}

// ListAutoscaling returns the autoscaling settings of each group that has any, inside and outside the windows.
func (j *Job) ListAutoscaling() map[string][]*Autoscaling {
	settingsByGroup := map[string][]*Autoscaling{}
	for _, allocations := range j.listAllocations() {
		for group, count := range allocations {
			if count.Autoscaling != nil {
				settingsByGroup[group] = append(settingsByGroup[group], count.Autoscaling)
			}
		}
	}
	return settingsByGroup
}

// HasAutoscaling reports whether a group follows the demand, inside or outside a window.
func (j *Job) HasAutoscaling() bool { return len(j.ListAutoscaling()) > 0 }

// listAllocations returns `allocations` of the job and of each window.
func (j *Job) listAllocations() []map[string]Count {
	allocations := []map[string]Count{j.Allocations}
	for _, window := range j.During {
		allocations = append(allocations, window.Allocations)
	}
	return allocations
}

// validateCounts checks `allocations` and `during` against the statically known outline of the spec.
func (j *Job) validateCounts(decoder *yamlnode.Decoder) {
	var outline jobspec.Outline
	if j.Definition != nil {
		outline = j.Definition.Outline
	}
	for _, group := range listAllocationFields(j.node) {
		j.validateGroupExists(decoder, group, outline)
		switch {
		case j.Allocations[group.Key].Autoscaling == nil:
		case j.OnDemand:
			decoder.Errorf(group.Pos, "job `%s` is `on_demand`, so the count of `%s` cannot follow the demand", j.Name, group.Key)
		case outline.Type != "" && outline.Type != "service":
			decoder.Errorf(group.Pos, "autoscaling is for service jobs, and `%s` is a %s job", j.Name, outline.Type)
		}
	}
	if len(j.During) == 0 {
		return
	}
	windows := j.node.Get("during")
	if outline.Type != "" && outline.Type != "service" {
		decoder.Errorf(windows.Pos, "windows are for service jobs, and `%s` is a %s job", j.Name, outline.Type)
	}
	for _, window := range windows.Items {
		for _, group := range listAllocationFields(window) {
			// Without a base count, the window's count would remain after the window closes.
			baseCount, hasBaseCount := j.Allocations[group.Key]
			if baseCount.IsAuto || !hasBaseCount && j.Definition == nil {
				decoder.Errorf(group.Pos, "job `%s` needs a number for `%s` under `allocations`, to restore after the window", j.Name, group.Key)
				continue
			}
			j.validateGroupExists(decoder, group, outline)
		}
	}
}

func (j *Job) validateGroupExists(decoder *yamlnode.Decoder, group yamlnode.Field, outline jobspec.Outline) {
	if outline.Groups != nil && !slices.Contains(outline.Groups, group.Key) {
		decoder.Errorf(group.Pos, "job `%s` has no task group `%s`%s", j.Name, group.Key, textutil.FormatSuggestion(group.Key, outline.Groups))
	}
}

// listAllocationFields returns the entries under `allocations` in the node of a job or a window.
func listAllocationFields(node *yamlnode.Node) []yamlnode.Field {
	if allocations := node.Get("allocations"); allocations != nil {
		return allocations.Fields
	}
	return nil
}
