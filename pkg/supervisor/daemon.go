package supervisor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
)

const (
	socketName = "socket"
	// Some systems limit a socket path to 104 bytes, and supervisord first binds a path with its PID appended.
	maxDirectoryLength = 104 - len("/"+socketName+".4194304\x00")
)

// daemonConfig opens no TCP port, and is also valid for `supervisorctl -c`.
const daemonConfig = `; Written by damper, format 1. Each program has a .conf file beside this one.
[supervisord]
logfile=%(here)s/supervisord.log
logfile_maxbytes=5MB
logfile_backups=1
pidfile=%(here)s/supervisord.pid
childlogdir=%(here)s
nocleanup=true
directory=%(ENV_HOME)s

[unix_http_server]
file=%(here)s/` + socketName + `
chmod=0600

[supervisorctl]
serverurl=unix://%(here)s/` + socketName + `

[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface

[include]
files=*.conf
`

// killOrphansScript terminates the programs of a killed supervisord, which the next supervisord
// would otherwise start a second time. A stale PID file indicates the kill, and the
// socket path in a process's environment identifies it as a child of that supervisord.
const killOrphansScript = `if [ -s supervisord.pid ] && ! grep -qs supervisord.ini "/proc/$(cat supervisord.pid)/cmdline" && [ -e /proc/self/environ ]; then
	list_orphans() { grep -lszxF "SUPERVISOR_SERVER_URL=unix://$PWD/` + socketName + `" /proc/[0-9]*/environ | cut -d/ -f3; }
	kill $(list_orphans) 2>/dev/null || :
	attempts=0
	while [ -n "$(list_orphans)" ] && [ $((attempts += 1)) -lt 100 ]; do sleep 0.1; done
	kill -9 $(list_orphans) 2>/dev/null || :
	rm supervisord.pid
fi
`

var errDaemonStart = errors.New("start supervisord")

// ensureDaemon starts supervisord unless it is running. It passes a minimal
// environment, because every program would otherwise inherit that of the SSH session.
func (c *Client) ensureDaemon(ctx context.Context) error {
	if _, err := c.callMethod(ctx, "getState", ""); !errors.Is(err, ErrNotRunning) {
		return err
	}
	if len(c.stateDirectory) > maxDirectoryLength {
		return fmt.Errorf("%w: directory %s exceeds the %d bytes that a socket path allows; set a shorter supervisor.folder", errDaemonStart, c.stateDirectory, maxDirectoryLength)
	}
	_, startErr := c.runWriteScript(ctx, killOrphansScript+`write_file supervisord.ini "$2"
		[ -s id ] || write_file id "$3"
		config=$PWD/supervisord.ini
		(cd "$HOME"
		command -v "$1" >/dev/null || { echo "$1 was not found; install Supervisor, or set supervisor.command to its path" >&2; exit 1; }
		env -i HOME="$HOME" PATH="$PATH" USER="$(id -un 2>/dev/null || :)" LANG="${LANG:-C.UTF-8}" ${TZ:+"TZ=$TZ"} "$1" -c "$config")`,
		cmp.Or(c.config.Command, "supervisord"), daemonConfig, rand.Text())
	// startErr is not conclusive: the start also fails if another damper process has just started supervisord.
	_, err := c.callMethod(ctx, "getState", "")
	switch {
	case !errors.Is(err, ErrNotRunning):
		return err
	case c.config.SSH != nil && startErr == nil:
		return errors.New("supervisord has started, but its socket is unreachable; sshd must allow forwarding (AllowStreamLocalForwarding, AllowTcpForwarding)")
	default:
		return fmt.Errorf("%w: %w", errDaemonStart, cmp.Or(startErr, err))
	}
}
