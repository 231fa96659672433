//go:build live

// Package faults_test runs the damper binary against real servers through the fault proxy. With -v, it prints the
// counts that docs/faults.md reports.
package faults_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/applyrecord"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the tests of different servers run concurrently
	os.Exit(m.Run())
}

// secretPrefix is the prefix of every secret in these tests.
const secretPrefix = "hunter"

// fixture is a working directory from which damper connects to its servers through proxies.
type fixture struct {
	*harness.Damper
	t *testing.T
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{harness.New(t), t}
	f.Setenv("AIRFLOW_USERNAME", string(harness.Service))
	f.Setenv("AIRFLOW_PASSWORD", string(harness.Service))
	f.Setenv("DAMPER_FINGERPRINT_KEY", secretPrefix+"-key")
	f.Setenv("OLD_SECRET", secretPrefix+"-old")
	f.Setenv("SECRET", secretPrefix+"-new")
	return f
}

// startProxy starts a proxy for url, and sets the environment variable to the proxy's URL.
func (f *fixture) startProxy(variable, url string) *faultproxy.Proxy {
	proxy := faultproxy.Start(f.t, url)
	f.Setenv(variable, proxy.URL)
	return proxy
}

var onceArgs = []string{"--once", "-f", "state.yaml"}

func (f *fixture) runApply() {
	f.t.Helper()
	f.assertNoSecret(f.ExpectExit(0, onceArgs...))
}

func (f *fixture) assertNoSecret(result harness.Result) {
	f.t.Helper()
	if strings.Contains(result.Output(), secretPrefix) {
		f.t.Error("damper's output contains a secret")
	}
}

// describeApplyRecord formats the order and the entries in the stored text of an apply record. It omits the
// serial and the history, which count attempts, and the digests, which depend on temporary paths or on a salt.
func describeApplyRecord(t *testing.T, text string) string {
	t.Helper()
	records := &store.Memory{}
	_, err := records.Swap(t.Context(), store.ApplyTable, store.Item{Key: "of/data", Text: text})
	requireNoError(t, err)
	record, err := applyrecord.NewNomad(records, "").GetRecord(t.Context(), reconcile.RecordKey{Owner: "data"})
	requireNoError(t, err)
	description := fmt.Sprintf("\napply record: generation=%d claims=%d", record.Generation, len(record.Claims))
	for _, kind := range resource.Kinds {
		for _, name := range slices.Sorted(maps.Keys(record.Objects[kind])) {
			entry := record.Objects[kind][name]
			description += fmt.Sprintf("\nentry %s spec=%s running=%t %s", kind.ID(name), entry.SpecFingerprint, entry.Running, entry.Marker)
		}
	}
	return description
}

func assertSnapshotEqual(t *testing.T, actual, expected string) {
	t.Helper()
	if actual != expected {
		t.Fatalf("server state:\n%s\n\nexpected:\n%s", actual, expected)
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
