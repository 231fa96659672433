package leaks_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func TestWrongPasswordPrintsOneError(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("AIRFLOW_PASSWORD", "wrong")
		f.writeConfig(`{owner: data, prune: true, pools: {etl: 1}, variables: {a: 1}, connections: {db: {type: http}}, dags: {daily: {paused: true}}}`)
		for _, command := range []string{"diff", "--once", "status"} {
			output := f.runCommand(1, command)
			if count := strings.Count(output, "rejected the credentials"); count != 1 {
				f.t.Errorf("%s prints the error %d times, expected once:\n%s", command, count, output)
			}
			f.assertContains(output, "Incomplete: could not read pools")
			f.assertNotContains(output, "Nothing", "No changes", "No objects")
		}
	})
}

func TestHeldAndPendingObjectsAreNotPlannedWrites(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.assertContains(f.damper.ExpectExit(0, "status").Stdout, "No holds.")
		f.applyConfig("pools: {etl: 2}")
		f.damper.ExpectExit(0, "hold", "pool/etl", "--reason", "slow warehouse")
		f.writeConfig("pools: {etl: 1}\ndags: {unparsed: {paused: true}}")
		plan := f.runCommand(2, "diff")
		f.assertContains(plan, "slots: live 2, declared 1", "\n1 pending, 1 held.\n")
		f.assertNotContains(plan, "~", "->", "No changes")

		for _, format := range []string{"text", "json", "markdown"} {
			f.assertContains(f.damper.ExpectExit(0, "status", "-o", format).Stdout, "pool/etl", "slow warehouse")
		}
		f.assertContains(f.damper.ExpectExit(0, "status", "dag/*").Stdout, "No holds.")
	})
}

func TestRefusedDeleteNamesItsCause(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.applyConfig("{owner: data, prune: true, pools: {etl: 1}, variables: {a: 1, b: 2}}")
		f.writeConfig("{owner: data, prune: true, pools: {etl: 1}}")
		f.assertContains(f.runCommand(1, "diff"), "! variable/a  (no longer declared)  failed: not deleted: all 2 variables of this owner would be deleted")
	})
}

func TestMatchingDAGsAreListedOnlyIfTheSetChanged(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.addDAG("etl_a")
		f.airflow.addDAG("ml_a")
		f.applyConfig(`{owner: data, dags: {"etl_*": {paused: false}}}`)
		f.assertNotContains(f.runCommand(0, "diff"), "DAGs", "etl_a")
		f.assertContains(f.runCommand(0, "status dag/*"), "dag/etl_a")
		f.writeConfig(`{owner: data, dags: {"ml_*": {paused: false}}}`)
		f.assertContains(f.runCommand(0, "diff"), "newly match, already as declared:\n  dag/ml_a\n", "no longer match:\n  dag/etl_a\n")
	})
}

func TestMarkdownHeadingNamesOwnerEnvironmentAndServer(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		const config = "owner: data\npools: {etl: 1}\nenvironments: {prod: {}}\n"
		f.writeConfig(config)
		f.assertContains(f.runCommand(2, "diff --env prod -o markdown"), "### damper: owner `data`, environment `prod`, server `"+f.airflow.url+"`")
		f.writeConfig(config + `airflow: {url: "${env:AIRFLOW_URL}"}`)
		f.assertContains(f.runCommand(2, "diff --env prod -o markdown"), "server `${env:AIRFLOW_URL}`")
	})
}

func TestOutputNamesCommit(t *testing.T) {
	f := &fixture{t: t, damper: harness.New(t)}
	runGit := func(args ...string) string {
		command := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
		command.Dir = f.damper.Dir
		output, err := command.Output()
		requireNoError(t, err)
		return strings.TrimSpace(string(output))
	}
	const config = "dag_folder: ../dags\ndags: {daily: {tasks: {load: {bash: ./load.sh}}}}\n"
	f.writeConfig(config)
	runGit("init")
	runGit("add", "state")
	runGit("commit", "-m", "Declare a DAG")
	commit := runGit("rev-parse", "HEAD")
	f.assertContains(f.runInEachFormat(2, "diff"), "Commit: "+commit[:12]+"\n", `"commit": "`+commit+`"`, "commit `"+commit[:12]+"`")
	f.writeConfig(config + "owner: data\n")
	f.assertContains(f.runCommand(0, "--once"), "Commit: "+commit[:12]+"-dirty\n")
}
