package runner

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
)

func TestRunAppliesLifecyclePolicy(t *testing.T) {
	type policy = desired.Lifecycle
	for name, test := range map[string]struct {
		policy             policy
		backend            fakeBackend
		expectedExitCode   int
		expectedStartCount int
		expectedStopped    bool
	}{
		"single success":               {policy{}, fakeBackend{exitCodes: []int{0}}, 0, 1, false},
		"no restart by default":        {policy{}, fakeBackend{exitCodes: []int{7}}, 7, 1, false},
		"restart succeeds":             {policy{MaxRestarts: 3}, fakeBackend{exitCodes: []int{7, 0}}, 0, 2, false},
		"unlimited restarts":           {policy{MaxRestarts: desired.Unlimited}, fakeBackend{exitCodes: []int{5, 6, 7, 0}}, 0, 4, false},
		"restart limit reached":        {policy{MaxRestarts: 2}, fakeBackend{exitCodes: []int{5, 6, 7, 0}}, 7, 3, false},
		"success resets failure count": {policy{MaxRestarts: 1, Repeat: true}, fakeBackend{exitCodes: []int{5, 0, 5, 0, 6, 7}}, 7, 6, false},
		"deadline during repeat":       {policy{Repeat: true, Runtime: 150 * time.Second}, fakeBackend{exitCodes: []int{0}}, 0, 3, true},
		"deadline during backoff":      {policy{MaxRestarts: 9, Backoff: time.Hour, Runtime: 2 * time.Minute}, fakeBackend{exitCodes: []int{7}}, 7, 1, false},
		"first attempt never placed":   {policy{Runtime: time.Minute}, fakeBackend{placementDelay: time.Hour}, 1, 1, true},
		"repeat never placed":          {policy{Repeat: true, Runtime: 150 * time.Second}, fakeBackend{exitCodes: []int{0}, placementDelay: time.Minute}, 0, 2, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backend := &test.backend
				exitCode, err := runWorkload(t.Context(), backend, test.policy)
				if err != nil || exitCode != test.expectedExitCode {
					t.Errorf("Run = %d, %v; expected exit code %d", exitCode, err, test.expectedExitCode)
				}
				if len(backend.startTimes) != test.expectedStartCount || backend.stopped != test.expectedStopped {
					t.Errorf("start count = %d, stopped = %t; expected %d, %t", len(backend.startTimes), backend.stopped, test.expectedStartCount, test.expectedStopped)
				}
				if backend.storedProgress != nil {
					t.Errorf("progress record was not deleted: %+v", backend.storedProgress)
				}
			})
		})
	}
}

func TestRetryAfterUntilDeadlineStartsNoAttempt(t *testing.T) {
	// The simulated clock starts at midnight, and each retry's DAG run started at 22:00.
	for name, test := range map[string]struct {
		until              string
		alreadyRunning     bool
		expectedStartCount int
		expectError        bool
	}{
		"before the deadline":            {"06:00", false, 1, false},
		"after the deadline":             {"23:00", false, 0, true},
		"attached to an earlier attempt": {"23:00", true, 1, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			policy := desired.Lifecycle{Until: &desired.TimeOfDay{}, FirstAttemptAt: time.Now().Add(-2 * time.Hour)}
			if err := policy.Until.UnmarshalText([]byte(test.until)); err != nil {
				t.Fatal(err)
			}
			backend := &fakeBackend{exitCodes: []int{0}}
			if test.alreadyRunning {
				startedAt := time.Now().Add(-time.Second)
				backend.startTimes = []time.Time{startedAt}
				backend.storedProgress = &progressRecord{StartedAt: startedAt, Caller: "today", AttemptID: "a"}
			}
			_, err := runWorkload(t.Context(), backend, policy)
			if (err != nil) != test.expectError || len(backend.startTimes) != test.expectedStartCount || backend.stopped {
				t.Errorf("%s: error = %v, start count = %d, stopped = %t; expected %+v and no stop", name, err, len(backend.startTimes), backend.stopped, test)
			}
		})
	}
}

func TestRunRetriesStatusUntilTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &fakeBackend{exitCodes: []int{7}, unavailableUntil: time.Now().Add(4 * time.Minute)}
		if exitCode, err := runWorkload(t.Context(), backend, desired.Lifecycle{}); exitCode != 7 || err != nil {
			t.Errorf("after a short outage, Run = %d, %v; expected exit code 7", exitCode, err)
		}
		backend = &fakeBackend{unavailableUntil: time.Now().Add(time.Hour)}
		_, err := runWorkload(t.Context(), backend, desired.Lifecycle{MaxRestarts: 5})
		if err == nil || !strings.Contains(err.Error(), "may still be running") || len(backend.startTimes) != 1 || backend.storedProgress == nil {
			t.Errorf("after a long outage, error = %v, start count = %d, progress record = %v; expected an error, one start and a record",
				err, len(backend.startTimes), backend.storedProgress)
		}
	})
}
