package upgrade_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

const (
	olderConfig = `
owner: data-platform
prune: true
pools: {etl: 8, default_pool: 64}
variables: {removed: a}
dags: {nightly: {paused: false}}
`
	newerConfig = `
owner: data-platform
prune: true
pools: {etl: 16, default_pool: 32}
dags: {nightly: {paused: true}}
`
)

// recordNewerApply runs a service on olderYAML, applies newerYAML as CI would, and restores olderYAML as the
// configuration.
func (f *fixture) recordNewerApply(olderYAML, newerYAML string) {
	f.writeConfig(olderYAML)
	service := f.startService()
	service.waitForFirstPass()
	service.stop()
	f.writeConfig(newerYAML)
	f.runCommand(0, "--once")
	f.writeConfig(olderYAML)
}

// supersededScenario has the service and applied records: CI applied a newer configuration than the service's.
var supersededScenario = scenario{
	airflowMajors: bothMajors,
	record: func(f *fixture) {
		f.airflow.SetDAGs(airflowtest.DAG{ID: "nightly"})
		f.recordNewerApply(olderConfig, newerConfig)
	},
	verify: func(f *fixture) {
		service := f.startService()
		status := service.waitForFirstPass()
		service.stop()
		f.assertStates(status, objectStates{
			"pool/etl": "superseded", "pool/default_pool": "superseded", "variable/removed": "superseded", "dag/nightly": "superseded",
		})
		f.assertWritesLimitedTo()
	},
	incidentalRecords: []string{"pool/etl"},
}

const alertsConfig = `
owner: data-platform
airflow: {manual_pause: forever}
dags: {manual: {paused: false}}
alerts:
  runs: {webhook: "${env:HOOK}/runs"}
  pauses: {webhook: "${env:HOOK}/pauses", events: [manual_pause]}
`

// runEpoch is the end time of the scenario's runs. It is in the future because damper discards the ID of an old event,
// which would make the fixture expire.
var runEpoch = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

var (
	deliveredFailure = airflowtest.Run{DAG: "delivered", ID: "r1", State: "failed", End: runEpoch}
	queuedFailure    = airflowtest.Run{DAG: "queued", ID: "r1", State: "failed", End: runEpoch.Add(time.Minute)}
)

// alertsScenario has the alert state: the cursor, the IDs of seen events, firing alerts, and one undelivered event.
var alertsScenario = scenario{
	airflowMajors: bothMajors,
	record: func(f *fixture) {
		f.airflow.SetDAGs(airflowtest.DAG{ID: "manual"})
		for _, id := range []string{"delivered", "queued", "missed", "sentinel"} {
			f.airflow.SetDAGs(airflowtest.DAG{ID: id, Tags: []string{"P1"}})
		}
		f.writeConfig(alertsConfig)
		f.airflow.SetRuns(deliveredFailure)
		service := f.startService()
		service.waitForFirstPass()
		f.airflow.As("ann").SetPaused("manual", true)
		f.waitForEvent("/pauses", "manual_pause firing dag/manual")
		f.waitForEvent("/runs", "run_failed firing delivered/r1")

		requestCount := len(f.receiver.Requests())
		f.receiver.RejectRequests(http.StatusServiceUnavailable)
		f.airflow.SetRuns(queuedFailure)
		harness.WaitUntil(f.tb, "a rejected delivery", func() bool { return len(f.receiver.Requests()) > requestCount })
		service.stop()
	},
	verify: func(f *fixture) {
		f.renewQueuedEvents("damper.alerts.data-platform")
		f.airflow.SetRuns(deliveredFailure, queuedFailure,
			// This run ends before the service starts, so only the stored cursor finds it.
			airflowtest.Run{DAG: "missed", ID: "r1", State: "failed", End: time.Now().Add(-time.Second)},
			airflowtest.Run{DAG: "delivered", ID: "r2", State: "success", End: runEpoch.Add(time.Hour)},
			// Events are delivered in order, and this event is sent with or without the stored state.
			airflowtest.Run{DAG: "sentinel", ID: "r1", State: "failed", End: runEpoch.Add(2 * time.Hour)},
		)
		service := f.startService()
		f.waitForEvent("/runs", "run_failed firing sentinel/r1")
		f.assertEvents("/runs", "run_failed firing queued/r1", "run_failed firing missed/r1",
			"run_succeeded resolved delivered/r2", "run_failed firing sentinel/r1")

		f.assertStates(service.waitForFirstPass(), objectStates{"dag/manual": "paused"})
		f.airflow.As("ann").SetPaused("manual", false)
		f.waitForEvent("/pauses", "manual_pause resolved dag/manual")
		f.assertEvents("/pauses", "manual_pause resolved dag/manual")
	},
	incidentalRecords: []string{"damper.service.data-platform"},
}

func (f *fixture) waitForEvent(path, event string) {
	f.tb.Helper()
	harness.WaitUntil(f.tb, "the event "+event, func() bool { return slices.Contains(f.receiver.FormatEvents(path), event) })
}

func (f *fixture) assertEvents(path string, expected ...string) {
	f.tb.Helper()
	assertEqual(f.tb, "events at "+path, strings.Join(f.receiver.FormatEvents(path), ", "), strings.Join(expected, ", "))
}

var enqueueTimePattern = regexp.MustCompile(`"since":"[^"]+"`)

// renewQueuedEvents sets the enqueue time of the undelivered events in the alert record at key to now, because damper
// drops an event after 7 days in a queue.
func (f *fixture) renewQueuedEvents(key string) {
	f.tb.Helper()
	variable, exists := f.airflow.Variable(key)
	if !exists {
		return
	}
	var record struct {
		Format int    `json:"format"`
		Packed []byte `json:"packed"`
	}
	requireNoError(f.tb, json.Unmarshal([]byte(variable.Value), &record))
	reader, err := gzip.NewReader(bytes.NewReader(record.Packed))
	requireNoError(f.tb, err)
	state, err := io.ReadAll(reader)
	requireNoError(f.tb, err)

	var compressedRecord bytes.Buffer
	writer := gzip.NewWriter(&compressedRecord)
	_, err = writer.Write(enqueueTimePattern.ReplaceAll(state, []byte(`"since":"`+time.Now().UTC().Format(time.RFC3339)+`"`)))
	requireNoError(f.tb, err)
	requireNoError(f.tb, writer.Close())
	record.Packed = compressedRecord.Bytes()
	value, err := json.Marshal(record)
	requireNoError(f.tb, err)
	variable.Value = string(value)
	f.airflow.SetVariables(variable)
}
