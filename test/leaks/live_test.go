//go:build live

package leaks_test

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
		url: live.URL, majorVersion: live.Version,
		sendRequest: func(method, path, body string) { live.Call(method, path, body) },
		readStoredValues: func() map[string]string {
			values := map[string]string{}
			for _, row := range live.ExecSQL(`select 'variable/' || key, val from variable union all
				select 'connection/' || conn_id, concat(host, '|', schema, '|', login, '|', password, '|', extra) from connection`) {
				values[row[0]] = row[1]
			}
			return values
		},
		addDAG: func(id string) { live.SeedDAGs(harness.DAG{ID: id}) },
	}
}

func TestPlanShowsOnlyLastAppliedJobFields(t *testing.T) {
	agent := harness.AcquireNomad(t)
	f := &fixture{t: t, damper: harness.New(t, agent)}
	const config = `jobs: {idle: {spec: {type: service, meta: {source: %s}, task_groups: [{name: g, count: 0, tasks: [
		{name: t, driver: raw_exec, config: {command: /bin/sleep, args: ["600"]}}]}]}}}`
	f.applyConfig(fmt.Sprintf(config, "Old-Feed"))
	f.writeConfig(fmt.Sprintf(config, "New-Feed"))
	f.assertContains(f.runCommand(2, "diff -o markdown"), "Old-Feed -> New-Feed")

	job, _, err := agent.Client.Jobs().Info("idle", nil)
	requireNoError(t, err)
	job.Meta = map[string]string{"source": "Pw-1", "q7Zx81LmPa0Rt5Vw": "Pw-2"}
	job.TaskGroups[0].Tasks[0].Config["args"] = []string{"Pw-3"}
	_, _, err = agent.Client.Jobs().Register(job, nil)
	requireNoError(t, err)
	output := f.runInEachFormat(2, "diff")
	f.assertContains(output, "(not shown) -> New-Feed")
	f.assertNotContains(output, "Pw-", "q7Zx81")
}
