package service_test

import (
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// serviceProcess is a running damper service.
type serviceProcess struct {
	*harness.Process
	t *testing.T
}

// startService starts a service and waits for its first pass. The default --interval is 1h, so that no periodic
// pass can hide a missed event.
func startService(t *testing.T, damper *harness.Damper, flags ...string) serviceProcess {
	t.Helper()
	process := damper.Start(append([]string{"-f", "state", "--interval", "1h", "--listen", "127.0.0.1:0"}, flags...)...)
	process.WaitForOutput("first pass done")
	return serviceProcess{process, t}
}

// logEntry is one JSON log line. Its values are strings, numbers, booleans or lists.
type logEntry map[string]any

// matches reports whether the entry satisfies every filter. A filter has the form KEY=SUBSTRING.
func (e logEntry) matches(filters []string) bool {
	for _, filter := range filters {
		key, substring, _ := strings.Cut(filter, "=")
		if e[key] == nil || !strings.Contains(fmt.Sprint(e[key]), substring) {
			return false
		}
	}
	return true
}

func (s serviceProcess) findLogEntries(filters ...string) iter.Seq[logEntry] {
	return func(yield func(logEntry) bool) {
		for line := range strings.Lines(s.Output()) {
			var entry logEntry
			if json.Unmarshal([]byte(line), &entry) != nil || !entry.matches(filters) {
				continue
			}
			if !yield(entry) {
				return
			}
		}
	}
}

func (s serviceProcess) countLogEntries(filters ...string) int {
	return len(slices.Collect(s.findLogEntries(filters...)))
}

func (s serviceProcess) waitForLogEntry(filters ...string) {
	s.t.Helper()
	harness.WaitUntil(s.t, fmt.Sprint("a log entry with ", filters), func() bool { return s.countLogEntries(filters...) > 0 })
}

// getListenURL returns the URL of the service's HTTP server, whose port the kernel chose.
func (s serviceProcess) getListenURL() string {
	s.t.Helper()
	for entry := range s.findLogEntries("msg=listening") {
		return fmt.Sprint(entry["url"])
	}
	s.t.Fatal("the service did not log its listen URL")
	return ""
}

// fetchObjectState returns the state of the object id in /api/status, which shows the results of completed passes
// only. It returns "" if the object is not listed.
func (s serviceProcess) fetchObjectState(id string) string {
	s.t.Helper()
	response, err := http.Get(s.getListenURL() + "/api/status?q=" + url.QueryEscape(id))
	requireNoError(s.t, err)
	defer response.Body.Close()
	var status struct{ Objects []struct{ ID, State string } }
	requireNoError(s.t, json.NewDecoder(response.Body).Decode(&status))
	for _, object := range status.Objects {
		if object.ID == id {
			return object.State
		}
	}
	return ""
}

// stopAndVerify sends SIGTERM, and asserts that the service shuts down cleanly and has logged no secret.
func (s serviceProcess) stopAndVerify() {
	s.t.Helper()
	result := s.Stop()
	if result.Code != 0 {
		s.t.Fatalf("exit code after SIGTERM = %d, expected 0", result.Code)
	}
	if count := s.countLogEntries("msg=stopped"); count != 1 {
		s.t.Fatalf("the shutdown was logged %d times, expected 1", count)
	}
	if strings.Contains(result.Output(), "hunter") {
		s.t.Fatal("the log contains a secret")
	}
}
