package capacity

import (
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/autoscale"
)

// History holds the scale-down window of each group. A service keeps one across reloads. The zero value is empty.
type History struct {
	mu      sync.Mutex
	windows map[groupKey]autoscale.Window
}

type groupKey struct{ job, group string }

// addSamples records each demand of observed that could be read, and sets its RecentCount.
func (h *History) addSamples(observed autoscale.Observation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.windows == nil {
		h.windows = map[groupKey]autoscale.Window{}
	}
	for group, demand := range observed.Demands {
		live, hasGroup := observed.Job.Groups[group]
		if demand.Err != nil || !hasGroup {
			continue
		}
		key := groupKey{job: observed.Unit.Job.Name, group: group}
		window := h.windows[key].WithSample(time.Now(), *observed.Unit.Groups[group], demand.Amount, live.Count)
		h.windows[key] = window
		demand.RecentCount = new(window.MaxCount())
		observed.Demands[group] = demand
	}
}
