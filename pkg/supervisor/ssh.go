package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/damper-ctl/damper/pkg/secret"
)

const connectTimeout = 10 * time.Second

// SSH holds the address, credentials and host key source of an SSH connection.
type SSH struct {
	Address string // host:port
	User    string // if empty, the name of the current user

	KeyFile  string // if empty, the agent's keys and the default keys in ~/.ssh
	Password secret.Text

	KnownHosts string // if empty, ~/.ssh/known_hosts and /etc/ssh/ssh_known_hosts
}

// sshConnection is the hostConnection of a remote host. It connects on first use, and reconnects after a failure.
type sshConnection struct {
	config SSH

	mu     sync.Mutex // guards client: net/http dials from its own goroutines
	client *ssh.Client
}

func (c *sshConnection) ensureClient(ctx context.Context) (*ssh.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil {
		return c.client, nil
	}
	clientConfig, closeAgent, err := c.config.buildClientConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("log in to %s: %w", c.config.Address, err)
	}
	defer closeAgent()

	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.config.Address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	sshConn, channels, requests, err := ssh.NewClientConn(conn, c.config.Address, clientConfig)
	_, isNetworkError := errors.AsType[net.Error](err)
	switch {
	case err == nil:
		c.client = ssh.NewClient(sshConn, channels, requests)
		return c.client, nil
	case isNetworkError, errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%w: %s did not complete the SSH handshake", ErrUnreachable, c.config.Address)
	}
	return nil, fmt.Errorf("log in to %s as %s: %w", c.config.Address, clientConfig.User, err)
}

// runWithClient calls operation, and closes the connection on any error that is not a
// response from the host, because SSH does not detect an unresponsive connection.
func (c *sshConnection) runWithClient(ctx context.Context, operation func(*ssh.Client) error) error {
	client, err := c.ensureClient(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, c.close)()
	err = operation(client)
	_, isExitError := errors.AsType[*ssh.ExitError](err)
	_, isChannelRejected := errors.AsType[*ssh.OpenChannelError](err)
	if err == nil || isExitError || isChannelRejected {
		return err
	}
	c.close()
	return fmt.Errorf("%w: the connection to %s was lost: %w", ErrUnreachable, c.config.Address, err)
}

func (c *sshConnection) runShell(ctx context.Context, script io.Reader, stdout, stderr io.Writer) error {
	return c.runWithClient(ctx, func(client *ssh.Client) error {
		session, err := client.NewSession()
		if err != nil {
			return err
		}
		defer session.Close()
		session.Stdin, session.Stdout, session.Stderr = script, stdout, stderr
		return session.Run("/bin/sh -s") // every login shell parses this command identically
	})
}

func (c *sshConnection) dialSocket(ctx context.Context, path string) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	err = c.runWithClient(ctx, func(client *ssh.Client) (err error) {
		conn, err = client.Dial("unix", path)
		return err
	})
	if channelErr, ok := errors.AsType[*ssh.OpenChannelError](err); ok && channelErr.Reason == ssh.ConnectionFailed {
		return nil, ErrNotRunning
	}
	return conn, err
}

func (c *sshConnection) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil {
		_ = c.client.Close()
		c.client = nil
	}
}
