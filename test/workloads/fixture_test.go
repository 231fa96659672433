//go:build live

// Package workloads_test runs the damper binary against real supervisord, sshd, Nomad and Airflow.
package workloads_test

import (
	"crypto/rand"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // these tests mostly wait for other processes
	os.Exit(m.Run())
}

// fixture runs damper for one scenario, with its own home directory and therefore its own supervisord.
type fixture struct {
	*harness.Damper
	t             *testing.T
	homeDirectory string

	nomadClient *api.Client
	namespace   string
}

func newFixture(t *testing.T, servers ...harness.Server) *fixture {
	f := &fixture{Damper: harness.New(t, servers...), t: t, homeDirectory: createHomeDirectory(t)}
	f.Setenv("HOME", f.homeDirectory)
	f.Setenv("PATH", buildSearchPath(t))
	return f
}

func buildSearchPath(t *testing.T) string {
	return os.Getenv("PATH") + ":" + filepath.Dir(harness.FindProgram(t, "supervisord"))
}

// createHomeDirectory creates a home directory whose path is short enough for a Unix socket. Test cleanup stops its supervisord.
func createHomeDirectory(t *testing.T) string {
	homeDirectory, err := os.MkdirTemp("/tmp", "home") //nolint:usetesting // t.TempDir is too long
	requireNoError(t, err)
	t.Cleanup(func() {
		stopSupervisord(t, homeDirectory)
		requireNoError(t, os.RemoveAll(homeDirectory))
	})
	return homeDirectory
}

// getStateFilePath returns the path of the file name in supervisord's state directory under home.
func getStateFilePath(homeDirectory, name string) string {
	hostname, _ := os.Hostname()
	return filepath.Join(homeDirectory, ".damper", hostname, name)
}

func stopSupervisord(t *testing.T, homeDirectory string) {
	pidFile := getStateFilePath(homeDirectory, "supervisord.pid")
	if pid, err := strconv.Atoi(strings.TrimSpace(readFileOrEmpty(pidFile))); err == nil {
		requireNoError(t, syscall.Kill(pid, syscall.SIGTERM))
		harness.WaitUntil(t, "supervisord to exit", func() bool { return readFileOrEmpty(pidFile) == "" })
	}
}

func runSupervisorctl(t *testing.T, homeDirectory string, args ...string) string {
	args = append([]string{"-c", getStateFilePath(homeDirectory, "supervisord.ini")}, args...)
	return harness.Start(t, exec.Command(harness.FindProgram(t, "supervisorctl"), args...)).Wait().Stdout
}

// useNomad configures damper for agent, in a new namespace.
func (f *fixture) useNomad(agent *harness.NomadAgent) *fixture {
	f.nomadClient = agent.Client
	f.namespace = strings.ToLower(rand.Text()[:8])
	_, err := f.nomadClient.Namespaces().Register(&api.Namespace{Name: f.namespace}, nil)
	requireNoError(f.t, err)
	for _, variable := range append(agent.Env(), "NOMAD_NAMESPACE="+f.namespace) {
		name, value, _ := strings.Cut(variable, "=")
		f.Setenv(name, value)
	}
	return f
}

// useFakeAirflow configures damper for a fake Airflow, which suffices for host pools and records.
func (f *fixture) useFakeAirflow() *airflowtest.Server {
	server := airflowtest.New(f.t, 3)
	f.Setenv("AIRFLOW_URL", server.URL)
	f.Setenv("AIRFLOW_TOKEN", server.IssueToken("damper"))
	return server
}

// sshHost is a real sshd on loopback, with its own home directory.
type sshHost struct {
	homeDirectory, hostYAML, knownHostsPath string
	sshd                                    *harness.Process
}

func startSSHHost(t *testing.T, options ...string) *sshHost {
	host := &sshHost{homeDirectory: createHomeDirectory(t)}
	keyPath := filepath.Join(host.homeDirectory, "key")
	address := harness.FindFreeAddress(t)
	for keyType, path := range map[string]string{"ed25519": keyPath, "ecdsa": keyPath + "2"} {
		requireNoError(t, exec.Command(harness.FindProgram(t, "ssh-keygen"), "-q", "-t", keyType, "-N", "", "-f", path).Run())
	}
	// Go prefers the ECDSA host key by default, and known_hosts lists only the Ed25519 key.
	host.sshd = harness.Start(t, exec.Command(harness.FindProgram(t, "sshd"), append([]string{"-D", "-e", "-f", "/dev/null", "-h", keyPath, "-h", keyPath + "2",
		"-o", "ListenAddress=" + address, "-o", "AuthorizedKeysFile=" + keyPath + ".pub", "-o", "PasswordAuthentication=no",
		"-o", "StrictModes=no", "-o", "PidFile=none", "-o", "SetEnv=HOME=" + host.homeDirectory + " PATH=" + buildSearchPath(t)}, options...)...))
	host.sshd.WaitForOutput("Server listening")
	ip, port, _ := net.SplitHostPort(address)
	host.knownHostsPath = filepath.Join(host.homeDirectory, "known_hosts")
	requireNoError(t, os.WriteFile(host.knownHostsPath, fmt.Appendf(nil, "[%s]:%s %s", ip, port, readFileOrEmpty(keyPath+".pub")), 0o600))
	host.hostYAML = fmt.Sprintf("{address: %s, ssh_port: %s, key_file: %s, known_hosts: %s}", ip, port, keyPath, host.knownHostsPath)
	return host
}

func (f *fixture) writeConfig(format string, args ...any) {
	f.WriteFile("state.yaml", "owner: team\nprune: true\n"+fmt.Sprintf(format, args...))
}

// expectCommand runs command with -f state.yaml, and checks its exit code and that its output contains each of expectedOutput.
func (f *fixture) expectCommand(exitCode int, command string, expectedOutput ...string) harness.Result {
	f.t.Helper()
	return f.expectCommandWithoutConfig(exitCode, command+" -f state.yaml", expectedOutput...)
}

// expectCommandWithoutConfig is expectCommand without -f.
func (f *fixture) expectCommandWithoutConfig(exitCode int, command string, expectedOutput ...string) harness.Result {
	f.t.Helper()
	result := f.ExpectExit(exitCode, strings.Fields(command)...)
	assertContains(f.t, result.Output(), expectedOutput...)
	return result
}

func (f *fixture) getPath(name string) string { return filepath.Join(f.Dir, name) }

func assertContains(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Errorf("expected %q in:\n%s", substring, text)
		}
	}
}

func assertEqual[T comparable](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s = %#v, expected %#v", description, actual, expected)
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// readFileOrEmpty returns "" for a file that does not exist.
func readFileOrEmpty(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// readPIDs returns the PIDs that a workload appended to path, one for each start.
func readPIDs(path string) []string { return strings.Fields(readFileOrEmpty(path)) }

// isLastPIDRunning reports whether the last PID in path is running.
func isLastPIDRunning(path string) bool {
	pids := readPIDs(path)
	return len(pids) > 0 && isProcessRunning(pids[len(pids)-1])
}

// isProcessRunning returns false for a zombie process.
func isProcessRunning(pid string) bool {
	_, state, found := strings.Cut(readFileOrEmpty("/proc/"+pid+"/stat"), ") ")
	return found && state[0] != 'Z'
}
