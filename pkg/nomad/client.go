// Package nomad is damper's Nomad client. It wraps the official API package, and adds
// retries, a concurrency limit, a read-only mode and classified errors.
//
// Every method takes a namespace, because a client-wide namespace would override
// the one in a job specification.
package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/secret"
)

// MaxConcurrency is the maximum number of in-flight requests of a client. Nomad rejects
// more than 100 connections from one address.
const MaxConcurrency = 32

// AllNamespaces lists across namespaces. Nomad omits, without an error, those that
// the token cannot read, so such a list does not prove that an object is absent.
const AllNamespaces = api.AllNamespacesNamespace

const defaultTimeout = 30 * time.Second

// Config holds the connection settings. Empty fields default to the NOMAD_*
// environment variables, and then to Nomad's defaults.
type Config struct {
	// Getenv reads the NOMAD_* variables. If it is nil, none is set.
	Getenv func(name string) string

	Address   string
	Region    string
	Namespace string
	Token     secret.Text

	CACert     string // paths of PEM files
	ClientCert string
	ClientKey  string

	Timeout  time.Duration // of one attempt
	ReadOnly bool          // allow only reads, parse and plan
	FailFast bool          // enable the circuit breaker

	Network http.RoundTripper // replaces the connection pool, and TLS; may be nil
}

// Client is a client for one Nomad region. It is safe for concurrent use.
type Client struct {
	api       *api.Client
	address   string
	region    string
	namespace string
	token     secret.Text

	// confirmedVersions is the set of release versions whose probes the agent has parsed.
	confirmedVersions sync.Map
}

// New returns a client. It sends no request.
func New(config Config) (*Client, error) {
	if config.Token.IsUnresolved() {
		return nil, fmt.Errorf("configure Nomad: nomad.token references %s, which is unset or empty", strings.Join(config.Token.UnresolvedReferences(), ", "))
	}
	apiConfig := newAPIConfig(config.Getenv)
	namespace := cmp.Or(config.Namespace, apiConfig.Namespace, api.DefaultNamespace)
	if namespace == AllNamespaces { // NOMAD_NAMESPACE=* is common in shells, but a job cannot be registered in it
		namespace = api.DefaultNamespace
	}
	apiConfig.Namespace = ""
	apiConfig.Address = cmp.Or(config.Address, apiConfig.Address)
	apiConfig.Region = cmp.Or(config.Region, apiConfig.Region)
	apiConfig.SecretID = strings.TrimSpace(cmp.Or(config.Token.Reveal(), apiConfig.SecretID))

	address, err := url.Parse(apiConfig.Address)
	if err != nil || !isSupportedAddress(address) { // the address may contain a password, so the error omits it
		return nil, errors.New("configure Nomad: the address must be a URL such as https://nomad.example.com:4646")
	}
	address.User = nil
	network, err := newNetworkTransport(config, apiConfig.TLSConfig, address)
	if err != nil {
		return nil, fmt.Errorf("configure Nomad: TLS: %w", err)
	}
	client := &Client{
		address:   address.String(),
		region:    apiConfig.Region,
		namespace: namespace,
		token:     secret.New(apiConfig.SecretID),
	}
	apiConfig.HttpClient = &http.Client{Transport: newRouter(config, network, address, client.sendProbe)}
	client.api, err = api.NewClient(apiConfig)
	if err != nil {
		return nil, fmt.Errorf("configure Nomad: %w", err)
	}
	return client, nil
}

func isSupportedAddress(address *url.URL) bool {
	return address.Scheme == "unix" || address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
}

// sendProbe is the circuit breaker's probe. Any list request is sufficient, because only a leader serves it.
func (c *Client) sendProbe(ctx context.Context) {
	_, _, _ = c.api.Variables().PrefixList("damper/-", newQueryOptions(ctx, c.namespace))
}

// Address returns the server's URL, without credentials.
func (c *Client) Address() string { return c.address }

// Namespace returns the default namespace for jobs.
func (c *Client) Namespace() string { return c.namespace }

// Close closes idle connections.
func (c *Client) Close() { c.api.Close() }

func newQueryOptions(ctx context.Context, namespace string) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: namespace}).WithContext(ctx)
}

func newWriteOptions(ctx context.Context, namespace string) *api.WriteOptions {
	return (&api.WriteOptions{Namespace: namespace}).WithContext(ctx)
}
