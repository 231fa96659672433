package supervisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// buildClientConfig returns the handshake configuration. Call closeAgent after the handshake.
func (s SSH) buildClientConfig(ctx context.Context) (config *ssh.ClientConfig, closeAgent func(), err error) {
	config = &ssh.ClientConfig{User: s.User}
	if s.User == "" {
		account, err := user.Current()
		if err != nil {
			return nil, nil, fmt.Errorf("determine the default for `username`: %w", err)
		}
		config.User = account.Username
	}
	if s.Password.IsUnresolved() {
		return nil, nil, fmt.Errorf("the password needs %s, which is unset or empty", strings.Join(s.Password.UnresolvedReferences(), ", "))
	}
	verifyHostKey, knownKeys, err := s.loadKnownHosts()
	if err != nil {
		return nil, nil, err
	}
	config.HostKeyCallback = verifyHostKey
	config.HostKeyAlgorithms = listHostKeyAlgorithms(knownKeys)

	signers, closeAgent, err := s.loadSigners(ctx)
	if len(signers) > 0 {
		config.Auth = append(config.Auth, ssh.PublicKeys(signers...))
	}
	if !s.Password.IsZero() {
		config.Auth = append(config.Auth, ssh.Password(s.Password.Reveal()))
	}
	return config, closeAgent, err
}

// loadSigners returns the keys for public key authentication. The agent's keys can sign until closeAgent is called.
func (s SSH) loadSigners(ctx context.Context) (signers []ssh.Signer, closeAgent func(), err error) {
	closeAgent = func() {}
	if s.KeyFile != "" {
		signer, err := readPrivateKey(s.KeyFile)
		return []ssh.Signer{signer}, closeAgent, err
	}
	if !s.Password.IsZero() {
		return nil, closeAgent, nil
	}
	// As in OpenSSH, an unusable agent or default key is skipped.
	if conn, err := new(net.Dialer).DialContext(ctx, "unix", os.Getenv("SSH_AUTH_SOCK")); err == nil {
		signers, _ = agent.NewClient(conn).Signers()
		closeAgent = func() { _ = conn.Close() }
	}
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		if signer, err := readPrivateKey(filepath.Join(getHomeDirectory(), ".ssh", name)); err == nil {
			signers = append(signers, signer)
		}
	}
	return signers, closeAgent, nil
}

func readPrivateKey(path string) (ssh.Signer, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(bytes.TrimPrefix(pem, []byte("\ufeff")))
	if _, isEncrypted := errors.AsType[*ssh.PassphraseMissingError](err); isEncrypted {
		return nil, fmt.Errorf("%s has a passphrase; add the key to ssh-agent, and omit `key_file`", path)
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return signer, nil
}
