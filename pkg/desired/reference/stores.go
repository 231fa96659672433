package reference

import (
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/secret"
)

// MaxConcurrentReads limits the requests to Vault, and the sops processes, of one load.
const MaxConcurrentReads = 16

// Sources provides the values of secret references other than ${file:}.
type Sources struct {
	Getenv func(string) string
	// Stores may be nil, which leaves each ${vault:} and ${sops:} unresolved.
	Stores Stores
}

// Stores reads the secret stores for one load. Its methods are called concurrently, and
// read each path once. With an error, they may return the document of an earlier load.
type Stores interface {
	ReadVaultSecret(path string) (secret.Document, error)
	DecryptFile(path string, ciphertext []byte) (secret.Document, error)
}

// Prefetch reads the stores of references concurrently, so that resolving them does not wait for each in turn.
func (r *Resolver) Prefetch(references []Reference) {
	var reads errgroup.Group
	reads.SetLimit(MaxConcurrentReads)
	isStarted := map[Reference]bool{}
	for _, reference := range references {
		path, _ := reference.Location()
		location := Reference{Prefix: reference.Prefix, Name: path}
		if reference.ReadsStore() && !isStarted[location] && reference.validateLocation() == nil {
			isStarted[location] = true
			reads.Go(func() error {
				_, err := r.readDocument(reference.Prefix, path)
				return err
			})
		}
	}
	_ = reads.Wait() // readStoreValue reports each error at the position of a reference
}

// readStoreValue returns the value of a ${vault:} or ${sops:}, or "" if it is unavailable.
func (r *Resolver) readStoreValue(reference Reference) string {
	if err := reference.validateLocation(); err != nil {
		r.decoder.Errorf(reference.Pos, "%s: %v", reference, err)
		return ""
	}
	path, key := reference.Location()
	document, err := r.readDocument(reference.Prefix, path)
	value, isFound := document.LookupKey(key)
	switch {
	case err != nil && !r.reportedErrors[err.Error()]:
		r.reportedErrors[err.Error()] = true
		r.decoder.Warnf(reference.Pos, "%v", err)
	case err == nil && !isFound && r.sources.Stores != nil:
		r.decoder.Warnf(reference.Pos, "%s: %s has no key `%s`", reference, path, key)
	}
	return value
}

func (r *Resolver) readDocument(prefix Prefix, path string) (secret.Document, error) {
	stores := r.sources.Stores
	if prefix == Vault {
		if stores == nil {
			return secret.Document{}, nil
		}
		return stores.ReadVaultSecret(path)
	}
	// An encrypted file inside the roots is versioned with the configuration, so it is part of its digest, also without stores.
	readFile := r.reader.Read
	if filepath.IsAbs(path) && r.reader.IsRepository() || r.reader.CheckPath(path) != nil {
		readFile = r.reader.ReadUnrestricted
	}
	ciphertext, err := readFile(path)
	switch {
	case stores == nil && (err == nil || errors.Is(err, fs.ErrNotExist)):
		return secret.Document{}, nil
	case err != nil:
		return secret.Document{}, err
	}
	return stores.DecryptFile(path, ciphertext)
}
