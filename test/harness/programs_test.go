//go:build live

package harness_test

import (
	"net"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func TestSSHServerAcceptsPublicKey(t *testing.T) {
	key := filepath.Join(t.TempDir(), "key")
	address := harness.FindFreeAddress(t)
	requireNoError(t, exec.Command(harness.FindProgram(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key).Run())
	harness.Start(t, exec.Command(harness.FindProgram(t, "sshd"), "-D", "-e", "-f", "/dev/null", "-h", key,
		"-o", "ListenAddress="+address, "-o", "AuthorizedKeysFile="+key+".pub", "-o", "PasswordAuthentication=no",
		"-o", "StrictModes=no", "-o", "PidFile=none")).WaitForOutput("Server listening")

	host, port, err := net.SplitHostPort(address)
	requireNoError(t, err)
	result := harness.Start(t, exec.Command(harness.FindProgram(t, "ssh"), "-F", "none", "-i", key, "-p", port,
		"-o", "BatchMode=yes", "-o", "IdentitiesOnly=yes", "-o", "UserKnownHostsFile="+key+".hosts",
		"-o", "StrictHostKeyChecking=accept-new", host, "echo hello; exit 7")).Wait()
	if result.Stdout != "hello\n" || result.Code != 7 {
		t.Errorf("result = %+v, expected the output hello and exit code 7", result)
	}
}

func TestAlertmanagerStartsAndStops(t *testing.T) {
	workspace := harness.New(t)
	config := workspace.WriteFile("config.yml", "route: {receiver: nobody}\nreceivers: [{name: nobody}]")
	alertmanager := harness.Start(t, exec.Command(harness.FindProgram(t, "alertmanager"), "--config.file="+config,
		"--storage.path="+workspace.Dir, "--web.listen-address="+harness.FindFreeAddress(t), "--cluster.listen-address="))
	alertmanager.WaitForOutput("Listening on")
	alertmanager.Kill()
	if !alertmanager.Exited() {
		t.Error("alertmanager is still running after Kill")
	}
}
