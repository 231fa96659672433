//go:build live

package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/harness"
)

// cloneWorkingTree commits the working tree to a new repository, tags it v1.2.3-rc1, and clones that repository by URL.
func cloneWorkingTree(t *testing.T) (dir, commit string) {
	origin := t.TempDir()
	dir = t.TempDir()
	env := []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	runGit := func(args ...string) string {
		return runCommand(t, harness.FindRepoRoot(t), env, "git", append([]string{
			"--git-dir", origin, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@example.com",
		}, args...)...)
	}
	runCommand(t, origin, env, "git", "init", "--bare")
	runGit("add", ".")
	runGit("commit", "-m", "Release")
	runGit("tag", "v1.2.3-rc1")
	runCommand(t, dir, env, "git", "clone", "file://"+origin, ".")
	return dir, strings.TrimSpace(runGit("rev-parse", "--short", "HEAD"))
}

func TestInstallMethodsProduceWorkingBinary(t *testing.T) {
	t.Parallel() // the build overlaps with the waits of TestReplicas
	sourceDir, commit := cloneWorkingTree(t)
	installRoot := filepath.Join(t.TempDir(), "a root")
	packageDir := t.TempDir()
	archiveDir := t.TempDir()
	runCommand(t, sourceDir, nil, "make", "install", "DESTDIR="+installRoot, "PREFIX=/opt/damper")
	// A different build target, or -trimpath, would recompile every dependency.
	runCommand(t, sourceDir, nil, "make", "dist", "TARGETS=linux/"+runtime.GOARCH, "DISTFLAGS=")

	distDir := sourceDir + "/dist"
	debName := "damper_1.2.3~rc1_" + runtime.GOARCH + ".deb"
	archiveName := "damper_1.2.3-rc1_linux_" + runtime.GOARCH
	assertContains(t, runCommand(t, distDir, nil, "sha256sum", "--check", "SHA256SUMS"), debName+": OK", archiveName+".tar.gz: OK")
	assertContains(t, runCommand(t, distDir, nil, "dpkg-deb", "--contents", debName), "-rw------- root/root")
	runCommand(t, distDir, nil, "dpkg-deb", "--raw-extract", debName, packageDir+"/root")
	runCommand(t, distDir, nil, "tar", "-xzf", archiveName+".tar.gz", "-C", archiveDir)
	requireNoError(t, os.RemoveAll(sourceDir))
	root := packageDir + "/root"

	for _, binary := range []string{installRoot + "/opt/damper/bin/damper", root + "/usr/bin/damper", archiveDir + "/" + archiveName + "/damper"} {
		assertContains(t, runCommand(t, archiveDir, []string{}, binary, "version"), "damper v1.2.3-rc1, commit "+commit)
	}
	config := "owner: platform\npools: {etl: 8}\njobs:\n  feed:" + formatSleepJob("1")

	t.Run("from a git URL", func(t *testing.T) {
		airflow := harness.AcquireAirflow3(t)
		nomad := harness.AcquireNomad(t)
		damper := harness.New(t)
		damper.WriteFile("main.yaml", config)
		runCommand(t, damper.Dir, append(airflow.Env(), nomad.Env()...), installRoot+"/opt/damper/bin/damper", "-f", ".", "--once")
		assertConverged(t, airflow, nomad)
	})

	t.Run("from the Debian package, with the command of its systemd unit", func(t *testing.T) {
		airflow := harness.AcquireAirflow3(t)
		nomad := harness.AcquireNomad(t)
		unit := readFile(t, root+"/usr/lib/systemd/system/damper.service")
		getUnitSetting := func(name string) string {
			return regexp.MustCompile(`(?m)^` + name + `=(.*)`).FindStringSubmatch(unit)[1]
		}
		assertContains(t, readFile(t, root+getUnitSetting("EnvironmentFile")), "DAMPER_FLAGS=--git ", "DAMPER_CONFIG_PATH=state")
		assertContains(t, unit, "Environment=DAMPER_CONFIG_PATH=.\n")
		repository := gittest.New(t)
		repository.Commit(map[string]string{"state/main.yaml": config})
		address := harness.FindFreeAddress(t)
		variables := map[string]string{"DAMPER_CONFIG_PATH": "state", "DAMPER_FLAGS": "--git " + repository.URL() + " --listen " + address}
		args := strings.Fields(os.Expand(getUnitSetting("ExecStart"), func(name string) string { return variables[name] }))
		cmd := exec.Command(root+args[0], args[1:]...)
		cmd.Dir = root + getUnitSetting("WorkingDirectory")
		cmd.Env = append(airflow.Env(), nomad.Env()...)
		process := harness.Start(t, cmd)
		harness.WaitUntil(t, "the service to converge", func() bool { return serviceURL("http://" + address).getStatus().States["in_sync"] == 2 })
		assertConverged(t, airflow, nomad)
		if code := process.Stop().Code; code != 0 {
			t.Errorf("exit code = %d, expected 0", code)
		}

		relocatedUnitPath := harness.New(t).WriteFile("damper.service", strings.Replace(unit, "ExecStart=", "ExecStart="+root, 1))
		if diagnostics := runCommand(t, "", nil, "systemd-analyze", "verify", relocatedUnitPath); strings.Contains(diagnostics, "damper") {
			t.Errorf("systemd-analyze verify reported:\n%s", diagnostics)
		}
		for _, script := range []string{"postinst", "prerm", "postrm"} {
			runCommand(t, root+"/DEBIAN", nil, "sh", "-n", script)
		}
	})
}

func assertConverged(t *testing.T, airflow *harness.Airflow, nomad *harness.NomadAgent) {
	t.Helper()
	allocations, _, err := nomad.Client.Jobs().Allocations("feed", false, nil)
	requireNoError(t, err)
	slots := airflow.QueryValue("select slots from slot_pool where pool = 'etl'")
	if slots != "8" || len(allocations) != 1 || allocations[0].ClientStatus != api.AllocClientStatusRunning {
		t.Errorf("%s slots and %d allocations, expected 8 slots and 1 running allocation", slots, len(allocations))
	}
}
