package secretstore

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/secret/vault"
)

// Session reads each path once, for one load. It implements loader.SecretStores.
type Session struct {
	ctx         context.Context // of the load, whose interface has no context
	registry    *Registry
	environment string
	// lastReadAt outlasts a call of WaitForRotation, so that frequent commits do not postpone the next poll.
	lastReadAt time.Time

	vaultSettings *desired.Vault
	connectVault  func() (*vaultConnection, error)
	authenticate  func() error
	// vaultOutage is the first error that concerns all paths. It saves a timeout for each of the others.
	vaultOutage atomic.Pointer[error]

	mu             sync.Mutex // guards readByLocation
	readByLocation map[location]*documentRead
}

// location identifies a Vault path, or an encrypted file.
type location struct {
	path   string
	isFile bool
}

// documentRead is the read of one location.
type documentRead struct {
	getResult func() (secret.Document, error)
	// repeatIn makes the same read in another session.
	repeatIn func(*Session) (secret.Document, error)
}

// OpenSession starts a load of environment, which ends early if ctx is canceled.
func (r *Registry) OpenSession(ctx context.Context, environment string) *Session {
	session := &Session{ctx: ctx, registry: r, environment: environment, lastReadAt: time.Now(), readByLocation: map[location]*documentRead{}}
	session.connectVault = sync.OnceValues(func() (*vaultConnection, error) {
		config, err := r.options.resolveVaultConfig(cmp.Or(session.vaultSettings, &desired.Vault{}))
		if err != nil {
			return nil, err
		}
		return r.connectVault(environment, config)
	})
	session.authenticate = sync.OnceValue(func() error {
		connection, err := session.connectVault()
		if err != nil {
			return err
		}
		return connection.client.Authenticate(ctx)
	})
	return session
}

// ConfigureVault sets the `vault` section, which may be nil.
func (s *Session) ConfigureVault(settings *desired.Vault) { s.vaultSettings = settings }

// ReadVaultSecret returns the secret at path. If Vault is unavailable, it returns an error with the last document that it read.
func (s *Session) ReadVaultSecret(path string) (secret.Document, error) {
	return s.readOnce(location{path: path}, func(session *Session) (secret.Document, error) { return session.fetchVaultSecret(path) })
}

// DecryptFile returns the plaintext of the SOPS file at path.
func (s *Session) DecryptFile(path string, ciphertext []byte) (secret.Document, error) {
	return s.readOnce(location{path: path, isFile: true}, func(session *Session) (secret.Document, error) {
		document, err := session.registry.decrypter.DecryptFile(session.ctx, path, ciphertext)
		if err != nil {
			return document, fmt.Errorf("decrypt %s: %w", path, err)
		}
		return document, nil
	})
}

func (s *Session) readOnce(source location, readIn func(*Session) (secret.Document, error)) (secret.Document, error) {
	s.mu.Lock()
	read := s.readByLocation[source]
	if read == nil {
		read = &documentRead{repeatIn: readIn, getResult: sync.OnceValues(func() (secret.Document, error) { return readIn(s) })}
		s.readByLocation[source] = read
	}
	s.mu.Unlock()
	return read.getResult()
}

func (s *Session) fetchVaultSecret(path string) (secret.Document, error) {
	connection, err := s.connectVault()
	if err != nil {
		return secret.Document{}, fmt.Errorf("connect to Vault: %w", err)
	}
	if err := s.authenticate(); err != nil {
		s.vaultOutage.CompareAndSwap(nil, &err)
	}
	if s.vaultOutage.Load() == nil {
		document, err := connection.readSecret(s.ctx, path)
		switch {
		case err == nil:
			return document, nil
		case vault.IsPathError(err):
			return document, fmt.Errorf("read %s from Vault: %w", path, err)
		}
		s.vaultOutage.CompareAndSwap(nil, &err)
	}
	return connection.getLastDocument(path), fmt.Errorf("read secrets from Vault: %w", *s.vaultOutage.Load())
}
