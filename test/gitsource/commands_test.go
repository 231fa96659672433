//go:build live

package gitsource_test

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestHTTPSNeedsTrustedCertificateAndToken(t *testing.T) {
	repository := gittest.New(t)
	repository.Commit(files{"state/main.yaml": "pools: {etl: 1}"})
	server := repository.ServeHTTPS()
	damper := harness.New(t)
	damper.Setenv("PATH", "") // PATH contains no git executable
	args := []string{"validate", "--git", server.RepositoryURL, "-f", "state"}
	assertContains(t, damper.ExpectExit(1, args...).Stderr, "fetch "+server.RepositoryURL, "certificate")
	damper.Setenv("SSL_CERT_FILE", server.CertificateFile)
	assertContains(t, damper.ExpectExit(1, args...).Stderr, "HTTP 401", "set DAMPER_GIT_TOKEN")
	damper.Setenv("DAMPER_GIT_TOKEN", "expired-token")
	if output := damper.ExpectExit(1, args...).Output(); strings.Contains(output, "expired-token") {
		t.Errorf("output contains the token:\n%s", output)
	}
	damper.Setenv("DAMPER_GIT_TOKEN", gittest.Token+"\n")
	assertContains(t, damper.ExpectExit(0, args...).Stdout, "Valid: pools 1.")
}

func TestSSHChecksHostKey(t *testing.T) {
	repository := gittest.New(t)
	repository.Commit(files{"main.yaml": "pools: {etl: 1}"})
	damper := harness.New(t, harness.AcquireAirflow3(t))
	damper.Setenv("PATH", "")
	publicKeys := map[string]string{}
	for _, name := range []string{"host", "client"} {
		requireNoError(t, exec.Command(harness.FindProgram(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", damper.Dir+"/"+name).Run())
		publicKey, err := os.ReadFile(damper.Dir + "/" + name + ".pub")
		requireNoError(t, err)
		publicKeys[name] = string(publicKey)
	}
	address := harness.FindFreeAddress(t)
	harness.Start(t, exec.Command(harness.FindProgram(t, "sshd"), "-D", "-e", "-f", os.DevNull, "-h", damper.Dir+"/host",
		"-o", "ListenAddress="+address, "-o", "AuthorizedKeysFile="+damper.Dir+"/client.pub", "-o", "PasswordAuthentication=no",
		"-o", "StrictModes=no", "-o", "PidFile=none", "-o", `ForceCommand=git-shell -c "$SSH_ORIGINAL_COMMAND"`)).WaitForOutput("Server listening")
	host, port, _ := net.SplitHostPort(address)
	trustKey := func(name string) {
		damper.Setenv("DAMPER_GIT_KNOWN_HOSTS", damper.WriteFile("known_hosts", "["+host+"]:"+port+" "+publicKeys[name]))
	}
	repository.CreateSymlink("../it's a $repository!", repository.Directory)
	url := "ssh://" + address + repository.Path("../it's a $repository!")
	validate := func(expectedCode int, url string) string {
		return damper.ExpectExit(expectedCode, "validate", "--git", url, "-f", ".").Output()
	}

	damper.Setenv("DAMPER_GIT_KEY_FILE", damper.Dir+"/client")
	assertContains(t, validate(1, url), "is not in known_hosts")
	trustKey("client")
	assertContains(t, validate(1, url), "does not match the key at")
	trustKey("host")
	assertContains(t, validate(1, url+"/missing"), "does not appear to be a git repository")
	assertContains(t, validate(0, url), "Valid: pools 1.")

	service := damper.Start("--git", url, "--git-interval", "100ms", "-f", ".", "--observe", "--listen", "")
	service.WaitForOutput("configuration loaded")
	service.WaitForOutput(repository.Commit(files{"main.yaml": "pools: {etl: 2}"}))

	damper.Setenv("DAMPER_GIT_KEY_FILE", damper.Dir+"/host")
	assertContains(t, validate(1, url), "unable to authenticate")
}

func TestCommitLoadsLikeItsCheckout(t *testing.T) {
	repository := gittest.New(t)
	repository.CreateSymlink("state/linked", "../shared/linked")
	repository.Commit(files{
		"state/main.yaml":        "owner: team\ninclude: ['../shared/**/*.yml', {path: ../legacy/pools.json, format: airflow-pools}]\nvariables: {query: {file: ../sql/a.sql}}",
		"state/a/z.yaml":         "pools: {first: 1}",
		"state/a.yaml":           "pools: {second: 1}",
		"state/.hidden.yaml":     "invalid",
		"shared/linked/b.yaml":   "pools: {linked: 1}",
		"shared/deep/glob/c.yml": "pools: {globbed: 1}",
		"legacy/pools.json":      `{"imported": {"slots": 3, "description": ""}}`,
		"sql/a.sql":              "select 1",
	})
	damper := harness.New(t)
	damper.WriteFile("state/local.yaml", "invalid")
	actual := damper.ExpectExit(0, "validate", "--print", "--git", repository.URL(), "-f", "state").Output()
	damper.Dir = repository.Directory
	if expected := damper.ExpectExit(0, "validate", "--print", "-f", "state").Output(); actual != expected {
		t.Errorf("configuration from the commit:\n%s\nexpected that of the checkout:\n%s", actual, expected)
	}
	assertContains(t, actual, "first", "linked", "globbed", "imported")
}

func TestInvalidInputNamesRepositoryPath(t *testing.T) {
	damper := harness.New(t)
	privatePath := damper.WriteFile("private/a.yaml", "variables: {leaked: private-value}")
	repository := gittest.New(t)
	repository.CreateSymlink("file-link/a.yaml", privatePath)
	repository.CreateSymlink("directory-link/nested", "../../private")
	repository.Commit(files{
		"typo/a.yaml":   "pools: {etl: many}",
		"include.yaml":  "include: [" + privatePath + "]",
		"glob.yaml":     "include: ['../*/*.yaml']",
		"variable.yaml": "variables: {leaked: {file: " + privatePath + "}}",
		"ca.yaml":       "airflow: {ca_file: ca.pem}",
		"valid.yaml":    "pools: {etl: 1}",
	})
	for args, expected := range map[string]string{
		"validate -f typo":                       "typo/a.yaml:1:",
		"validate -f file-link":                  "outside the repository",
		"validate -f directory-link":             "outside the repository",
		"validate -f include.yaml":               "outside the repository",
		"validate -f glob.yaml":                  "outside the repository",
		"validate -f variable.yaml":              "outside the repository",
		"validate -f ca.yaml":                    "airflow.ca_file: ca.pem is a path in the repository",
		"validate -f private":                    "private: file does not exist",
		"validate -f " + privatePath:             "must be relative",
		"validate -f -":                          "must be relative",
		"validate":                               "--git needs -f",
		"validate -f valid.yaml --root private":  "--root cannot be used",
		"validate -f valid.yaml --git-ref=":      "--git-ref is empty",
		"diff -f valid.yaml --git-ref mian":      "main",
		"render -f valid.yaml --loader --out .":  "--loader does not support --git",
		"-f valid.yaml --git-interval 0s --once": "greater than 0",
	} {
		output := damper.ExpectExit(1, append(strings.Fields(args), "--git", repository.URL())...).Output()
		assertContains(t, output, expected)
		if strings.Contains(output, "private-value") {
			t.Errorf("%s printed a file of the host:\n%s", args, output)
		}
	}
	assertContains(t, damper.ExpectExit(1, "validate", "-f", "private", "--git-ref", "main").Stderr, "--git-ref needs --git")
}

func TestApplyFromCommitEqualsApplyFromCheckout(t *testing.T) {
	airflow := harness.AcquireAirflow3(t)
	damper := harness.New(t, airflow)
	repository := gittest.New(t)
	url := serveHTTPS(damper, repository).RepositoryURL
	oldCommit := repository.Commit(files{"state/main.yaml": "owner: team\nprune: true\npools: {etl: 1}"})
	repository.Commit(files{"state/teams/a.yaml": "pools: {reports: 2}"})
	damper.ExpectExit(0, "--git", url, "-f", "state", "--once")

	checkout := harness.New(t, airflow)
	checkout.Dir = repository.Directory
	checkout.ExpectExit(0, "diff", "-f", "state")
	assertContains(t, damper.ExpectExit(1, "--git", url, "--git-ref", oldCommit, "-f", "state", "--once").Output(), "--allow-older")

	// The objects of a file that is in the commit but was not loaded are not pruned, even after the file is renamed.
	repository.Run("mv", "state/teams/a.yaml", "state/teams/b.yaml")
	repository.Commit(nil)
	damper.ExpectExit(0, "--git", url, "-f", "state/main.yaml", "--once")
	const query = "select count(*) from slot_pool where pool = 'reports'"
	if actual := airflow.QueryValue(query); actual != "1" {
		t.Fatalf("pool count after the rename = %s, expected 1", actual)
	}
	repository.Run("rm", "state/teams/b.yaml")
	repository.Commit(nil)
	damper.ExpectExit(0, "--git", url, "-f", "state", "--once")
	if actual := airflow.QueryValue(query); actual != "0" {
		t.Errorf("pool count after the removal = %s, expected 0", actual)
	}
}
