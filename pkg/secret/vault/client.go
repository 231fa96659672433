// Package vault reads secrets from the KV engines of HashiCorp Vault, and keeps its token valid.
package vault

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-cleanhttp"
	"github.com/hashicorp/vault/api"
	"golang.org/x/sync/singleflight"

	"github.com/damper-ctl/damper/pkg/secret"
)

const (
	defaultTimeout = 10 * time.Second
	maxRetries     = 2
	retryDelay     = 200 * time.Millisecond
)

// Config holds all settings of a Client. It is comparable, so that equal settings can share a login. It must not be printed.
type Config struct {
	Address   string
	Namespace string
	CAFile    string
	CertFile  string
	KeyFile   string
	// Timeout covers one request and its retries.
	Timeout time.Duration
	Auth    Auth
}

// Client reads secrets from one Vault. It is safe for concurrent use.
type Client struct {
	config Config
	api    *api.Client
	logins singleflight.Group
}

// New returns a client. It sends no request.
func New(config Config) (*Client, error) {
	address, err := url.Parse(config.Address)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("the address must be a URL such as https://vault.example.com:8200")
	}
	apiConfig := api.DefaultConfig()
	// DefaultConfig reads the process's environment, which must not override config.
	apiConfig = &api.Config{
		Address:      config.Address,
		HttpClient:   &http.Client{Transport: cleanhttp.DefaultPooledTransport(), CheckRedirect: apiConfig.HttpClient.CheckRedirect},
		Timeout:      cmp.Or(config.Timeout, defaultTimeout),
		MaxRetries:   maxRetries,
		MinRetryWait: retryDelay,
		MaxRetryWait: 2 * retryDelay,
		Backoff:      apiConfig.Backoff,
	}
	if err := configureTLS(apiConfig, config); err != nil {
		return nil, fmt.Errorf("load TLS files: %w", err)
	}
	apiClient, err := api.NewClient(apiConfig)
	if err != nil {
		return nil, err
	}
	apiClient.ClearToken()
	apiClient.SetHeaders(http.Header{api.RequestHeaderName: {"true"}})
	if config.Namespace != "" {
		apiClient.SetNamespace(config.Namespace)
	}
	return &Client{config: config, api: apiClient}, nil
}

func configureTLS(apiConfig *api.Config, config Config) error {
	apiConfig.HttpClient.Transport.(*http.Transport).TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	return apiConfig.ConfigureTLS(&api.TLSConfig{CACert: config.CAFile, ClientCert: config.CertFile, ClientKey: config.KeyFile})
}

// Config returns the settings that the client was created with.
func (c *Client) Config() Config { return c.config }

// ErrNoSecret is the cause of the error for a path at which Vault has no KV secret.
var ErrNoSecret = errors.New("no KV secret exists at this path")

// kvMountTypes are the values of mount_type in the response of a KV engine. Older servers omit the field.
var kvMountTypes = []string{"kv", "generic", ""}

// ReadSecret returns the latest version of the secret at an API path, such as secret/data/db for KV 2 or kv/db for KV 1.
func (c *Client) ReadSecret(ctx context.Context, path string) (secret.Document, error) {
	response, err := c.sendWithToken(ctx, func() (*api.Secret, error) { return c.api.Logical().ReadWithContext(ctx, path) })
	switch {
	case err != nil:
		return secret.Document{}, err
	case response != nil && response.Data == nil && len(response.Warnings) > 0:
		return secret.Document{}, fmt.Errorf("%w; a KV 2 path has `data` after the mount, as in secret/data/NAME", ErrNoSecret)
	case response == nil || response.Data == nil:
		return secret.Document{}, ErrNoSecret
	case response.LeaseID != "" || !slices.Contains(kvMountTypes, response.MountType):
		return secret.Document{}, fmt.Errorf("%w; it belongs to another secrets engine", ErrNoSecret)
	}
	fields := response.Data
	if isVersionedSecret(path, response) {
		fields, _ = response.Data["data"].(map[string]any)
	}
	if fields == nil {
		return secret.Document{}, fmt.Errorf("%w; its latest version is deleted", ErrNoSecret)
	}
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(fields)
	return secret.NewDocument(content.Bytes()), err
}

// isVersionedSecret recognises KV 2 by its response, which saves a request and a permission for the mount's options.
func isVersionedSecret(path string, response *api.Secret) bool {
	metadata, _ := response.Data["metadata"].(map[string]any)
	return strings.Contains(path, "/data/") && response.LeaseDuration == 0 && metadata["version"] != nil
}

// StatusError is an error response of Vault.
type StatusError struct {
	StatusCode int
	message    string
}

func (e *StatusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", e.StatusCode, e.message), ": ")
}

func hasStatus(err error, statusCode int) bool {
	statusErr, isStatus := errors.AsType[*StatusError](err)
	return isStatus && statusErr.StatusCode == statusCode
}

// IsPathError reports whether an error of ReadSecret concerns only its path, so that other paths may be readable.
func IsPathError(err error) bool {
	statusErr, isStatus := errors.AsType[*StatusError](err)
	return errors.Is(err, ErrNoSecret) || isStatus && statusErr.StatusCode < http.StatusInternalServerError
}

// convertError returns err as one line, without the URL, the body of a proxy's response, or any of credentials.
func convertError(err error, credentials ...string) error {
	if urlErr, isURLError := errors.AsType[*url.Error](err); isURLError {
		return urlErr.Err
	}
	responseErr, isResponse := errors.AsType[*api.ResponseError](err)
	if !isResponse {
		return err
	}
	statusErr := &StatusError{StatusCode: responseErr.StatusCode}
	if !responseErr.RawError {
		statusErr.message = strings.Join(strings.Fields(strings.Join(responseErr.Errors, "; ")), " ")
	}
	for _, credential := range credentials {
		statusErr.message = secret.Redact(statusErr.message, secret.New(credential))
	}
	return statusErr
}
