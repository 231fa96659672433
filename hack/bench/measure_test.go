//go:build bench

// Package bench_test measures the built binary and alternative implementations of the same tasks against real
// servers, and prints Markdown tables. A test fails if an implementation does not complete its task, and never
// because one is slow.
package bench_test

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	timeBudget    = flag.Duration("budget", 10*time.Second, "repeat each implementation until its runs have taken this long in total")
	measuresAll   = flag.Bool("all", false, "measure every combination of version, mix, network and task, which takes hours")
	excludedNames = flag.String("without", "", "comma-separated implementations to exclude, such as each,cli")
)

const maxRounds = 25

// measurement is the result of one run.
type measurement struct {
	duration     time.Duration
	requestCount int // 0 without a proxy
	peakRSSBytes int // 0 unless the run is a child process
}

// A measureFunc runs a task once.
type measureFunc func() measurement

// series holds one implementation's measurements, by round.
type series []measurement

// measureInterleaved runs the implementations in a new random order in each round, so that a period of high machine
// load affects all implementations equally. Each implementation runs until it has exceeded timeBudget.
func measureInterleaved(measureFuncs map[string]measureFunc) map[string]series {
	results := map[string]series{}
	totalDurations := map[string]time.Duration{}
	names := slices.DeleteFunc(slices.Collect(maps.Keys(measureFuncs)), func(name string) bool {
		return measureFuncs[name] == nil || slices.Contains(strings.Split(*excludedNames, ","), name)
	})
	for range maxRounds {
		names = slices.DeleteFunc(names, func(name string) bool { return totalDurations[name] > *timeBudget })
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			result := measureFuncs[name]()
			results[name] = append(results[name], result)
			totalDurations[name] += result.duration
		}
	}
	return results
}

// measureMedian repeats measure within timeBudget, and returns the median run.
func measureMedian(measure measureFunc) measurement {
	return measureInterleaved(map[string]measureFunc{"damper": measure})["damper"].computeMedian()
}

// computeMedian returns the measurement with the median duration, or the zero value if s is empty.
func (s series) computeMedian() measurement {
	if len(s) == 0 {
		return measurement{}
	}
	return slices.SortedFunc(slices.Values(s), func(a, b measurement) int { return cmp.Compare(a.duration, b.duration) })[len(s)/2]
}

// computeMedianRatio returns the median ratio of s's duration to other's, over the rounds that both ran, or 0 if there
// is no such round.
func (s series) computeMedianRatio(other series) float64 {
	ratios := make([]float64, min(len(s), len(other)))
	if len(ratios) == 0 {
		return 0
	}
	for i := range ratios {
		ratios[i] = s[i].duration.Seconds() / other[i].duration.Seconds()
	}
	slices.Sort(ratios)
	return (ratios[len(ratios)/2] + ratios[(len(ratios)-1)/2]) / 2
}

func measureDuration(task func()) measurement {
	start := time.Now()
	task()
	return measurement{duration: time.Since(start)}
}

// measureCommands runs commands sequentially. Each command must exit with code 0.
func measureCommands(t *testing.T, commands ...*exec.Cmd) measurement {
	t.Helper()
	var result measurement
	for _, cmd := range commands {
		var output bytes.Buffer
		cmd.Stderr = &output
		if cmd.Stdout == nil {
			cmd.Stdout = &output
		}
		resetPeakRSS(t)
		start := time.Now()
		err := cmd.Run()
		result.duration += time.Since(start)
		if err != nil {
			t.Fatalf("%s: %v\n%.3000s", cmd, err, &output)
		}
		peakRSSBytes := int(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) << 10
		if peakRSSBytes > readMemoryBytes(os.Getpid(), "VmHWM") { // a lower value may be inherited from this process
			result.peakRSSBytes = max(result.peakRSSBytes, peakRSSBytes)
		}
	}
	return result
}

// resetPeakRSS resets this process's peak resident size, which a child inherits. Sampling the child instead would
// compete with the servers for CPU, and slow the run by several percent.
func resetPeakRSS(t *testing.T) {
	debug.FreeOSMemory()
	requireNoError(t, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
}

// readMemoryBytes returns field of /proc/PID/status in bytes, or 0 if the process has exited.
func readMemoryBytes(pid int, field string) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := strings.Cut(string(status), field+":")
	var kibibytes int
	_, _ = fmt.Sscan(value, &kibibytes)
	return kibibytes << 10
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("%s = %v, expected %v", name, actual, expected)
	}
}
