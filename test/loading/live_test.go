//go:build live

package loading_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertContains(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Errorf("output does not contain %q:\n%s", substring, text)
		}
	}
}

func assertQueryValue(t *testing.T, airflow *harness.Airflow, query, expected string) {
	t.Helper()
	if actual := airflow.QueryValue(query); actual != expected {
		t.Fatalf("%s = %q, expected %q", query, actual, expected)
	}
}

func TestMistypedSecretNeverReplacesStoredOne(t *testing.T) {
	const passwordQuery = `select string_agg(conn_id || '=' || coalesce(password, ''), ' ') from connection`
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t, airflow)
		applyPassword := func(expectedCode int, id, password string) harness.Result {
			damper.WriteFile("s.yaml", "connections:\n  "+id+":\n    type: postgres\n    password: "+password+"\n")
			return damper.ExpectExit(expectedCode, "-f", "s.yaml", "--once")
		}
		applyPassword(0, "db", "real")
		for _, placeholder := range []string{`"${DB_PW}"`, `"${vault2:db#pw}"`, `"{{ .Values.pw }}"`, "$DB_PW"} {
			assertContains(t, applyPassword(1, "db", placeholder).Stderr, "s.yaml:4:15: connections.db.password", "${env:NAME}", "!!str")
		}
		for _, password := range []string{"&Xy7abc", "*Xy7abc", "!Xy7abc", "#Xy7abc", "@Xy7abc", "null"} {
			result := applyPassword(1, "new", password)
			assertContains(t, result.Stderr, "s.yaml:4:", "quote a string")
			if strings.Contains(result.Output(), "Xy7abc") {
				t.Errorf("output contains the password:\n%s", result.Output())
			}
		}
		assertQueryValue(t, airflow, passwordQuery, "db=real")

		applyPassword(0, "db", `"&Xy7abc"`)
		assertQueryValue(t, airflow, passwordQuery, "db=&Xy7abc")
		applyPassword(0, "db", `!!str "${DB_PW}"`)
		assertQueryValue(t, airflow, passwordQuery, "db=${DB_PW}")
	})
}

const (
	objectQuery = `select string_agg(name, ' ' order by name) from (select pool as name from slot_pool where pool <> 'default_pool'
		union select key from variable where key not like 'damper.%') as objects`
	mainFile = "owner: data\nprune: true\npools: {main_pool: 1}\nvariables: {main_variable: 1}\n"
	teamFile = "pools: {team_pool: 1}\nvariables: {team_variable: 1}\n"

	allObjects  = "main_pool main_variable team_pool team_variable"
	mainObjects = "main_pool main_variable"
)

func TestSymlinkWithoutTargetPrunesNothing(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t, airflow)
		damper.WriteFile("state/main.yaml", mainFile+"include: '*/a.yaml'")
		damper.WriteFile("state/empty/a.yaml", "")
		damper.WriteFile("shared/a.yaml", teamFile)
		link := filepath.Join(damper.Dir, "state/team")
		requireNoError(t, os.Symlink("../shared", link))
		damper.ExpectExit(0, "-f", "state", "--once")

		requireNoError(t, os.RemoveAll(filepath.Join(damper.Dir, "shared")))
		for _, path := range []string{"state", "state/main.yaml"} {
			assertContains(t, damper.ExpectExit(1, "-f", path, "--once").Stderr, "follow symlink state/team to ../shared")
		}
		assertQueryValue(t, airflow, objectQuery, allObjects)

		requireNoError(t, os.Remove(link))
		damper.ExpectExit(0, "-f", "state", "--once")
		assertQueryValue(t, airflow, objectQuery, mainObjects)
	})
}

func TestUnreadableDirectoryPrunesNothing(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t, airflow)
		damper.WriteFile("state/main.yaml", mainFile+"include: '*/a.yaml'")
		damper.WriteFile("state/empty/a.yaml", "")
		directory := filepath.Dir(damper.WriteFile("state/team/a.yaml", teamFile))
		damper.ExpectExit(0, "-f", "state", "--once")

		requireNoError(t, os.Chmod(directory, 0))
		t.Cleanup(func() { requireNoError(t, os.Chmod(directory, 0o755)) })
		for _, path := range []string{"state", "state/main.yaml"} {
			cmd := damper.Command("-f", path, "--once")
			if os.Getuid() == 0 { // root can read every directory
				const nobodyID = 65534
				requireNoError(t, os.Chmod(filepath.Dir(damper.Dir), 0o755))
				cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobodyID, Gid: nobodyID}}
				cmd.Path = copyBinary(t, damper.Dir)
			}
			output, _ := cmd.CombinedOutput()
			if code := cmd.ProcessState.ExitCode(); code != 1 {
				t.Errorf("-f %s: exit code %d, expected 1", path, code)
			}
			assertContains(t, string(output), "team", "permission denied")
		}
		assertQueryValue(t, airflow, objectQuery, allObjects)
	})
}

// copyBinary copies damper to directory, because another user may have no access to the repository.
func copyBinary(t *testing.T, directory string) string {
	t.Helper()
	content, err := os.ReadFile(harness.BuildBinary(t))
	requireNoError(t, err)
	path := filepath.Join(directory, "damper")
	requireNoError(t, os.WriteFile(path, content, 0o755))
	return path
}

func TestObjectsOfRenamedFileStayUntilItIsDeleted(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t, airflow)
		damper.WriteFile("state/main.yaml", mainFile)
		oldPath := damper.WriteFile("state/a.yaml", teamFile)
		damper.WriteFile("state/unrelated.yaml", "")
		damper.ExpectExit(0, "-f", "state", "--once")

		newPath := filepath.Join(damper.Dir, "state/b.yaml")
		requireNoError(t, os.Rename(oldPath, newPath))
		assertContains(t, damper.ExpectExit(0, "status", "-f", "state/main.yaml").Stdout, "b.yaml, was not loaded")
		damper.ExpectExit(0, "-f", "state/main.yaml", "--once")
		assertQueryValue(t, airflow, objectQuery, allObjects)

		requireNoError(t, os.Remove(newPath))
		damper.ExpectExit(0, "-f", "state/main.yaml", "--once")
		assertQueryValue(t, airflow, objectQuery, mainObjects)
	})
}

func TestEmptySectionOfEnvironmentPrunesNothing(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t, airflow)
		damper.WriteFile("s.yaml", mainFile+"environments:\n  prod:\n    pools:\n      main_pool: 2\n")
		damper.ExpectExit(0, "-f", "s.yaml", "--env", "prod", "--once")
		damper.WriteFile("s.yaml", mainFile+"environments:\n  prod:\n    pools:\n      # main_pool: 2\n")
		assertContains(t, damper.ExpectExit(1, "-f", "s.yaml", "--env", "prod", "--once").Stderr, "write null to remove it")
		assertQueryValue(t, airflow, objectQuery, mainObjects)
	})
}
