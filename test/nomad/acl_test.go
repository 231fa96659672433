//go:build live

package nomad_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/test/harness"
)

// readPolicy returns a policy from config/nomad, rewritten for the fixture's namespace.
func (f *fixture) readPolicy(name string) string {
	text, err := os.ReadFile("../../config/nomad/" + name + ".policy.hcl")
	f.requireNoError(err)
	return strings.Replace(string(text), `namespace "default"`, `namespace "`+f.namespace+`"`, 1)
}

func (f *fixture) usePolicy(policy string) { f.Setenv("NOMAD_TOKEN", f.agent.NewToken(policy)) }

func (f *fixture) newClient(policyName string) *nomad.Client {
	client, err := nomad.New(nomad.Config{
		Address: f.agent.URL, Token: secret.New(f.agent.NewToken(f.readPolicy(policyName))),
		CACert: f.agent.CACert, ClientCert: f.agent.ClientCert, ClientKey: f.agent.ClientKey,
	})
	f.requireNoError(err)
	f.t.Cleanup(client.Close)
	return client
}

func (f *fixture) assertRecordAccess() {
	f.Helper()
	const recordPath = "damper/apply/of/probe"
	ctx := f.t.Context()
	items := map[string]string{"record": "{}"}
	applyClient := f.newClient("apply")
	diffClient := f.newClient("diff")
	index, err := applyClient.CompareAndSwapVariable(ctx, f.namespace, recordPath, items, 0)
	f.requireNoError(err)
	listedVariables, err := diffClient.ListVariables(ctx, f.namespace, recordPath)
	f.requireNoError(err)
	assertEqual(f, "listed records", len(listedVariables), 1)
	_, err = diffClient.GetVariable(ctx, f.namespace, recordPath)
	f.requireNoError(err)
	assertEqual(f, "delete is denied", errors.Is(diffClient.DeleteVariable(ctx, f.namespace, recordPath, index), nomad.ErrDenied), true)
	f.requireNoError(applyClient.DeleteVariable(ctx, f.namespace, recordPath, index))

	for _, operation := range []nomad.LockOperation{nomad.AcquireLock, nomad.RenewLock, nomad.ReleaseLock} {
		lock := &api.Variable{Namespace: f.namespace, Path: "damper/lock/probe", Lock: &api.VariableLock{ID: "holder", TTL: "1m", LockDelay: "1s"}}
		if operation == nomad.AcquireLock {
			lock.Items = items
		}
		assertEqual(f, string(operation)+" is denied", errors.Is(diffClient.UpdateLock(ctx, operation, lock), nomad.ErrDenied), true)
		f.requireNoError(applyClient.UpdateLock(ctx, operation, lock))
	}
}

func TestACLsAndTLS(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.StartSecureNomad(t))
	f.WriteFile("api.hcl", checkedServiceHCL)
	const serviceFormat = "api: {file: api.hcl, vars: {check: 'test -e %s && exit 0; echo not yet >&2; exit 1'}}\n  %s"
	f.declareJobs(serviceFormat, f.resolvePath("fixed"), formatZeroCountJobs("old"))

	t.Log("The diff policy plans, and cannot write.")
	f.usePolicy(f.readPolicy("diff"))
	f.runDamper(2, "diff", "+ job/api")
	f.runDamper(1, "--once", "permission denied", `"write"`)

	t.Log("The apply policy registers, reads logs, retries, scales and prunes.")
	f.usePolicy(f.readPolicy("apply"))
	f.runDamper(1, "--once", "not yet")
	f.WriteFile("fixed", "")
	f.runDamper(0, "--once --retry job/api")
	f.declareJobs("api: {allocations: {web: 2}}\n  %s", formatZeroCountJobs("new"))
	f.runDamper(0, "--once")
	assertEqual(f, "allocations", len(f.listRunningAllocations("api")), 2)
	assertEqual(f, "stopped", *f.getJob("old").Stop, true)

	t.Log("The apply policy writes and locks the records of an apply, and the diff policy reads them.")
	f.assertRecordAccess()

	t.Log("A job with a volume needs a policy for that volume.")
	f.declareJobs("api: {allocations: {web: 2}}\n  %s", "new: {spec: {task_groups: [{name: g, count: 0, volumes: {data: {type: host, source: scratch}}, tasks: [{name: t, driver: docker}]}]}}")
	f.runDamper(1, "--once", "permission denied", `"mount-readwrite" on host volume "scratch"`)
	f.usePolicy(f.readPolicy("apply") + `host_volume "scratch" { capabilities = ["mount-readwrite"] }`)
	f.runDamper(0, "--once")
	f.declareJobs("api: {allocations: {web: 2}}\n  %s", formatZeroCountJobs("new"))
	f.runDamper(0, "--once")

	t.Log("A missing permission is an error, never an empty list.")
	forbiddenNamespace := f.createNamespace()
	f.declareJobs("%s", formatZeroCountJobs(forbiddenNamespace+"/remote"))
	f.runDamper(1, "--once", "permission denied", forbiddenNamespace)
	assertEqual(f, "stopped", *f.getJob("new").Stop, false)
	f.declareJobs("%s", formatZeroCountJobs("new"))
	for permission, replacement := range map[string]string{"list-jobs": "read-fs", "read-job": "read-fs", "damper/": "elsewhere/"} {
		f.usePolicy(strings.ReplaceAll(f.readPolicy("diff"), permission, replacement))
		f.runDamper(1, "diff", "permission denied", permission)
	}
	f.Setenv("NOMAD_TOKEN", "00000000-0000-0000-0000-000000000000")
	f.runDamper(1, "diff", "token is unknown")

	t.Log("TLS errors name the setting, and the configuration overrides the environment.")
	f.usePolicy(f.readPolicy("diff"))
	f.Setenv("NOMAD_CLIENT_CERT", "")
	f.Setenv("NOMAD_CLIENT_KEY", "")
	f.runDamper(1, "diff", "nomad.cert_file")
	f.Setenv("NOMAD_CACERT", "")
	f.runDamper(1, "diff", "nomad.ca_file")
	f.declareJobs("%s\nnomad: {ca_file: %s, cert_file: %s, key_file: %s}", formatZeroCountJobs("new"), f.agent.CACert, f.agent.ClientCert, f.agent.ClientKey)
	f.runDamper(0, "diff")
}
