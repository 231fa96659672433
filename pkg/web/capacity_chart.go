package web

import (
	"fmt"
	"strings"
)

// capacityChart is an SVG drawing in which one unit of x is a bucket, and one unit of y is a slot or a task. y is negated,
// because it points down in SVG.
type capacityChart struct {
	Width int
	// Height is the highest value, and at least 1.
	Height     int
	PeakDemand int
	// DemandPath outlines an area, and CapacityPath is a line. Both omit the buckets whose level is unknown.
	DemandPath   string
	CapacityPath string
}

// newCapacityChart returns nil if there are no levels.
func newCapacityChart(levels []capacityLevel) *capacityChart {
	if len(levels) == 0 {
		return nil
	}
	chart := &capacityChart{Width: len(levels), Height: 1}
	for _, level := range levels {
		if level.isKnown {
			chart.PeakDemand = max(chart.PeakDemand, level.demand)
			chart.Height = max(chart.Height, level.demand, level.capacity)
		}
	}
	var demandPath strings.Builder
	for _, segment := range listSegments(levels, func(level capacityLevel) int { return level.demand }) {
		if segment.value > 0 {
			fmt.Fprintf(&demandPath, "M%d 0V%dH%dV0Z", segment.start, -segment.value, segment.end)
		}
	}
	var capacityPath strings.Builder
	previousEnd := -1
	for _, segment := range listSegments(levels, func(level capacityLevel) int { return level.capacity }) {
		if segment.start == previousEnd {
			fmt.Fprintf(&capacityPath, "V%dH%d", -segment.value, segment.end)
		} else {
			fmt.Fprintf(&capacityPath, "M%d %dH%d", segment.start, -segment.value, segment.end)
		}
		previousEnd = segment.end
	}
	chart.DemandPath = demandPath.String()
	chart.CapacityPath = capacityPath.String()
	return chart
}

// chartSegment is a range of buckets with one value. end is exclusive.
type chartSegment struct{ start, end, value int }

// listSegments omits unknown levels and negative values.
func listSegments(levels []capacityLevel, getValue func(capacityLevel) int) []chartSegment {
	var segments []chartSegment
	for i, level := range levels {
		value := getValue(level)
		lastIndex := len(segments) - 1
		switch {
		case !level.isKnown || value < 0:
		case lastIndex >= 0 && segments[lastIndex].end == i && segments[lastIndex].value == value:
			segments[lastIndex].end++
		default:
			segments = append(segments, chartSegment{start: i, end: i + 1, value: value})
		}
	}
	return segments
}
