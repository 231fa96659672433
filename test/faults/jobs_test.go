//go:build live

package faults_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestIncompleteJobListingBlocksPrune(t *testing.T) {
	f := newFixture(t)
	ns := f.newNamespace(harness.AcquireNomad(t))
	f.WriteFile("state.yaml", fmt.Sprintf(initialNomadConfig, idleSpec))
	f.runApply()
	f.WriteFile("state.yaml", "owner: data\nprune: true\njobs: {job-changed: {spec: "+idleSpec+"}}")
	ns.proxy.Reset()
	rule := ns.proxy.Always(faultproxy.And(isListing, faultproxy.Path("/jobs")), respondWithEmptyList)
	f.ExpectExit(1, onceArgs...)
	if writes := ns.proxy.Requests(faultproxy.ObjectWrites); len(writes) > 0 {
		t.Errorf("writes = %v, expected none", writes)
	}
	rule.Remove()
	f.runApply()
	if !*ns.getJob("job-gone").Stop {
		t.Error("job-gone is running, expected it to be stopped")
	}
}

func TestBatchJobWithOldFailedRegistration(t *testing.T) {
	agent := harness.AcquireNomad(t)
	for name, testCase := range map[string]struct {
		status, expectedCode int
	}{"outcome unknown": {http.StatusBadGateway, 1}, "permission denied": {http.StatusForbidden, 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			ns := f.newNamespace(agent)
			f.WriteFile("state.yaml", "jobs: {job-batch: {spec: "+ns.formatBatchSpec()+"}}")
			rule := ns.proxy.Always(faultproxy.And(faultproxy.Writes, faultproxy.Path("/v1/jobs")), faultproxy.Status(testCase.status, ""))
			f.ExpectExit(1, onceArgs...)
			rule.Remove()

			variable, _, err := ns.client.Variables().Read("damper/job/job-batch", nil)
			requireNoError(t, err)
			variable.Items["record"] = regexp.MustCompile(`"at":"\d+`).ReplaceAllString(variable.Items["record"], `"at":"2000`)
			_, _, err = ns.client.Variables().Update(variable, nil)
			requireNoError(t, err)

			if result := f.ExpectExit(testCase.expectedCode, onceArgs...); testCase.expectedCode != 0 {
				if !strings.Contains(result.Output(), "Nomad may have run") {
					t.Error("the output does not explain why job-batch is not registered again")
				}
				f.ExpectExit(0, append([]string{"--retry", "job/job-batch"}, onceArgs...)...)
			}
			if actual := ns.takeSnapshot(""); !strings.HasPrefix(actual, "runs of the batch job: 1\n") {
				t.Errorf("server state:\n%s\nexpected 1 run of the batch job", actual)
			}
		})
	}
}
