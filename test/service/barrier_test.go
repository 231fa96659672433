package service_test

import (
	"fmt"
	"strings"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

// sentinelCount allows four calls of waitForPass in one test.
const sentinelCount = 8

func formatSentinelKey(index int) string { return fmt.Sprint("sentinel_", index) }

// declareSentinels adds the variables that waitForPass edits. Call it before the service starts. They have
// `drift: keep`, so an edit causes a pass but no write.
func (f *fixture) declareSentinels() {
	var config strings.Builder
	config.WriteString("variables:\n")
	for index := range sentinelCount {
		fmt.Fprintf(&config, "  %s: {value: declared, drift: keep}\n", formatSentinelKey(index))
	}
	f.damper.WriteFile("state/sentinels.yaml", config.String())
}

// waitForPass returns once each service has completed a pass that read Airflow after this call began. Call it before
// asserting that something was not written.
//
// It edits an unused sentinel and waits until /api/status shows the edit. Audit events are queued in order and passes
// are sequential, so every earlier event has been reconciled by then. The service queues each event again at its next
// poll of the audit log, and resends write-only values only then; a second sentinel covers that poll.
func (f *fixture) waitForPass(services ...serviceProcess) {
	f.t.Helper()
	for range 2 {
		id := "variable/" + formatSentinelKey(f.usedSentinelCount)
		f.usedSentinelCount++
		if value := f.airflow.readValue(id); value != "declared" {
			f.t.Fatalf("%s = %q, expected \"declared\": call declareSentinels, or raise sentinelCount", id, value)
		}
		f.editValue(id, "edited")
		for _, service := range services {
			harness.WaitUntil(f.t, "a completed pass over "+id, func() bool { return service.fetchObjectState(id) == "kept" })
		}
	}
}

// waitForAuditLogPolls returns once the proxy has received count more requests for the audit log.
func (f *fixture) waitForAuditLogPolls(count int) {
	f.t.Helper()
	isPoll := faultproxy.Path("/eventLogs")
	expectedTotal := len(f.proxy.Requests(isPoll)) + count
	harness.WaitUntil(f.t, fmt.Sprint(count, " polls of the audit log"), func() bool {
		return len(f.proxy.Requests(isPoll)) >= expectedTotal
	})
}
