//go:build live

package review_test

import (
	"fmt"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func init() {
	serverFactories["airflow2"] = func(t *testing.T) airflowServer { return wrapLiveServer(harness.AcquireAirflow2(t)) }
	serverFactories["airflow3"] = func(t *testing.T) airflowServer { return wrapLiveServer(harness.AcquireAirflow3(t)) }
}

func wrapLiveServer(live *harness.Airflow) airflowServer {
	return airflowServer{
		url: live.URL,
		editVariable: func(key, value string) {
			live.Call("PATCH", "/variables/"+key, fmt.Sprintf(`{"key": %q, "value": %q}`, key, value))
		},
		addPausedDAG: func(id string) { live.SeedDAGs(harness.DAG{ID: id, Paused: true}) },
		getVariable:  func(key string) string { return live.QueryValue("select val from variable where key = $1", key) },
	}
}

func TestSavedPlanAndHistoryCoverNomadJobs(t *testing.T) {
	agent := harness.AcquireNomad(t)
	f := &fixture{t: t, damper: harness.New(t, agent)}
	const config = `jobs: {idle: {spec: {type: service, meta: {source: %s}, task_groups: [{name: g, count: 0, tasks: [` +
		`{name: t, driver: raw_exec, config: {command: /bin/sleep, args: ["600"]}}]}]}}}`
	f.applyConfig(fmt.Sprintf(config, "first"))
	f.savePlan(fmt.Sprintf(config, "reviewed"))

	f.writeConfig(fmt.Sprintf(config, "unreviewed"))
	f.assertContains(f.runCommand(1, "--once --plan plan.json"), "job/idle", "unreviewed")
	f.writeConfig(fmt.Sprintf(config, "reviewed"))
	f.runCommand(0, "--once --plan plan.json")

	job, _, err := agent.Client.Jobs().Info("idle", nil)
	if err != nil {
		t.Fatal(err)
	}
	if job.Meta["source"] != "reviewed" || *job.Version != 1 {
		t.Errorf("the job has version %d and meta %v, expected version 1 from the reviewed plan", *job.Version, job.Meta)
	}
	f.assertContains(f.runCommand(0, "history job/idle"), "create job/idle", "update job/idle")
}
