//go:build live

package faults_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

// namespace is one fixture's Nomad namespace, with a client that bypasses the proxy.
type namespace struct {
	t          *testing.T
	client     *api.Client
	proxy      *faultproxy.Proxy
	runLogPath string // each run of the batch job adds a line
}

func (f *fixture) newNamespace(agent *harness.NomadAgent) *namespace {
	name := strings.ToLower(rand.Text()[:8])
	client, err := api.NewClient(&api.Config{Address: agent.URL, Namespace: name})
	requireNoError(f.t, err)
	f.t.Cleanup(client.Close)
	_, err = client.Namespaces().Register(&api.Namespace{Name: name}, nil)
	requireNoError(f.t, err)
	f.Setenv("NOMAD_NAMESPACE", name)
	return &namespace{f.t, client, f.startProxy("NOMAD_ADDR", agent.URL), filepath.Join(f.t.TempDir(), "runs")}
}

// formatJobSpec returns a job as JSON, which is also valid YAML. Deployments and min_healthy_time are disabled,
// so that no test waits for them.
func formatJobSpec(jobType string, count int, script string) string {
	update := `"Update": {"MaxParallel": 0, "MinHealthyTime": 0},`
	if jobType == api.JobTypeBatch {
		update = ""
	}
	return fmt.Sprintf(`{"Type": %q, "TaskGroups": [{"Name": "main", "Count": %d, %s "Tasks": [{"Name": "main", "Driver": "raw_exec",`+
		` "Config": {"command": "/bin/sh", "args": ["-c", %q]}, "LogConfig": {"Disabled": true}, "Resources": {"CPU": 1, "MemoryMB": 16}}]}]}`,
		jobType, count, update, script)
}

var (
	runningSpec = formatJobSpec(api.JobTypeService, 1, "exec sleep 900")
	// An allocation costs far more than a write, so most jobs have none.
	idleSpec   = formatJobSpec(api.JobTypeService, 0, "true")
	editedSpec = formatJobSpec(api.JobTypeService, 0, "false")
)

func (ns *namespace) formatBatchSpec() string {
	return formatJobSpec(api.JobTypeBatch, 1, "echo >> "+ns.runLogPath)
}

func (ns *namespace) registerJob(id, spec string) {
	ns.t.Helper()
	job := &api.Job{ID: &id, Name: &id}
	requireNoError(ns.t, json.Unmarshal([]byte(spec), job))
	_, _, err := ns.client.Jobs().Register(job, nil)
	requireNoError(ns.t, err)
}

func (ns *namespace) getJob(id string) *api.Job {
	ns.t.Helper()
	job, _, err := ns.client.Jobs().Info(id, nil)
	requireNoError(ns.t, err)
	return job
}

func formatTaskArgs(job *api.Job) string {
	return fmt.Sprint(job.TaskGroups[0].Tasks[0].Config["args"])
}

// takeSnapshot waits for the batch job to finish, and returns its run count and the jobs whose IDs start with
// prefix, with their records.
func (ns *namespace) takeSnapshot(prefix string) string {
	ns.t.Helper()
	harness.WaitUntil(ns.t, "the batch job to end", func() bool { return *ns.getJob("job-batch").Status == "dead" })
	runs, err := os.ReadFile(ns.runLogPath)
	requireNoError(ns.t, err)
	lines := []string{fmt.Sprint("runs of the batch job: ", len(runs))}

	stubs, _, err := ns.client.Jobs().PrefixList(prefix)
	requireNoError(ns.t, err)
	for _, stub := range stubs {
		job := ns.getJob(stub.ID)
		allocations, _, err := ns.client.Jobs().Allocations(stub.ID, true, nil)
		requireNoError(ns.t, err)
		state := fmt.Sprint("version=", *job.Version)
		if *job.Stop { // a stop that is retried after a lost response creates another stopped version
			state = "stopped"
		}
		lines = append(lines, fmt.Sprintf("%s %s count=%d allocations=%d %s; %s", stub.ID, state,
			*job.TaskGroups[0].Count, len(allocations), strings.ReplaceAll(formatTaskArgs(job), ns.runLogPath, "LOG"), ns.describeRecord(job)))
	}
	return strings.Join(lines, "\n")
}

func (ns *namespace) readApplyRecord() string {
	ns.t.Helper()
	variable, _, err := ns.client.Variables().Read("damper/apply/of/data", nil)
	requireNoError(ns.t, err)
	return variable.Items["record"]
}

// describeRecord formats damper's record of the job. It omits indexes and fingerprints, which differ between
// namespaces.
func (ns *namespace) describeRecord(job *api.Job) string {
	ns.t.Helper()
	variable, _, err := ns.client.Variables().Peek("damper/job/"+*job.ID, nil)
	requireNoError(ns.t, err)
	if variable == nil {
		return "no record"
	}
	var record struct {
		Mark               string
		Intent             json.RawMessage
		Created, Submitted uint64
		Ends               bool
	}
	requireNoError(ns.t, json.Unmarshal([]byte(variable.Items["record"]), &record))
	owner, _, _ := strings.Cut(record.Mark, " spec=")
	return fmt.Sprintf("%s] intent=%s ends=%t this-job=%t this-version=%t",
		owner, record.Intent, record.Ends, record.Created == *job.CreateIndex, record.Submitted == *job.JobModifyIndex)
}
