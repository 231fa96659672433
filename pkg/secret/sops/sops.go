// Package sops decrypts files with the sops program.
package sops

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/secret"
)

// timeout covers the requests that sops sends to a key management service.
const timeout = time.Minute

// Decrypter runs sops once for each version of a file. It is safe for concurrent use.
type Decrypter struct {
	vaultAddress string

	mu          sync.Mutex // guards cacheByPath
	cacheByPath map[string]*cachedFile
}

// cachedFile is the last successful decryption of one file.
type cachedFile struct {
	mu         sync.Mutex // guards the other fields, and is held while sops runs
	ciphertext []byte
	document   secret.Document
}

// NewDecrypter returns a Decrypter whose sops may use Vault's transit engine only at vaultAddress, which may be
// empty. An encrypted file names the server of its key, and sops would send VAULT_TOKEN to any server.
func NewDecrypter(vaultAddress string) *Decrypter {
	return &Decrypter{vaultAddress: vaultAddress, cacheByPath: map[string]*cachedFile{}}
}

// DecryptFile returns the plaintext of ciphertext, which is the content of the file at path.
func (d *Decrypter) DecryptFile(ctx context.Context, path string, ciphertext []byte) (secret.Document, error) {
	cached := d.getCachedFile(path)
	cached.mu.Lock()
	defer cached.mu.Unlock()
	if cached.ciphertext != nil && bytes.Equal(cached.ciphertext, ciphertext) {
		return cached.document, nil
	}
	plaintext, err := d.runSOPS(ctx, detectFormat(path), ciphertext)
	if err != nil {
		return secret.Document{}, err
	}
	cached.ciphertext = ciphertext
	cached.document = secret.NewDocument(plaintext)
	return cached.document, nil
}

func (d *Decrypter) getCachedFile(path string) *cachedFile {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cacheByPath[path] = cmp.Or(d.cacheByPath[path], &cachedFile{})
	return d.cacheByPath[path]
}

var formatByExtension = map[string]string{".yaml": "yaml", ".yml": "yaml", ".env": "dotenv", ".ini": "ini"}

// detectFormat defaults to JSON, in which sops also stores any other file, under the key `data`.
func detectFormat(path string) string {
	return cmp.Or(formatByExtension[strings.ToLower(filepath.Ext(path))], "json")
}

// causeByExitCode replaces the stderr of sops, which quotes the parts of its input that it cannot parse.
var causeByExitCode = map[int]string{
	1:   "the file is malformed or not encrypted",
	2:   "the file is malformed",
	24:  "the file was modified after it was encrypted",
	25:  "the file was modified after it was encrypted",
	51:  "the file was modified after it was encrypted",
	128: "none of the file's keys is available; for age, set SOPS_AGE_KEY_FILE or SOPS_AGE_KEY",
}

// runSOPS passes ciphertext on stdin, because the file may exist only in a git commit.
func (d *Decrypter) runSOPS(ctx context.Context, format string, ciphertext []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sops", "decrypt", "--input-type", format, "--output-type", "json")
	cmd.Stdin = bytes.NewReader(ciphertext)
	cmd.WaitDelay = time.Second // a child such as gpg-agent may keep stdout open
	// The operator's own allowlist takes precedence, because the last value of a variable is used.
	cmd.Env = append([]string{"SOPS_HC_VAULT_ALLOWLIST=" + cmp.Or(d.vaultAddress, "none")}, os.Environ()...)
	cmd.Env = append(cmd.Env, "SOPS_DISABLE_VERSION_CHECK=true")
	plaintext, err := cmd.Output()
	exitErr, hasExited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return plaintext, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("run sops with a timeout of %s: %w", timeout, ctx.Err())
	case hasExited:
		cause := cmp.Or(causeByExitCode[exitErr.ExitCode()], "run `sops decrypt` on the file for details")
		return nil, fmt.Errorf("sops exited with code %d: %s", exitErr.ExitCode(), cause)
	}
	return nil, fmt.Errorf("run sops: %w", err)
}
