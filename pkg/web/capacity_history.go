package web

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// A series has at most bucketCount+1 samples of 56 bytes, so the history needs about 8 MB at most.
const (
	bucketDuration = 10 * time.Second
	bucketCount    = int(time.Hour / bucketDuration)
	// maxSeriesCountPerKind is separate for groups and pools, so that neither displaces the other.
	maxSeriesCountPerKind = 200
)

// seriesKey identifies a pool, or a task group of a job.
type seriesKey struct {
	id    resource.ID
	group string
}

// capacityLevel is the demand and the capacity at one time. A negative capacity is unlimited.
type capacityLevel struct {
	demand   int
	capacity int
	isKnown  bool
}

// capacitySample summarises a bucket in which the level changed.
type capacitySample struct {
	bucket int64
	// peak keeps a burst visible that is shorter than the bucket. last is in effect until the next sample.
	peak capacityLevel
	last capacityLevel
}

// capacityHistory has the last hour of each series. The zero value is empty, and safe for concurrent use.
type capacityHistory struct {
	mu           sync.Mutex
	samplesByKey map[seriesKey][]capacitySample
	startedAt    time.Time // zero while no report is recorded
}

func getBucket(at time.Time) int64 { return at.UnixNano() / int64(bucketDuration) }

// recordReport adds the levels in report, and drops the series that it lacks. A pool has a series only while it has had demand within the hour.
func (h *capacityHistory) recordReport(report *reconcile.Report, now time.Time) {
	groups, pools := listCapacity(report)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.startedAt = cmp.Or(h.startedAt, now)
	bucket := getBucket(now)
	groupSeries := map[seriesKey][]capacitySample{}
	for _, group := range takeFirst(groups, maxSeriesCountPerKind) {
		groupSeries[group.getSeriesKey()] = appendLevel(h.samplesByKey[group.getSeriesKey()], bucket, group.getLevel())
	}
	poolSeries := map[seriesKey][]capacitySample{}
	for _, pool := range pools {
		samples := h.samplesByKey[pool.getSeriesKey()]
		if len(poolSeries) == maxSeriesCountPerKind || samples == nil && pool.getLevel().demand == 0 {
			continue
		}
		samples = appendLevel(samples, bucket, pool.getLevel())
		if len(samples) > 1 || samples[0].peak.demand > 0 {
			poolSeries[pool.getSeriesKey()] = samples
		}
	}
	maps.Copy(groupSeries, poolSeries)
	h.samplesByKey = groupSeries
}

// appendLevel also drops the samples that no longer affect the last hour. It never returns an empty slice.
func appendLevel(samples []capacitySample, bucket int64, level capacityLevel) []capacitySample {
	lastIndex := len(samples) - 1
	switch {
	case lastIndex >= 0 && samples[lastIndex].last == level:
	case lastIndex >= 0 && samples[lastIndex].bucket >= bucket: // greater only if the clock was set back
		sample := &samples[lastIndex]
		sample.peak = capacityLevel{
			demand:   max(sample.peak.demand, level.demand),
			capacity: max(sample.peak.capacity, level.capacity),
			isKnown:  sample.peak.isKnown || level.isKnown,
		}
		sample.last = level
	default:
		samples = append(samples, capacitySample{bucket: bucket, peak: level, last: level})
	}
	lastExpiredBucket := bucket - int64(bucketCount)
	obsoleteCount := 0
	for obsoleteCount+1 < len(samples) && samples[obsoleteCount+1].bucket <= lastExpiredBucket {
		obsoleteCount++
	}
	samples = slices.Delete(samples, 0, obsoleteCount)
	if samples[0].bucket <= lastExpiredBucket {
		samples[0].peak = samples[0].last
	}
	return samples
}

// clearSeries discards the history.
func (h *capacityHistory) clearSeries() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samplesByKey = nil
	h.startedAt = time.Time{}
}

// selectChartDuration returns less than an hour while the history is shorter, so that the charts of a new process are legible.
func (h *capacityHistory) selectChartDuration(now time.Time) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, duration := range []time.Duration{5 * time.Minute, 15 * time.Minute, 30 * time.Minute} {
		if now.Sub(h.startedAt) < duration {
			return duration
		}
	}
	return time.Hour
}

// listLevels returns the level in each bucket of the duration before now, oldest first, or nil if key has no series.
func (h *capacityHistory) listLevels(key seriesKey, now time.Time, duration time.Duration) []capacityLevel {
	h.mu.Lock()
	defer h.mu.Unlock()
	samples := h.samplesByKey[key]
	if samples == nil {
		return nil
	}
	levels := make([]capacityLevel, duration/bucketDuration)
	firstBucket := getBucket(now) - int64(len(levels)) + 1
	var currentLevel capacityLevel
	for i := range levels {
		bucket := firstBucket + int64(i)
		for len(samples) > 0 && samples[0].bucket < bucket {
			currentLevel = samples[0].last
			samples = samples[1:]
		}
		levels[i] = currentLevel
		if len(samples) > 0 && samples[0].bucket == bucket {
			levels[i] = samples[0].peak
		}
	}
	return levels
}
