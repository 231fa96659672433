package autoscale

import (
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
)

// maxSampleGap is the longest interval between two samples during which the demand counts as observed.
// It is no longer than the TTL of the leader lock, so a replica that regains the lock starts the delay anew.
const maxSampleGap = 10 * time.Second

// Window holds the counts that the demand of one group needed within scale_down_delay. The zero value is empty.
//
// A Window is never stored, and only subtracts readings of one process's monotonic clock. Whatever
// it has not observed counts as a need for the live count, so a restart, a failover or an outage can only
// lengthen the delay.
type Window struct {
	settings  desired.Autoscaling
	liveCount int
	// samples has strictly descending counts and ascending times, so the first one is the maximum.
	samples []sample
}

// sample records that count allocations may have been needed until a time.
type sample struct {
	count int
	until time.Time
}

// WithSample returns the window after a read of the demand and of the group's count at now.
func (w Window) WithSample(now time.Time, settings desired.Autoscaling, demand, liveCount int) Window {
	// The demand of the previous sample may have lasted until just before this one.
	precedingCount := liveCount
	if w.isContinuous(now, settings) && liveCount <= w.liveCount {
		precedingCount = w.samples[len(w.samples)-1].count
	}
	samples := appendSample(slices.Clone(w.samples), sample{count: precedingCount, until: now})
	samples = slices.DeleteFunc(samples, func(s sample) bool { return now.Sub(s.until) >= settings.ScaleDownDelay })
	samples = appendSample(samples, sample{count: computeRequiredCount(settings, demand), until: now})
	return Window{settings: settings, liveCount: liveCount, samples: samples}
}

// MaxCount returns the highest count that was needed within scale_down_delay of the latest sample. The window must not be empty.
func (w Window) MaxCount() int { return w.samples[0].count }

func (w Window) isContinuous(now time.Time, settings desired.Autoscaling) bool {
	return len(w.samples) > 0 && w.settings == settings && now.Sub(w.samples[len(w.samples)-1].until) <= maxSampleGap
}

// appendSample drops the samples that next makes redundant.
func appendSample(samples []sample, next sample) []sample {
	return append(slices.DeleteFunc(samples, func(s sample) bool { return s.count <= next.count }), next)
}
