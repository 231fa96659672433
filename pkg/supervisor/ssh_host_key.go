package supervisor

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// loadKnownHosts returns the callback that verifies the host key, and the keys that it accepts for s.Address.
func (s SSH) loadKnownHosts() (ssh.HostKeyCallback, []ssh.PublicKey, error) {
	paths := []string{s.KnownHosts}
	if s.KnownHosts == "" {
		paths = slices.DeleteFunc([]string{filepath.Join(getHomeDirectory(), ".ssh", "known_hosts"), "/etc/ssh/ssh_known_hosts"}, func(path string) bool {
			_, err := os.Stat(path)
			return err != nil
		})
	}
	verifyHostKey, err := knownhosts.New(paths...)
	if err != nil {
		return nil, nil, err
	}
	// knownhosts exposes the keys of a host only in the error for a rejected key.
	dummyKey, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize)) // fails only for an invalid key size
	var knownKeys []ssh.PublicKey
	if keyErr, ok := errors.AsType[*knownhosts.KeyError](verifyHostKey(s.Address, &net.TCPAddr{}, dummyKey)); ok {
		for _, entry := range keyErr.Want {
			if !isCertAuthority(entry) {
				knownKeys = append(knownKeys, entry.Key)
			}
		}
	}
	return wrapHostKeyErrors(verifyHostKey), knownKeys, nil
}

func isCertAuthority(entry knownhosts.KnownKey) bool {
	content, _ := os.ReadFile(entry.Filename) // knownhosts.New has just read this file
	lines := strings.Split(string(content), "\n")
	return entry.Line <= len(lines) && strings.HasPrefix(strings.TrimSpace(lines[entry.Line-1]), "@cert-authority")
}

// wrapHostKeyErrors adds the presented key's fingerprint, and the conflicting entry if any, to the errors of verifyHostKey.
func wrapHostKeyErrors(verifyHostKey ssh.HostKeyCallback) ssh.HostKeyCallback {
	return func(host string, address net.Addr, key ssh.PublicKey) error {
		err := verifyHostKey(host, address, key)
		keyErr, isRejected := errors.AsType[*knownhosts.KeyError](err)
		if !isRejected {
			return err
		}
		fingerprint := key.Type() + " " + ssh.FingerprintSHA256(key)
		if len(keyErr.Want) > 0 {
			return fmt.Errorf("host key %s does not match the key at %s:%d", fingerprint, keyErr.Want[0].Filename, keyErr.Want[0].Line)
		}
		return fmt.Errorf("host key %s is not in known_hosts; verify the key, then add it", fingerprint)
	}
}

// listHostKeyAlgorithms lists the algorithms of knownKeys first, because a host has several keys and presents only
// one key.
func listHostKeyAlgorithms(knownKeys []ssh.PublicKey) []string {
	var algorithms []string
	for _, key := range knownKeys {
		if key.Type() == ssh.KeyAlgoRSA {
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			algorithms = append(algorithms, key.Type())
		}
	}
	return append(algorithms, ssh.SupportedAlgorithms().HostKeys...)
}
