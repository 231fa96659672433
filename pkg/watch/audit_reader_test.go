package watch

import (
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

func TestAuditReaderReturnsEachEventOnce(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		server.SetPageLimit(10)
		var reader auditReader
		client := server.Client()
		addEvents := func(count int, timeOffset time.Duration) {
			for range count {
				server.AddEvent(airflowtest.Event{Name: "patch_dag", DAG: "a", When: time.Now().Add(timeOffset)})
			}
		}
		assertRead := func(expectedCount int, expectedGap bool) {
			t.Helper()
			events, hasGap, err := reader.readNewEvents(t.Context(), client)
			if err != nil || len(events) != expectedCount || hasGap != expectedGap {
				t.Fatalf("read %d events (gap %t, error %v), expected %d (gap %t)", len(events), hasGap, err, expectedCount, expectedGap)
			}
		}
		addEvents(25, -time.Hour)
		assertRead(0, false)
		addEvents(25, -time.Minute)
		assertRead(25, false)
		addEvents(1, -2*time.Minute) // has an earlier timestamp than rows that committed earlier
		assertRead(1, false)
		addEvents(1, time.Hour) // from a host whose clock is ahead
		assertRead(1, false)

		reader.advanceCursor(time.Now().Add(commitLagWindow + time.Millisecond))
		if len(reader.seenEvents) != 1 {
			t.Errorf("%d events are after the cursor, expected 1", len(reader.seenEvents))
		}
		assertRead(0, false)
		addEvents(1, 0)
		assertRead(1, false)
		addEvents(300, 0)
		assertRead(200, true)
		assertRead(0, false)
	})
}
