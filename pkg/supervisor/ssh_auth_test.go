package supervisor

import (
	"crypto/ed25519"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/damper-ctl/damper/pkg/secret"
)

func startServer(t *testing.T, network, address string, handleConn func(net.Conn)) string {
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go handleConn(conn)
		}
	}()
	return listener.Addr().String()
}

func TestSSHVerifiesHostKeyAndAuthenticates(t *testing.T) {
	_, privateKey, _ := ed25519.GenerateKey(nil)
	key, _ := ssh.NewSignerFromKey(privateKey)
	var passwordAttempts atomic.Int32
	serverConfig := &ssh.ServerConfig{
		PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return nil, nil },
		PasswordCallback: func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			passwordAttempts.Add(1)
			if string(password) != "right-word" {
				return nil, errors.New("wrong password")
			}
			return nil, nil
		},
	}
	serverConfig.AddHostKey(key)
	address := startServer(t, "tcp", "127.0.0.1:0", func(conn net.Conn) { _, _, _, _ = ssh.NewServerConn(conn, serverConfig) })

	homeDirectory := t.TempDir()
	keyring := agent.NewKeyring()
	_ = keyring.Add(agent.AddedKey{PrivateKey: privateKey})
	t.Setenv("HOME", homeDirectory)
	t.Setenv("SSH_AUTH_SOCK", startServer(t, "unix", filepath.Join(homeDirectory, "agent"), func(conn net.Conn) { _ = agent.ServeAgent(keyring, conn) }))
	assertLogin := func(password secret.Text, expectedErr string) {
		t.Helper()
		connection := &sshConnection{config: SSH{Address: address, User: "ops", Password: password}}
		defer connection.close()
		_, err := connection.ensureClient(t.Context())
		if (err == nil) != (expectedErr == "") || err != nil && (!strings.Contains(err.Error(), expectedErr) || strings.Contains(err.Error(), "-word")) {
			t.Errorf("error = %v, expected %q and no password", err, expectedErr)
		}
	}

	assertLogin(secret.New("right-word"), "is not in known_hosts")
	if passwordAttempts.Load() > 0 {
		t.Error("the password was sent to an unknown host")
	}
	_ = os.Mkdir(filepath.Join(homeDirectory, ".ssh"), 0o700)
	_ = os.WriteFile(filepath.Join(homeDirectory, ".ssh", "known_hosts"), []byte(knownhosts.Line([]string{address}, key.PublicKey())+"\r\n"), 0o600)
	assertLogin(secret.New("right-word"), "")
	assertLogin(secret.New("wrong-word"), "unable to authenticate")
	assertLogin(secret.FromReference("${env:SSH}", ""), "${env:SSH}, which is unset")
	assertLogin(secret.Text{}, "") // authenticates with the agent's key
}
