// Package supervisor is the client for damper's private supervisord, on the local
// machine or on a host over SSH. In both cases it manages the daemon's state
// directory with /bin/sh scripts, and sends XML-RPC over the daemon's Unix socket.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const (
	defaultDirectory = ".damper"
	callTimeout      = time.Minute
)

// Sentinel errors, for use with errors.Is.
var (
	ErrUnreachable = errors.New("cannot reach the host")
	ErrNotRunning  = errors.New("supervisord is not running")
	ErrConflict    = errors.New("the record was modified concurrently")
	ErrReadOnly    = errors.New("this run is read-only")
)

// Config locates a supervisord, which need not be running yet.
type Config struct {
	SSH       *SSH   // nil for the local machine
	Command   string // the path of supervisord; if empty, PATH is searched
	Directory string // the parent of each machine's state directory; a relative path starts at the home directory
	ReadOnly  bool
}

// hostConnection runs scripts and opens Unix sockets on one machine.
type hostConnection interface {
	// runShell runs /bin/sh with script as its standard input.
	runShell(ctx context.Context, script io.Reader, stdout, stderr io.Writer) error
	// dialSocket returns ErrNotRunning if no process listens at path.
	dialSocket(ctx context.Context, path string) (net.Conn, error)
	close()
}

// Client controls one supervisord. It is not safe for concurrent use.
type Client struct {
	config         Config
	connection     hostConnection
	stateDirectory string // an absolute path
	httpClient     *http.Client
}

// Connect connects to the machine and resolves the daemon's state directory. It creates no file or process.
func Connect(ctx context.Context, config Config) (*Client, error) {
	client := &Client{config: config, connection: localConnection{}}
	if config.SSH != nil {
		client.connection = &sshConnection{config: *config.SSH}
	}
	// Machines may share a home directory, so the state directory is named after the hostname.
	// After a hostname change, the old directory is used for as long as its supervisord runs.
	output, err := client.runScript(ctx, `dir=$1/$(uname -n)
		case $dir in /*) ;; *) dir=${HOME:?}/$dir ;; esac
		[ -e "$dir/supervisord.pid" ] || for other in "${dir%/*}"/*; do
			if read -r pid 2>/dev/null <"$other/supervisord.pid" && grep -qszxF "$other/supervisord.ini" "/proc/$pid/cmdline"; then dir=$other; fi
		done
		if [ -e "$dir" ] && [ ! -O "$dir" ]; then echo "$dir belongs to another user" >&2; exit 1; fi
		printf %s "$dir"`, cmp.Or(config.Directory, defaultDirectory))
	if err != nil {
		client.Close()
		return nil, err
	}
	client.stateDirectory = string(output)
	client.httpClient = &http.Client{Timeout: callTimeout, Transport: &http.Transport{
		DisableKeepAlives:  true,
		DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return client.connection.dialSocket(ctx, client.stateDirectory+"/"+socketName)
		},
	}}
	return client, nil
}

// HasLocalState reports whether directory, a Config.Directory, exists on the local machine.
// If the directory does not exist, damper has never started a local supervisord.
func HasLocalState(directory string) bool {
	directory = cmp.Or(directory, defaultDirectory)
	if !filepath.IsAbs(directory) {
		directory = filepath.Join(getHomeDirectory(), directory)
	}
	_, err := os.Stat(directory)
	return err == nil
}

// Close closes the connection to the host.
func (c *Client) Close() { c.connection.close() }
