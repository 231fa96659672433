// Package dagfiles tests the commands that write DAGs, and that a real Airflow loads their output.
package dagfiles

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/harness"
)

const vacuumYAML = "cron: {vacuum: {schedule: '@daily', command: ./vacuum.sh}}\n"

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestRenderOutputIsIndependentOfExistingFiles(t *testing.T) {
	damper := harness.New(t)
	damper.WriteFile("state/s.yaml", "owner: us\n"+strings.Replace(vacuumYAML, "daily", "hourly", 1))
	damper.ExpectExit(2, "render", "-f", "state", "--out", "old", "--check")
	if _, err := os.Stat(filepath.Join(damper.Dir, "old")); err == nil {
		t.Error("--check created the output directory")
	}
	damper.ExpectExit(0, "render", "-f", "state", "--out", "old")
	path := damper.WriteFile("state/s.yaml", "owner: us\n"+vacuumYAML)
	if plan := damper.ExpectExit(2, "render", "-f", "state", "--out", "old", "--check").Stdout; !strings.Contains(plan, `CronTriggerTimetable("@hourly"`) {
		t.Errorf("expected the old schedule in the plan:\n%s", plan)
	}
	damper.ExpectExit(0, "render", "-f", "state", "--out", "old")
	damper.ExpectExit(0, "render", "-f", "state", "--out", "old", "--check")
	damper.ExpectExit(0, "render", "-f", path, "--out", "new")
	if updatedFile, createdFile := readFile(t, damper.Dir, "old/vacuum.dag.py"), readFile(t, damper.Dir, "new/vacuum.dag.py"); updatedFile != createdFile {
		t.Errorf("the updated file:\n%s\ndiffers from the newly created file:\n%s", updatedFile, createdFile)
	}
}

func TestDAGDirectoryNeedsNoServer(t *testing.T) {
	damper := harness.New(t)
	damper.WriteFile("state/s.yaml", "dag_folder: ../dags\n"+vacuumYAML)
	damper.WriteFile("dags/vacuum.dag.py", "# mine\n")
	damper.ExpectExit(1, "-f", "state", "--once")
	damper.ExpectExit(1, "render", "-f", "state", "--out", "dags")
	if actual := readFile(t, damper.Dir, "dags/vacuum.dag.py"); actual != "# mine\n" {
		t.Fatalf("the unmanaged file was modified: %s", actual)
	}
	damper.ExpectExit(0, "-f", "state", "--once", "--take-over")
	damper.ExpectExit(0, "diff", "-f", "state")
	damper.ExpectExit(0, "render", "-f", "state", "--check")
}

func TestLoaderEmbedsFlagsAndRejectsSet(t *testing.T) {
	damper := harness.New(t)
	damper.WriteFile("state/s.yaml", "environments: {prod: {}}\n"+vacuumYAML)
	damper.ExpectExit(1, "render", "-f", "state", "--env", "prod", "--loader", "--out", "dags", "--set", "owner=x")
	damper.ExpectExit(0, "render", "-f", "state", "--env", "prod", "--loader", "--out", "dags")
	if actual := readFile(t, damper.Dir, "dags/damper_loader.py"); !strings.Contains(actual, `"--file=../state"`) || !strings.Contains(actual, `"--env=prod"`) {
		t.Errorf("expected --file and --env in the loader:\n%s", actual)
	}
}

func TestHostsPickMatchesRenderedHost(t *testing.T) {
	damper := harness.New(t)
	damper.WriteFile("s.yaml", `
hosts: {a: {queues: q, password: hunter2, ports: [80]}, b: {queues: q}, c: {queues: q}, other: 100}
dags: {d: {tasks: {t: {ssh: ls, host: {queue: q}}}}}`)
	hostsJSON := damper.ExpectExit(0, "hosts", "-f", "s.yaml", "--queue", "q", "-o", "json").Stdout
	if strings.Count(hostsJSON, `"name"`) != 3 || !strings.Contains(hostsJSON, `"a-80": 80`) || strings.Contains(hostsJSON, "hunter2") {
		t.Errorf("expected 3 hosts, the pool a-80 and no password in %s", hostsJSON)
	}
	lines := strings.Split(strings.TrimSpace(damper.ExpectExit(0, "hosts", "-f", "s.yaml", "--queue", "q", "--pick", "d/t").Stdout), "\n")
	if python := damper.ExpectExit(0, "render", "-f", "s.yaml").Stdout; len(lines) != 2 || !strings.Contains(python, `pool="`+lines[1][:1]+`"`) {
		t.Errorf("--pick printed %q, which does not match the pool in:\n%s", lines, python)
	}
	damper.ExpectExit(1, "hosts", "-f", "s.yaml", "nothing*")
}

func TestRenderCheckDetectsUndeclaredFile(t *testing.T) {
	for _, owner := range []string{"", "owner: us\n"} {
		damper := harness.New(t)
		damper.WriteFile("state/s.yaml", owner+vacuumYAML)
		damper.ExpectExit(0, "render", "-f", "state", "--out", "dags")
		damper.ExpectExit(0, "render", "-f", damper.WriteFile("other/o.yaml", "owner: them\n"+strings.Replace(vacuumYAML, "vacuum", "theirs", 1)), "--out", "dags")
		damper.WriteFile("state/s.yaml", owner+strings.Replace(vacuumYAML, "vacuum", "renamed", 1))
		damper.ExpectExit(0, "render", "-f", "state", "--out", "dags")
		if result := damper.ExpectExit(2, "render", "-f", "state", "--out", "dags", "--check"); !strings.Contains(result.Stdout+result.Stderr, "vacuum") {
			t.Errorf("expected the name vacuum in %s%s", result.Stdout, result.Stderr)
		}
		if err := os.Remove(filepath.Join(damper.Dir, "dags/vacuum.dag.py")); err != nil {
			t.Fatal(err)
		}
		damper.ExpectExit(0, "render", "-f", "state", "--out", "dags", "--check")
	}
}

func TestImportedCrontabHasCurrentStartDate(t *testing.T) {
	damper := harness.New(t)
	startTime := time.Now().UTC().Truncate(time.Minute)
	damper.WriteFile("s.yaml", damper.ExpectExit(0, "import", "--from", "crontab", damper.WriteFile("tab", "@yearly ./purge\n")).Stdout)
	damper.ExpectExit(0, "render", "-f", "s.yaml")
	match := regexp.MustCompile(`start_date: \W?([\w:-]+)`).FindStringSubmatch(readFile(t, damper.Dir, "s.yaml"))
	if match == nil {
		t.Fatal("the imported configuration has no start_date")
	}
	if start, err := time.Parse("2006-01-02T15:04Z", match[1]); err != nil || start.Before(startTime) {
		t.Errorf("start_date = %v, %v; expected %v or later", start, err, startTime)
	}
}
