package upgrade_test

import (
	"flag"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

var mutateAll = flag.Bool("mutate-all", false, "also mutate the fixtures of Airflow 2, Nomad and supervisord")

var (
	markerVersionPattern   = regexp.MustCompile(`\[damper v\d+ `)
	recordFormatPattern    = regexp.MustCompile(`"format":\d+`)
	specFingerprintPattern = regexp.MustCompile(` spec=[0-9a-f]+`)
)

// A mutation changes the content of one record. An empty result deletes the record.
type mutation struct {
	name  string
	apply func(content string) string
}

var mutations = []mutation{
	{name: "deleted", apply: func(string) string { return "" }},
	{name: "unknown_format", apply: func(content string) string {
		content = markerVersionPattern.ReplaceAllString(content, "[damper v99 ")
		return recordFormatPattern.ReplaceAllString(content, `"format":99`)
	}},
	{name: "other_fingerprint", apply: func(content string) string {
		return specFingerprintPattern.ReplaceAllString(content, " spec=000000000000")
	}},
}

// TestMutatedRecordFailsVerification shows that the binary reads every record, and that a scenario would detect a
// release that ignored it.
func TestMutatedRecordFailsVerification(t *testing.T) {
	for _, c := range listRecordedCases(t) {
		isQuick := c.airflowMajor == 3 && !c.scenario.usesNomad && !c.scenario.usesSupervisor
		if !isQuick && !*mutateAll {
			continue
		}
		readSnapshot(t, c).editRecords(func(recordName, content string) string {
			if slices.Contains(c.scenario.incidentalRecords, recordName) {
				return content
			}
			for _, m := range mutations {
				if m.name == c.scenario.ignoredMutation || m.apply(content) == content {
					continue
				}
				t.Run(strings.Join([]string{c.String(), recordName, m.name}, "/"), func(t *testing.T) {
					t.Parallel()
					assertMutationIsDetected(t, c, recordName, m)
				})
			}
			return content
		})
	}
}

func assertMutationIsDetected(t *testing.T, c testCase, recordName string, m mutation) {
	mutatedSnapshot := readSnapshot(t, c)
	mutatedSnapshot.editRecords(func(name, content string) string {
		if name == recordName {
			return m.apply(content)
		}
		return content
	})
	recorder := &failureRecorder{TB: t}
	f := newFixture(recorder, c)
	f.loadSnapshot(mutatedSnapshot)
	failure := recorder.captureFailure(func() { c.scenario.verify(f) })
	if failure == "" {
		t.Fatalf("verification passed with mutation %s of record %s, expected a failure", m.name, recordName)
	}
	t.Logf("detected: %.200s", failure)
}

// failureRecorder is a testing.TB that turns a fatal failure into the result of captureFailure.
type failureRecorder struct {
	testing.TB

	isCapturing bool
	failure     string
}

// captureFailure runs verify, and returns the message of its failure, or "" if it passes.
func (r *failureRecorder) captureFailure(verify func()) string {
	r.isCapturing = true
	done := make(chan struct{})
	go func() {
		defer close(done)
		verify()
	}()
	<-done
	r.isCapturing = false
	return r.failure
}

func (r *failureRecorder) Fatalf(format string, args ...any) {
	r.Helper()
	if !r.isCapturing {
		r.TB.Fatalf(format, args...)
	}
	r.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}
