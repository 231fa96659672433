//go:build live

package nomad_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
)

// formatZeroCountJobs returns the YAML of jobs that have no allocations.
func formatZeroCountJobs(keys ...string) string {
	var jobs []string
	for _, key := range keys {
		id := key[strings.Index(key, "/")+1:]
		jobs = append(jobs, fmt.Sprintf("%s: {file: api.hcl, vars: {name: %s}, allocations: {web: 0}}", key, id))
	}
	return strings.Join(jobs, "\n  ")
}

func TestPrune(t *testing.T) {
	runScenarios(t, map[string]func(*fixture){
		"stops owned jobs in every namespace": func(f *fixture) {
			otherNamespace := f.createNamespace()
			f.deployJob(serviceHCL, `name = "foreign"`)
			f.declareJobs("%s", formatZeroCountJobs("kept", "removed", otherNamespace+"/remote"))
			f.runDamper(0, "--once")
			f.declareJobs("%s", formatZeroCountJobs("kept"))
			f.runDamper(2, "diff", "- job/removed", "- job/"+otherNamespace+"/remote")
			f.runDamper(0, "--once")
			remoteJob, _, err := f.nomad.Jobs().Info("remote", &api.QueryOptions{Namespace: otherNamespace})
			f.requireNoError(err)
			assertEqual(f, "stopped", fmt.Sprint(*f.getJob("removed").Stop, *remoteJob.Stop, *f.getJob("kept").Stop, *f.getJob("foreign").Stop), "true true false false")
			f.assertConverged()
		},
		"mass-delete guard blocks stopping every job": func(f *fixture) {
			f.declareJobs("%s", formatZeroCountJobs("a", "b"))
			f.runDamper(0, "--once")
			f.declareJobs("{}")
			f.WriteFile("state.yaml", fmt.Sprintf("owner: team-%s\nprune: true\nnomad: {}\n", f.namespace))
			f.assertNoWrites(func() { f.runDamper(1, "--once", "--allow-deletes") })
			f.runDamper(0, "--once --allow-deletes 2")
			assertEqual(f, "stopped", *f.getJob("a").Stop, true)
		},
		"invalid jobspec blocks the prune": func(f *fixture) {
			f.declareJobs("%s", formatZeroCountJobs("a", "b"))
			f.runDamper(0, "--once")
			f.declareJobs("%s", formatZeroCountJobs("a"))
			for _, invalidHCL := range []string{serviceHCL + "}", strings.Replace(serviceHCL, "# extra blocks", "rejected_by_nomad = this", 1)} {
				f.WriteFile("api.hcl", invalidHCL)
				f.assertNoWrites(func() { f.runDamper(1, "--once") })
			}
		},
		"two owners share a namespace": func(f *fixture) {
			f.declareJobs("%s", formatZeroCountJobs("ours"))
			f.runDamper(0, "--once")
			otherOwnerHeader := "owner: them-" + f.namespace + "\nprune: true\njobs:\n  "
			f.WriteFile("theirs.yaml", otherOwnerHeader+formatZeroCountJobs("theirs"))
			f.ExpectExit(0, "--once", "-f", "theirs.yaml")
			f.assertConverged()
			assertEqual(f, "stopped", *f.getJob("ours").Stop || *f.getJob("theirs").Stop, false)

			f.declareJobs("%s", formatZeroCountJobs("ours", "theirs"))
			f.assertNoWrites(func() { f.runDamper(1, "--once", "them-"+f.namespace) })
			f.runDamper(0, "--once --take-over")
			f.assertConverged()
		},
		"skips jobs applied with another default namespace": func(f *fixture) {
			f.declareJobs("%s", formatZeroCountJobs("a"))
			f.runDamper(0, "--once")
			f.Setenv("NOMAD_NAMESPACE", f.createNamespace())
			f.runDamper(0, "--once")
			assertEqual(f, "stopped", *f.getJob("a").Stop, false)
		},
		"skips a later job with the same ID": func(f *fixture) {
			f.declareJobs("%s", formatZeroCountJobs("kept", "api"))
			f.runDamper(0, "--once")
			f.stopJob("api", true)
			f.deployJob(serviceHCL, "")
			f.declareJobs("%s", formatZeroCountJobs("kept"))
			f.runDamper(0, "--once")
			assertEqual(f, "stopped", *f.getJob("api").Stop, false)
		},
		"skips a job that became count-only": func(f *fixture) {
			for _, declaration := range []string{formatZeroCountJobs("api"), "api: {allocations: {web: 0}}", ""} {
				f.declareJobs("%s\n  %s", formatZeroCountJobs("kept"), declaration)
				f.runDamper(0, "--once")
			}
			assertEqual(f, "stopped", *f.getJob("api").Stop, false)
		},
		"skips child jobs": func(f *fixture) {
			f.declareJobs("%s\n  parent: {spec: %s}", formatZeroCountJobs("kept"), strings.Replace(f.formatInlineJob("batch", "exec sleep 600"), "{", "{parameterized: {}, ", 1))
			f.runDamper(0, "--once")
			child, _, err := f.nomad.Jobs().Dispatch("parent", nil, nil, "", f.writeOptions())
			f.requireNoError(err)
			f.assertConverged()
			f.declareJobs("%s", formatZeroCountJobs("kept"))
			f.runDamper(0, "--once")
			assertEqual(f, "stopped", fmt.Sprint(*f.getJob("parent").Stop, *f.getJob(child.DispatchedJobID).Stop), "true false")
		},
	})
}
