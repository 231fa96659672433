package supervisor

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"syscall"
	"time"
)

// localConnection is the hostConnection of the machine that damper runs on.
type localConnection struct{}

func (localConnection) runShell(ctx context.Context, script io.Reader, stdout, stderr io.Writer) error {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-s")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = script, stdout, stderr
	cmd.Env = buildShellEnvironment()
	// A signal to damper's process group must not interrupt a write.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	return cmd.Run()
}

func (localConnection) dialSocket(ctx context.Context, path string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrNotRunning
	}
	return conn, err
}

func (localConnection) close() {}

// buildShellEnvironment returns only the variables that a program may receive, because the others may hold credentials.
func buildShellEnvironment() []string {
	variables := []string{"HOME=" + getHomeDirectory()}
	for _, name := range []string{"PATH", "USER", "LANG", "TZ"} {
		if value, isSet := os.LookupEnv(name); isSet {
			variables = append(variables, name+"="+value)
		}
	}
	return variables
}

// getHomeDirectory falls back to the user database, because a system service has no HOME.
func getHomeDirectory() string {
	if directory, err := os.UserHomeDir(); err == nil {
		return directory
	}
	if account, err := user.Current(); err == nil {
		return account.HomeDir
	}
	return ""
}
