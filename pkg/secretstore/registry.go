// Package secretstore connects the ${vault:} and ${sops:} references of a configuration to their
// providers. A Registry lasts for the process, and a Session for one load of one environment.
package secretstore

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/secret/sops"
	"github.com/damper-ctl/damper/pkg/secret/vault"
)

// Options holds the inputs of a Registry other than the configuration.
type Options struct {
	// PinnedVaultAddress, unless it is nil, overrides the configuration and VAULT_ADDR. If it is empty, Vault has no address.
	PinnedVaultAddress *string
	Getenv             func(name string) string
}

// getTrustedAddress returns the address of Vault that no configuration file controls, or "".
func (o Options) getTrustedAddress() string {
	return *cmp.Or(o.PinnedVaultAddress, new(o.Getenv("VAULT_ADDR")))
}

// Registry keeps Vault logins and decrypted files across reloads. It is safe for concurrent use.
type Registry struct {
	options   Options
	decrypter *sops.Decrypter

	mu                      sync.Mutex // guards connectionByEnvironment
	connectionByEnvironment map[string]*vaultConnection
}

// NewRegistry returns an empty Registry. It sends no request and starts no process.
func NewRegistry(options Options) *Registry {
	return &Registry{
		options:                 options,
		decrypter:               sops.NewDecrypter(options.getTrustedAddress()),
		connectionByEnvironment: map[string]*vaultConnection{},
	}
}

// connectVault returns the connection of environment. Environments share one only if all their settings are equal.
func (r *Registry) connectVault(environment string, config vault.Config) (*vaultConnection, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, connection := range r.connectionByEnvironment {
		if connection.client.Config() == config {
			r.connectionByEnvironment[environment] = connection
			return connection, nil
		}
	}
	client, err := vault.New(config)
	if err != nil {
		return nil, err
	}
	r.connectionByEnvironment[environment] = &vaultConnection{client: client, documentByPath: map[string]secret.Document{}}
	return r.connectionByEnvironment[environment], nil
}

// vaultConnection is a client, with the last result that Vault gave for each path.
type vaultConnection struct {
	client *vault.Client

	mu             sync.Mutex // guards documentByPath
	documentByPath map[string]secret.Document
}

// readSecret returns the last document of path with any error but vault.ErrNoSecret, so that an outage is not a rotation.
func (c *vaultConnection) readSecret(ctx context.Context, path string) (secret.Document, error) {
	document, err := c.client.ReadSecret(ctx, path)
	if err != nil && !errors.Is(err, vault.ErrNoSecret) {
		return c.getLastDocument(path), err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.documentByPath[path] = document
	return document, err
}

func (c *vaultConnection) getLastDocument(path string) secret.Document {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.documentByPath[path]
}
