//go:build bench

package bench_test

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const emptyCell = "-"

// printTableHeader starts a table, whose rows are printed as they are measured.
func printTableHeader(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	printRow(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func formatDuration(duration time.Duration) string {
	switch {
	case duration == 0:
		return emptyCell
	case duration < time.Second:
		return fmt.Sprintf("%d ms", duration.Milliseconds())
	case duration < 10*time.Second:
		return fmt.Sprintf("%.2f s", duration.Seconds())
	}
	return fmt.Sprintf("%.1f s", duration.Seconds())
}

// formatAlternative formats an alternative's median duration, its ratio to damper's, and the number of shared rounds.
func formatAlternative(alternative, damper series) string {
	if len(alternative) == 0 {
		return emptyCell
	}
	return fmt.Sprintf("%s (%.1fx in %d)",
		formatDuration(alternative.computeMedian().duration), alternative.computeMedianRatio(damper), min(len(alternative), len(damper)))
}

// comparisonColumns names the cells that formatComparison returns.
var comparisonColumns = []string{"Rounds", "damper", "Memory", "Floor", "damper / floor", "Requests, damper / floor"}

func formatComparison(damper, baseline series) []string {
	damperMedian := damper.computeMedian()
	baselineMedian := baseline.computeMedian()
	return []string{
		strconv.Itoa(min(len(damper), len(baseline))),
		formatDuration(damperMedian.duration),
		formatMegabytes(damperMedian.peakRSSBytes),
		formatDuration(baselineMedian.duration),
		formatRatio(damper, baseline),
		formatRequestCounts(damperMedian, baselineMedian),
	}
}

func formatRatio(numerator, denominator series) string {
	if len(denominator) == 0 {
		return emptyCell
	}
	return fmt.Sprintf("%.2f", numerator.computeMedianRatio(denominator))
}

func formatMegabytes(byteCount int) string {
	if byteCount == 0 {
		return emptyCell
	}
	return fmt.Sprintf("%.0f MB", float64(byteCount)/1e6)
}

func formatRequestCounts(measurements ...measurement) string {
	var counts []string
	for _, result := range measurements {
		if result.requestCount == 0 {
			return emptyCell
		}
		counts = append(counts, strconv.Itoa(result.requestCount))
	}
	return strings.Join(counts, " / ")
}
