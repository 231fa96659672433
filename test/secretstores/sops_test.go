//go:build live

package secretstores_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/harness"
)

// sopsFixture has real sops and a new age key. No other key type is used, so sops contacts no cloud service.
type sopsFixture struct {
	*fixture
	program   string
	keyPath   string
	recipient string
}

func newSOPSFixture(t *testing.T) *sopsFixture {
	f := &sopsFixture{fixture: newFixture(t), program: harness.FindProgram(t, "sops"), keyPath: filepath.Join(t.TempDir(), "key.txt")}
	keygen := harness.FindProgram(t, "age-keygen")
	requireNoError(t, exec.Command(keygen, "-o", f.keyPath).Run())
	recipient, err := exec.Command(keygen, "-y", f.keyPath).Output()
	requireNoError(t, err)
	f.recipient = strings.TrimSpace(string(recipient))
	f.damper.Setenv("PATH", filepath.Dir(f.program)+string(os.PathListSeparator)+os.Getenv("PATH"))
	f.damper.Setenv("SOPS_AGE_KEY_FILE", f.keyPath)
	return f
}

// writeEncryptedFile returns the ciphertext.
func (f *sopsFixture) writeEncryptedFile(name, plaintext string) string {
	f.t.Helper()
	cmd := exec.Command(f.program, "encrypt", "--age", f.recipient, "--filename-override", name)
	cmd.Dir = f.damper.Dir
	cmd.Env = []string{"SOPS_DISABLE_VERSION_CHECK=true", "HOME=" + f.t.TempDir()}
	cmd.Stdin = strings.NewReader(plaintext)
	ciphertext, err := cmd.Output()
	requireNoError(f.t, err)
	f.damper.WriteFile(name, string(ciphertext))
	return string(ciphertext)
}

func TestSOPSDecryptsEachFormatOnce(t *testing.T) {
	f := newSOPSFixture(t)
	f.writeEncryptedFile("state/secrets.enc.yaml", "connections: {a: s3cr3t-a, b: 12345678901234567}")
	f.writeEncryptedFile("state/secrets.json", `{"c": "s3cr3t-c"}`)
	f.writeEncryptedFile("state/secrets.env", "D=s3cr3t-d\n")
	f.writeEncryptedFile("state/secrets.ini", "[db]\ne = s3cr3t-e\n")
	f.writeEncryptedFile("state/key.pem", "s3cr3t-f\nsecond line")
	config := "connections:\n"
	for id, location := range map[string]string{
		"a": "secrets.enc.yaml#connections.a", "b": "secrets.enc.yaml#connections.b", "c": "secrets.json#c",
		"d": "secrets.env#D", "e": "secrets.ini#db.e", "f": "key.pem#data",
	} {
		config += formatConnection(id, "${sops:"+location+"}")
	}
	f.damper.WriteFile("state/main.yaml", config)
	wrapperPath := f.damper.WriteFile("bin/sops", "#!/bin/sh\necho >>calls.log\nexec '"+f.program+"' \"$@\"\n")
	requireNoError(t, os.Chmod(wrapperPath, 0o700))
	f.damper.Setenv("PATH", filepath.Dir(wrapperPath))

	f.runDamper(0, "validate")
	f.runDamper(0, "--once")
	for id, expected := range map[string]string{
		"a": "s3cr3t-a", "b": "12345678901234567", "c": "s3cr3t-c", "d": "s3cr3t-d", "e": "s3cr3t-e", "f": "s3cr3t-f\nsecond line",
	} {
		f.assertPassword(id, expected)
	}
	if calls, _ := os.ReadFile(filepath.Join(f.damper.Dir, "calls.log")); len(calls) != 5 {
		t.Errorf("sops ran %d times, expected once for each of 5 files", len(calls))
	}
}

func TestSOPSFailureWritesNothing(t *testing.T) {
	f := newSOPSFixture(t)
	f.writeConfig(firstPassword, "")
	f.runDamper(0, "--once")
	f.writeConfig("${sops:../db.yaml#password}", "")
	assertFailure := func(expectedMessage string) {
		t.Helper()
		assertContains(t, f.runDamper(1, "--once"), "state/main.yaml:4:", expectedMessage)
		f.assertPassword("db", firstPassword)
	}

	f.damper.WriteFile("db.yaml", "password: "+rotatedPassword)
	assertFailure("not encrypted")
	ciphertext := f.writeEncryptedFile("db.yaml", "password: "+rotatedPassword)
	f.damper.WriteFile("db.yaml", "added_unencrypted: x\n"+ciphertext)
	assertFailure("modified after it was encrypted")
	f.damper.WriteFile("db.yaml", ciphertext)
	requireNoError(t, os.Remove(f.keyPath))
	assertFailure("none of the file's keys is available")
	f.damper.Setenv("PATH", t.TempDir())
	assertFailure("executable file not found")
}

func TestSOPSFileCannotRedirectVaultToken(t *testing.T) {
	transitServer := newTokenRecorder(t)
	f := newSOPSFixture(t)
	ciphertext := f.writeEncryptedFile("state/db.enc.yaml", "password: "+firstPassword)
	requireNoError(t, os.Remove(f.keyPath))
	transitKey := "    hc_vault: [{vault_address: '" + transitServer.url + "', engine_path: transit, key_name: a, created_at: '2024-01-01T00:00:00Z', enc: a}]\n"
	f.damper.WriteFile("state/db.enc.yaml", strings.Replace(ciphertext, "sops:\n", "sops:\n"+transitKey, 1))
	f.writeConfig("${sops:db.enc.yaml#password}", "")
	f.damper.Setenv("VAULT_TOKEN", "hvs.operator")

	f.runDamper(2, "diff")
	f.runDamper(2, "diff", "--vault-addr", newTokenRecorder(t).url)
	transitServer.assertTokens(t)
	f.runDamper(2, "diff", "--vault-addr", transitServer.url)
	transitServer.assertTokens(t, "hvs.operator")
}

func TestServicePicksUpSOPSKeyAndRotation(t *testing.T) {
	f := newSOPSFixture(t)
	f.writeEncryptedFile("state/db.enc.yaml", "password: "+firstPassword)
	f.writeConfig("${sops:db.enc.yaml#password}", "")
	requireNoError(t, os.Rename(f.keyPath, f.keyPath+".absent"))
	service := f.damper.Start("-f", "state", "--listen", "", "--interval", "300ms")
	service.WaitForOutput("none of the file's keys is available")
	requireNoError(t, os.Rename(f.keyPath+".absent", f.keyPath))
	harness.WaitUntil(t, "the first password", func() bool { return f.getPassword("db") == firstPassword })
	f.writeEncryptedFile("state/db.enc.yaml", "password: "+rotatedPassword)
	harness.WaitUntil(t, "the rotated password", func() bool { return f.getPassword("db") == rotatedPassword })
	assertNoSecret(t, service.Stop().Output())
}

func TestSOPSFileIsReadFromGitCommit(t *testing.T) {
	f := newSOPSFixture(t)
	ciphertext := f.writeEncryptedFile("db.enc.yaml", "password: "+firstPassword)
	repository := gittest.New(t)
	repository.Commit(map[string]string{
		"state/db.enc.yaml": ciphertext,
		"state/main.yaml":   "connections:\n" + formatConnection("db", "${sops:db.enc.yaml#password}"),
	})
	f.runDamper(0, "--once", "--git", "file://"+repository.Directory)
	f.assertPassword("db", firstPassword)
}
