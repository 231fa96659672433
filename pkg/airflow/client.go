// Package airflow is a client for the stable REST APIs of Airflow 3 (/api/v2) and
// Airflow 2 (/api/v1). It detects the server's version, so callers are version-independent.
//
// A write method takes a slice and returns one error for each element, nil on
// success. The failure of one element does not abort the others.
package airflow

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/transport"
)

// Config holds the connection settings. Only URL is required.
type Config struct {
	URL string // of the web server, including any path prefix

	// Login takes precedence over Token, and Token over Username.
	Login    Login
	Token    secret.Text
	Username string
	Password secret.Text

	Headers map[string]secret.Text // sent only to the host of URL
	TLS     TLS
	Network http.RoundTripper // replaces the connection pool, and TLS; may be nil

	ExpectedObjectCount int  // estimated number of managed objects; above pageSize, the Airflow 2 web session is enabled immediately
	ReadOnly            bool // allow only reads and logins
	FailFast            bool // enable the circuit breaker
	// DutyCycle, if positive, paces the client: it occupies one API worker for at most this fraction of the time.
	// A list then takes too long to be consistent, and may lack rows that concurrent writes shifted.
	DutyCycle         float64
	Timeout           time.Duration // of one attempt; default 30s
	InitialRetryDelay time.Duration // doubles for each later retry; default 150ms
	Logger            *zap.Logger   // receives a debug entry for each request, without the body
}

// Client is a client for one Airflow server. It is safe for concurrent use.
type Client struct {
	url     string // without a trailing slash
	headers map[string]secret.Text
	isPaced bool
	// maxGetCount is the number of objects above which a list is cheaper than a request for each.
	maxGetCount int

	anonymousHTTP     *http.Client // for logins and version detection
	authenticatedHTTP *http.Client
	session           *session
	webSession        *webSession

	detectionLock  singleFlightLock
	detectedServer atomic.Pointer[server]

	variableListGroup    singleflight.Group
	hasListedVariables   atomic.Bool   // true once ListVariables has been called
	variableWriteVersion atomic.Uint64 // incremented after each call that writes variables
}

// New validates config and returns a client. It sends no request: the first call that
// needs the version or a credential detects the version and logs in.
func New(config Config) (*Client, error) {
	baseURL, err := parseURL(config.URL)
	if err != nil {
		return nil, fmt.Errorf("parse Airflow URL: %w", err)
	}
	network, err := config.TLS.newTransport()
	if err != nil {
		return nil, fmt.Errorf("configure TLS for Airflow: %w", err)
	}
	network.MaxIdleConnsPerHost = maxConcurrency

	client := &Client{url: baseURL.String(), headers: config.Headers, detectionLock: newSingleFlightLock()}
	client.isPaced = config.DutyCycle > 0
	client.maxGetCount = max(maxConcurrency, config.ExpectedObjectCount/listedRowsPerRequest)
	stack := newStack(config, withHeaders(baseURL.Host, config.Headers, cmp.Or[http.RoundTripper](config.Network, network)), client.sendProbe)
	client.session = &session{login: config.selectLogin(), next: transport.RoundTripperFunc(stack.SendOnce), loginLock: newSingleFlightLock()}
	client.webSession = &webSession{session: client.session, logger: cmp.Or(config.Logger, zap.NewNop()), loginLock: newSingleFlightLock()}
	client.webSession.enabled.Store(config.ExpectedObjectCount > pageSize)
	// A login runs while its request holds a concurrency slot, so queueing it could deadlock.
	client.anonymousHTTP = newHTTPClient(stack, transport.Route{SkipQueue: true, AllowWhenReadOnly: client.isOutsideAPI})
	client.authenticatedHTTP = newHTTPClient(stack, transport.Route{BeforeQueue: client.webSession.openIfDue, Authenticator: client.session, DutyCycle: config.DutyCycle})
	return client, nil
}

// URL returns the server's base URL, for messages and links.
func (c *Client) URL() string { return c.url }

// parseURL returns the base URL. Its errors omit rawURL, which may contain a password.
func parseURL(rawURL string) (*url.URL, error) {
	baseURL, err := url.Parse(strings.TrimSpace(rawURL))
	switch {
	case err != nil, baseURL.Host == "", baseURL.Scheme != "http" && baseURL.Scheme != "https":
		return nil, errors.New("expected an http or https URL such as https://airflow.example.com")
	case baseURL.User != nil:
		return nil, errors.New("the URL must not contain a username or password; set airflow.username and airflow.password")
	case baseURL.RawQuery != "", baseURL.Fragment != "":
		return nil, errors.New("the URL must not contain a query or a fragment")
	}
	// Users often configure the API root instead of the web server's URL.
	baseURL.Path = strings.TrimRight(baseURL.Path, "/")
	baseURL.Path = strings.TrimSuffix(strings.TrimSuffix(baseURL.Path, "/api/v1"), "/api/v2")
	return baseURL, nil
}
